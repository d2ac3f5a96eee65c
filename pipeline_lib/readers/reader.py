"""A file of rows and columns, whatever its format."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from pipeline_lib.readers.columns import ColumnSpec
from pipeline_lib.readers.files import File, partition_of
from pipeline_lib.readers.values import rebatched
from pipeline_lib.text import plain

HEADER_WITHIN_LINES = 50
BATCH_ROWS = 500_000
# In a raw table: the text of a row that could not be divided into its cells.
LINE = "line"


@dataclass(frozen=True)
class Rows:
    """Some rows of a file: their numbers in it, and the cells under each wanted name."""

    file: File
    numbers: np.ndarray
    cells: dict[str, list[pa.Array]]
    problem: str | None = None  # why all of these rows are unusable
    lines: list[str] | None = None  # and then their text
    worksheet: str = ""

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, name: str) -> pa.Array:
        return self.cells[name][0] if self.cells.get(name) else pa.nulls(len(self), pa.string())

    def table(self, **columns: pa.Array) -> pa.Table:
        """The raw table that cleaning takes: these columns, with `row` and `problem`."""
        problem = pa.repeat(pa.scalar(self.problem, pa.string()), len(self))
        columns |= {LINE: pa.array(self.lines, pa.string())} if self.lines else {}
        named = {"row": self.numbers, "problem": problem} | columns
        return pa.table(named, metadata={"worksheet": self.worksheet})


class FileReader(ABC):
    """Opening one checks its header. It holds no open file, so it can be sent to a worker."""

    def __init__(self, file: File, column_spec: ColumnSpec, encoding: str) -> None:
        self.file = file
        self.column_spec = column_spec
        self.encoding = encoding
        self.left_out: dict[str, str] = {}  # why, by name
        self._use_headers(self._read_headers())

    def _use_headers(self, headers: list[str]) -> None:
        """A partition folder supplies a column that is wanted and that the file lacks."""
        self.headers, own = headers, set(map(plain, headers))
        supplied = {
            key: value
            for key, value in partition_of(self.file).items()
            if plain(key) not in own
            and (self.column_spec.everything or self.column_spec.wants(key))
        }
        self.positions = self.column_spec.locate([*headers, *supplied])
        self.constants = dict(enumerate(supplied.values(), len(headers)))
        found = {at for positions in self.positions.values() for at in positions}
        self.used = sorted(found - self.constants.keys())

    @abstractmethod
    def _read_headers(self) -> list[str]: ...

    @property
    def name(self) -> str:
        return str(self.file)

    @property
    def parts(self) -> int:
        """How many workers can share the file."""
        return 1

    def scans(self) -> list[Callable[[], Any]]:
        """Tasks that find out where the file can be divided, if its header does not say."""
        return []

    def divide(self, found: list[Any]) -> None:  # noqa: B027 - most formats have no scans
        """Takes the results of `scans`."""

    @abstractmethod
    def read(self, part: int) -> Iterator[Rows]: ...

    def _rows(
        self, numbers: np.ndarray, columns: dict[int, pa.Array], problem: str | None = None
    ) -> Rows:
        columns = columns | {at: pa.repeat(v, len(numbers)) for at, v in self.constants.items()}
        cells = {name: [columns[at] for at in found] for name, found in self.positions.items()}
        return Rows(self.file, numbers, cells, problem)

    def _rows_of_lists(self, lines: dict[int, list[str]], problem: str | None = None) -> Rows:
        """The same, from a list of cells for each row number. Short rows end in blanks."""
        columns = {
            at: pa.array([line[at] if at < len(line) else "" for line in lines.values()], "string")
            for at in self.used
        }
        return self._rows(np.array(list(lines), np.int64), columns, problem)

    def _unusable_rows(self, lines: dict[int, list[str]], problem: str) -> Rows:
        texts = [" ".join(cells) for cells in lines.values()]
        return replace(self._rows_of_lists(lines, problem), lines=texts)

    def _of_batches(self, batches: Iterable[pa.RecordBatch], first: int = 1) -> Iterator[Rows]:
        """From Arrow's batches, which hold at least the columns that are used."""
        for table in rebatched(map(pa.table, batches), BATCH_ROWS):
            columns = {at: _one_array(table[self.headers[at]]) for at in self.used}
            yield self._rows(np.arange(len(table)) + first, columns)
            first += len(table)


def _one_array(column: pa.ChunkedArray) -> pa.Array:
    if column.type == pa.string_view():
        column = column.cast(pa.string())
    elif pa.types.is_large_list(column.type):
        column = column.cast(pa.list_(column.type.value_type))
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
