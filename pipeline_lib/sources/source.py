"""What a format's adapter hands to ingest."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import pyarrow as pa
from pyarrow.dataset import Dataset

from pipeline_lib.readers.columns import ColumnSpec
from pipeline_lib.readers.files import DELIMITED, PARQUET, File, partition_of, suffix_of
from pipeline_lib.readers.formats import has_columns, open_reader
from pipeline_lib.readers.listing import list_files, queried
from pipeline_lib.readers.query import QueryReader, named_in
from pipeline_lib.readers.reader import FileReader, Rows
from pipeline_lib.runtime.workers import Runner
from pipeline_lib.sources.validation import TableSpec
from pipeline_lib.study.base import Layout, Population

# Reads some columns, or all, of raw rows that were set aside.
RawBatch = Callable[[list[str] | None], pa.Table]
# Raw columns: the key of an event's visit, and an end that counts only if that visit has none.
VISIT, OWN_END = "visit", "own_end"
MANY_FILES = 500


@dataclass(frozen=True)
class Partition:
    """One worker's share of a source. `read` yields raw tables for the spec's cleaning."""

    name: str
    read: Callable[[], Iterator[pa.Table]]
    left_out: Mapping[str, str] = field(default_factory=dict)
    group: str = ""  # the files that it belongs with; `check` samples each group
    rest: Callable[[], Iterator[pa.Table]] = lambda: iter([])  # the other parts of its file


@dataclass(frozen=True)
class Source:
    spec: TableSpec
    files: Sequence[File]
    settings: Any  # whatever, besides the files' bytes, decides the result
    partitions: Callable[[Runner], list[Partition]]
    population: Population
    left_out: Mapping[str, str] = field(default_factory=dict)  # why, by name
    # Where a row may change what another says: from all raw rows to the partitions to clean.
    resolve: Callable[[Sequence[RawBatch]], list[Partition]] | None = None
    # The partitions of further files, on which no other row bears.
    added: Callable[[Runner], list[Partition]] = lambda _: []
    # Side outputs that are made from the others, once those are complete.
    derived: Mapping[str, Callable[[Mapping[str, Dataset]], pa.Table]] = field(default_factory=dict)
    # A table of `visit`, `setting` and `end_date`, for the raw rows that have such a key.
    visits: Callable[[Runner], list[Partition]] | None = None

    def plus(self, other: "Source") -> "Source":
        return replace(
            self,
            files=[*self.files, *other.files],
            settings=[self.settings, other.settings],
            left_out={**self.left_out, **other.left_out},
            added=other.partitions,
        )

    @property
    def is_python_bound(self) -> bool:
        """Arrow parses CSV and Parquet, but each file takes some milliseconds of Python."""
        in_arrow = (*DELIMITED, *PARQUET)
        return len(self.files) > MANY_FILES or any(suffix_of(f) not in in_arrow for f in self.files)


@dataclass(frozen=True)
class FileGroup:
    """Files with the same columns, and how their rows become a raw table."""

    files: Sequence[File]
    column_spec: ColumnSpec
    to_raw: Callable[[Rows], pa.Table]
    left_out: Mapping[str, str] = field(default_factory=dict)
    # A query, and the files of each of its tables.
    select: str | None = None
    tables: Mapping[str, Sequence[File]] = field(default_factory=dict)

    def openers(self, encoding: str) -> list[Callable[[], FileReader]]:
        if self.select:
            return [partial(QueryReader, self.select, self.tables, self.column_spec, encoding)]
        return [partial(open_reader, file, self.column_spec, encoding) for file in self.files]


def listed_files(
    table: str,
    paths: Sequence[str],
    layout: Layout,
    column_spec: ColumnSpec,
    to_raw: Callable[[Rows], pa.Table],
    encoding: str,
) -> FileGroup:
    """The files that a study names for one table. In a `select`, they go by the table's name."""
    in_files = named_in(layout.select, column_spec) if layout.select else column_spec
    listings = {
        name: queried(locations, layout.query)
        if layout.query and name == table
        else list_files(locations, partial(has_columns, in_files, encoding))
        for name, locations in ({table: paths} | layout.tables).items()
    }
    tables = {name: listing.files for name, listing in listings.items()}
    left_out = {k: v for listing in listings.values() for k, v in listing.left_out.items()}
    files = [file for some in tables.values() for file in some]
    return FileGroup(files, column_spec, to_raw, left_out, layout.select, tables)


def file_source(
    spec: TableSpec,
    groups: Sequence[FileGroup],
    population: Population,
    settings: Any = None,
    also_reads: Sequence[File] = (),
    left_out: Mapping[str, str] | None = None,
) -> Source:
    def partitions(run: Runner) -> list[Partition]:
        openers = [(group, one) for group in groups for one in group.openers(population.encoding)]
        readers = _opened([opener for _, opener in openers], run)
        return [
            Partition(
                reader.name,
                partial(_read_parts, reader, [part], group.to_raw),
                reader.left_out,
                str(group.files[0]),
                partial(_read_rest, reader, part, group.to_raw),
            )
            for (group, _), reader in zip(openers, readers, strict=True)
            for part in range(reader.parts)
        ]

    files = [*(file for group in groups for file in group.files), *also_reads]
    layout = [[len(g.files), g.select, {k: len(v) for k, v in g.tables.items()}] for g in groups]
    unread = {k: v for group in groups for k, v in group.left_out.items()} | dict(left_out or {})
    settings = [settings, layout, list(map(partition_of, files))]
    return Source(spec, files, settings, partitions, population, unread)


def _opened(openers: Sequence[Callable[[], FileReader]], run: Runner) -> list[FileReader]:
    """Each with its header checked, and divided into parts."""
    readers = run(openers)
    scans = [reader.scans() for reader in readers]
    found = iter(run([scan for own in scans for scan in own]))
    for reader, own in zip(readers, scans, strict=True):
        reader.divide([next(found) for _ in own])
    return readers


def _read_parts(
    reader: FileReader, parts: Sequence[int], to_raw: Callable[[Rows], pa.Table]
) -> Iterator[pa.Table]:
    return (to_raw(rows) for part in parts for rows in reader.read(part))


def _read_rest(
    reader: FileReader, part: int, to_raw: Callable[[Rows], pa.Table]
) -> Iterator[pa.Table]:
    return _read_parts(reader, [*range(part + 1, reader.parts), *range(part)], to_raw)
