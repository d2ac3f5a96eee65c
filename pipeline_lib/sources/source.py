"""What a format's adapter hands to ingest."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import pyarrow as pa

from pipeline_lib.sources.columns import Wanted
from pipeline_lib.sources.files import DELIMITED, PARQUET, File, partition_of, suffix_of
from pipeline_lib.sources.listing import list_files
from pipeline_lib.sources.query import QuerySheet, named_in
from pipeline_lib.sources.sheet import Rows, Sheet
from pipeline_lib.sources.sieve import Shape
from pipeline_lib.sources.tabular import has_columns, open_sheet
from pipeline_lib.study.base import Layout, Population

# Reads some columns, or all, of raw rows that were set aside.
RawBatch = Callable[[list[str] | None], pa.Table]


@dataclass(frozen=True)
class Piece:
    """One worker's share of a source. `read` yields raw tables for the shape's cleaning."""

    name: str
    read: Callable[[], Iterator[pa.Table]]
    left_out: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Source:
    shape: Shape
    files: Sequence[File]
    settings: Any  # whatever, besides the files' bytes, decides the result
    pieces: Callable[[], list[Piece]]
    population: Population
    left_out: Mapping[str, str] = field(default_factory=dict)  # why, by name
    # Where a row may change what another says: from all raw rows to the pieces to clean.
    resolve: Callable[[Sequence[RawBatch]], list[Piece]] | None = None

    @property
    def is_parsed_in_python(self) -> bool:
        return any(suffix_of(file) not in (*DELIMITED, *PARQUET) for file in self.files)


@dataclass(frozen=True)
class SheetGroup:
    """Files with the same columns, and how their rows become a raw table."""

    files: Sequence[File]
    wanted: Wanted
    to_raw: Callable[[Rows], pa.Table]
    left_out: Mapping[str, str] = field(default_factory=dict)
    # A query, and the files of each of its tables.
    select: str | None = None
    tables: Mapping[str, Sequence[File]] = field(default_factory=dict)

    def sheets(self, encoding: str) -> list[Sheet]:
        if self.select:
            return [QuerySheet(self.select, self.tables, self.wanted, encoding)]
        return [open_sheet(file, self.wanted, encoding) for file in self.files]


def described_group(
    table: str,
    paths: Sequence[str],
    layout: Layout,
    wanted: Wanted,
    to_raw: Callable[[Rows], pa.Table],
    encoding: str,
) -> SheetGroup:
    """The files that a study names for one table. In a `select`, they go by the table's name."""
    in_files = named_in(layout.select, wanted) if layout.select else wanted
    listings = {
        name: list_files(locations, partial(has_columns, in_files, encoding))
        for name, locations in ({table: paths} | layout.tables).items()
    }
    tables = {name: listing.files for name, listing in listings.items()}
    left_out = {k: v for listing in listings.values() for k, v in listing.left_out.items()}
    files = [file for some in tables.values() for file in some]
    return SheetGroup(files, wanted, to_raw, left_out, layout.select, tables)


def sheet_source(
    shape: Shape,
    groups: Sequence[SheetGroup],
    population: Population,
    settings: Any = None,
    also_reads: Sequence[File] = (),
    left_out: Mapping[str, str] | None = None,
) -> Source:
    def pieces() -> list[Piece]:
        return [
            Piece(sheet.name, partial(_read_part, sheet, part, group.to_raw), sheet.left_out)
            for group in groups
            for sheet in group.sheets(population.encoding)
            for part in range(sheet.parts)
        ]

    files = [*(file for group in groups for file in group.files), *also_reads]
    layout = [[len(g.files), g.select, {k: len(v) for k, v in g.tables.items()}] for g in groups]
    unread = {k: v for group in groups for k, v in group.left_out.items()} | dict(left_out or {})
    settings = [settings, layout, list(map(partition_of, files))]
    return Source(shape, files, settings, pieces, population, unread)


def _read_part(sheet: Sheet, part: int, to_raw: Callable[[Rows], pa.Table]) -> Iterator[pa.Table]:
    return map(to_raw, sheet.read(part))
