"""What a format's adapter hands to ingest, and the account of what was read."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline_lib.errors import InputError
from pipeline_lib.sources.columns import Wanted
from pipeline_lib.sources.dates import DateReader
from pipeline_lib.sources.files import DELIMITED, PARQUET, suffix_of
from pipeline_lib.sources.sheet import Rows, Sheet
from pipeline_lib.sources.sieve import Shape, Sieve, schema
from pipeline_lib.sources.tabular import open_sheet, reading
from pipeline_lib.sources.values import as_text, flags
from pipeline_lib.storage import Place
from pipeline_lib.study.base import Population

DROPPED = schema(file="str", row="int64", reason="str", cells="str")
BLANK = "blank row"
RETRACTED = "refuted, entered in error or not carried out"
STATIC_FACT = "a timeless fact other than sex or race"
# Rows that hold nothing to lose, so they do not count towards `max_dropped`.
HARMLESS = {BLANK, RETRACTED, STATIC_FACT}
FEW_ROWS = 20


@dataclass(frozen=True)
class Piece:
    """One worker's share of a source. `read` yields raw tables for the shape's cleaning."""

    file: Place
    read: Callable[[], Iterator[pa.Table]]


@dataclass(frozen=True)
class Source:
    shape: Shape
    files: Sequence[Place]
    settings: Any  # whatever, besides the files' bytes, decides the result
    pieces: Callable[[], list[Piece]]
    population: Population

    @property
    def is_parsed_in_python(self) -> bool:
        return any(suffix_of(file) not in (*DELIMITED, *PARQUET) for file in self.files)


def cleaned(
    shape: Shape, population: Population, pieces: Sequence[Piece], tally: "Tally"
) -> Iterator[tuple[pa.Table, pa.Table]]:
    """Batches of kept and of dropped rows."""
    for piece in pieces:
        dates = DateReader(population.date_format, partial(_all_dates, piece))
        with reading(piece.file, population.encoding):
            for raw in filter(len, _read_ahead(piece.read())):
                sieve = Sieve(raw, dates)
                kept, dropped = shape.clean(sieve), _dropped_rows(piece.file, sieve)
                tally.count(len(raw), kept, dropped)
                yield kept.cast(shape.packed), dropped


def _read_ahead(tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
    """The next batch is parsed while this one is cleaned, so one large file gets two cores."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, tables, None)
        while (table := coming.result()) is not None:
            coming = pool.submit(next, tables, None)
            yield table


def _all_dates(piece: Piece) -> Iterator[pa.Array]:
    for raw in piece.read():
        yield from (raw[n].combine_chunks() for n in raw.column_names if n.endswith("date"))


@dataclass(frozen=True)
class SheetGroup:
    """Files with the same columns, and how their rows become a raw table."""

    files: Sequence[Place]
    wanted: Wanted
    to_raw: Callable[[Rows], pa.Table]


def sheet_source(
    shape: Shape,
    groups: Sequence[SheetGroup],
    population: Population,
    settings: Any = None,
    also_reads: Sequence[Place] = (),
) -> Source:
    def pieces() -> list[Piece]:
        return [
            Piece(file, partial(_read_part, sheet, part, group.to_raw))
            for group in groups
            for file in group.files
            for sheet in [open_sheet(file, group.wanted, population.encoding)]
            for part in range(sheet.parts)
        ]

    files = [*(file for group in groups for file in group.files), *also_reads]
    return Source(shape, files, [settings, [len(g.files) for g in groups]], pieces, population)


def _read_part(sheet: Sheet, part: int, to_raw: Callable[[Rows], pa.Table]) -> Iterator[pa.Table]:
    return map(to_raw, sheet.read(part))


def _as_line(cells: pa.Array) -> pa.Array:
    """A column of any shape as text, with the blanks inside lists left out."""
    if pa.types.is_struct(cells.type):
        return _as_line(cells.flatten()[-1])
    if not pa.types.is_list(cells.type):
        return as_text(cells)
    parts = _as_line(cells.flatten()).fill_null("")
    offsets = pc.subtract(cells.offsets, cells.offsets[0])
    return as_text(pc.binary_join(pa.ListArray.from_arrays(offsets, parts), " "))


def _dropped_rows(file: Place, sieve: Sieve) -> pa.Table:
    if sieve.kept.all():
        return DROPPED.empty_table()
    raw = sieve.raw.filter(~sieve.kept)
    columns = [_as_line(raw[name].combine_chunks()) for name in raw.column_names[2:]]
    blank = np.all([flags(column.is_null()) for column in columns], axis=0)
    blank &= flags(raw["problem"].combine_chunks().is_null())
    reasons = np.where(blank, BLANK, np.array(sieve.reasons)[sieve.verdicts[~sieve.kept]])
    cells = pc.binary_join_element_wise(*columns, " | ", null_handling="replace")
    return pa.table([pa.repeat(str(file), len(raw)), raw["row"], reasons, cells], schema=DROPPED)


@dataclass
class Tally:
    """Rows read equal rows kept plus rows dropped."""

    read: int = 0
    dropped: Counter[str] = field(default_factory=Counter)
    first_dropped: dict[str, str] = field(default_factory=dict)
    days: Counter[str] = field(default_factory=Counter)

    def count(self, read: int, kept: pa.Table, dropped: pa.Table) -> None:
        self.read += read
        for reason, rows in value_counts(dropped["reason"]).items():
            self.dropped[reason] += rows
            first = pc.index(dropped["reason"], reason).as_py()
            place = f"{dropped['file'][first]}, row {dropped['row'][first]}"
            self.first_dropped.setdefault(reason, place)
        if "date" in kept.column_names:
            self.days.update(value_counts(kept["date"]))

    def add(self, summary: dict[str, Any]) -> None:
        self.read += summary["read"]
        self.dropped.update(summary["dropped"])
        self.first_dropped = summary["first_dropped"] | self.first_dropped
        self.days.update(summary["days"])

    def summary(self) -> dict[str, Any]:
        return {
            "read": self.read,
            "kept": self.read - self.dropped.total(),
            "dropped": dict(self.dropped.most_common()),
            "first_dropped": self.first_dropped,
            "days": dict(sorted(self.days.items())),
        }

    def require_usable(self, source: Source, dropped_rows: Place | None = None) -> None:
        faults = Counter({why: rows for why, rows in self.dropped.items() if why not in HARMLESS})
        kept, lost, limit = self.summary()["kept"], faults.total(), source.population.max_dropped
        if not kept and not lost:
            raise InputError(f"{source.files[0]} has no rows of {source.shape.name}.")
        # A few bad rows are tolerated in a small file, unless they are most of it.
        if kept and (lost <= limit * (kept + lost) or lost <= min(FEW_ROWS, kept) * (limit > 0)):
            return
        reason, rows = faults.most_common(1)[0]
        hint = (
            "state `date_format` (such as %d.%m.%y, or excel), "
            if reason.startswith("unreadable")
            else ""
        )
        raise InputError(
            f"{self.first_dropped[reason]}: {reason}, as in {rows:,} rows. In all, {lost:,} of "
            f"{kept + lost:,} rows of {source.shape.name} are unusable, and the limit is "
            f"{limit:.0%}. Fix the files or the column mapping, {hint}or raise `max_dropped`."
            + (f" The rows are in {dropped_rows}." if dropped_rows else "")
        )


def value_counts(column: pa.Array | pa.ChunkedArray) -> dict[str, int]:
    values, counts = pc.value_counts(column.drop_null()).flatten()
    return dict(zip(values.cast(pa.string()).to_pylist(), counts.to_pylist(), strict=True))
