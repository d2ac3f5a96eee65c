"""A file of rows and columns, whatever its format."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pyarrow as pa

from pipeline_lib.sources.columns import Wanted
from pipeline_lib.storage import Place

HEADER_WITHIN_LINES = 50


@dataclass(frozen=True)
class Rows:
    """Some rows of a file: their numbers in it, and the cells under each wanted name."""

    file_name: str
    numbers: np.ndarray
    cells: dict[str, list[pa.Array]]
    problem: str | None = None  # why all of these rows are unusable

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, name: str) -> pa.Array:
        return self.cells[name][0] if self.cells.get(name) else pa.nulls(len(self), pa.string())

    def table(self, **columns: pa.Array) -> pa.Table:
        """The raw table that cleaning takes: these columns, with `row` and `problem`."""
        problem = pa.repeat(pa.scalar(self.problem, pa.string()), len(self))
        return pa.table({"row": self.numbers, "problem": problem} | columns)


class Sheet(ABC):
    """Opening one checks its header. It holds no open file, so it can be sent to a worker."""

    def __init__(self, file: Place, wanted: Wanted, encoding: str) -> None:
        self.file = file
        self.wanted = wanted
        self.encoding = encoding
        self._use_headers(self._read_headers())

    def _use_headers(self, headers: list[str]) -> None:
        self.headers = headers
        self.positions = self.wanted.locate(headers)
        self.used = sorted({at for positions in self.positions.values() for at in positions})

    @abstractmethod
    def _read_headers(self) -> list[str]: ...

    @property
    def parts(self) -> int:
        """How many workers can share the file."""
        return 1

    @abstractmethod
    def read(self, part: int) -> Iterator[Rows]: ...

    def _rows(
        self, numbers: np.ndarray, columns: dict[int, pa.Array], problem: str | None = None
    ) -> Rows:
        cells = {name: [columns[at] for at in found] for name, found in self.positions.items()}
        return Rows(self.file.name, numbers, cells, problem)

    def _rows_of_lists(self, lines: dict[int, list[str]], problem: str | None = None) -> Rows:
        """The same, from a list of cells for each row number. Short rows end in blanks."""
        columns = {
            at: pa.array([line[at] if at < len(line) else "" for line in lines.values()], "string")
            for at in self.used
        }
        return self._rows(np.array(list(lines), np.int64), columns, problem)

    def _in_batches(self, lines: Iterator[tuple[int, list[str]]]) -> Iterator[Rows]:
        while batch := dict(islice(lines, 20_000)):
            yield self._rows_of_lists(batch)
