"""What every model offers, whichever library fits it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np
import safetensors.numpy

from pipeline_lib.training.examples import Examples

if TYPE_CHECKING:
    from pipeline_lib.training.loop import Monitor


class Learner(ABC):
    """One model, fitted on one fold. It is saved as one file, and never as a pickle."""

    SUFFIX = ".safetensors"

    def __init__(self, settings: Any, encoder: Any) -> None:
        self.settings = settings
        self.encoder = encoder

    @contextmanager
    def fold_map(self, folds: int) -> Iterator[Callable]:
        """Yields the `map` to fit folds with. A library that uses every core takes them in turn."""
        yield map

    @abstractmethod
    def fit(self, train: Examples, held_out: Examples, seed: int, monitor: "Monitor") -> None: ...

    @abstractmethod
    def logits(self, inputs: Any) -> np.ndarray:
        """Uncalibrated scores, with a column for each class."""

    @abstractmethod
    def to_bytes(self) -> bytes: ...

    @abstractmethod
    def load(self, content: bytes) -> None: ...


class ArrayLearner(Learner):
    """A model that is a few named arrays."""

    weights: dict[str, np.ndarray]

    def to_bytes(self) -> bytes:
        return safetensors.numpy.save(self.weights)

    def load(self, content: bytes) -> None:
        self.weights = safetensors.numpy.load(content)


def two_columns(log_odds: np.ndarray) -> np.ndarray:
    return np.column_stack([np.zeros_like(log_odds), log_odds])
