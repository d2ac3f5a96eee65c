"""The registered model's own interface, from raw records."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import pandas as pd
import pyarrow as pa


class Signature(NamedTuple):
    example: pd.DataFrame  # made up
    optional: list[str]  # of its columns
    output: pa.Schema


class Endpoint(ABC):
    @abstractmethod
    def signature(self) -> Signature: ...

    @abstractmethod
    def predict(self, raw: pd.DataFrame) -> pd.DataFrame: ...
