"""What a kind of database has to offer."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

import pyarrow as pa

from pipeline_lib.runtime.digests import Stored


class Database(ABC):
    """It holds no connection, so it can be sent to a worker. Every connection is read-only.

    A `relation` is SQL that can follow FROM: a table's name, or a query in brackets.
    """

    DEFAULT_SCHEMA: str

    @abstractmethod
    def tables(self) -> list[tuple[str, ...]]:
        """Each table's and view's full name, in parts. The last two are its schema and itself."""

    @abstractmethod
    def columns(self, relation: str) -> list[str]: ...

    @abstractmethod
    def batches(self, relation: str, columns: Sequence[str]) -> Iterator[pa.RecordBatch]: ...

    @abstractmethod
    def stored(self, relation: str) -> list[Stored]:
        """Whatever has to change for these rows to change."""


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
