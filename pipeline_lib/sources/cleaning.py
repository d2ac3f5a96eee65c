"""Passes a source's raw rows through their shape, for ingest and for `check` alike."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.dataset import Dataset

from pipeline_lib.errors import InputError
from pipeline_lib.sources.dates import DateReader
from pipeline_lib.sources.sieve import BLANK, Shape, Sieve, schema
from pipeline_lib.sources.source import Piece, Source
from pipeline_lib.sources.tabular import reading
from pipeline_lib.sources.tally import Tally
from pipeline_lib.sources.values import as_line, flags
from pipeline_lib.storage import Place
from pipeline_lib.study.base import Population
from pipeline_lib.workspace import Summary

KEPT, DROPPED = "rows", "dropped"
_DROPPED = schema(file="str", row="int64", reason="str", cells="str", patient_id="str")


@dataclass(frozen=True)
class Cleaned:
    """A source's summary and its outputs by name, from the workspace or from a sample."""

    summary: Summary
    outputs: Mapping[str, Dataset]
    whole: bool = True


def outputs_of(shape: Shape) -> dict[str, pa.Schema]:
    return {KEPT: shape.packed, DROPPED: _DROPPED, **shape.by_products}


def raw_tables(piece: Piece, encoding: str) -> Iterator[pa.Table]:
    with reading(piece.name, encoding):
        yield from filter(len, piece.read())


def cleaned(
    shape: Shape,
    population: Population,
    pieces: Sequence[Piece],
    tally: Tally,
    most_rows: float = math.inf,
) -> Iterator[tuple[str, pa.Table]]:
    """Batches of each of the shape's outputs, by name."""
    schemas, read = outputs_of(shape), 0
    for piece in pieces:
        tally.left_out |= piece.left_out
        if read >= most_rows:
            continue
        dates = DateReader(population.date_format, partial(_all_dates, piece))
        findings: Counter[Any] = Counter()
        with reading(piece.name, population.encoding):
            for raw in filter(len, _read_ahead(piece.read())):
                worksheet = (raw.schema.metadata or {}).get(b"worksheet", b"").decode()
                part = f"{piece.name}, worksheet {worksheet}" if worksheet else piece.name
                sieve = Sieve(_with_constant(raw, "file", part), dates, findings)
                tables = {KEPT: shape.clean(sieve), DROPPED: _dropped_rows(sieve)}
                tally.count(part, len(raw), tables[KEPT], tables[DROPPED])
                for name, table in (tables | sieve.by_products).items():
                    table = _with_constant(table, "part", part) if name != KEPT else table
                    yield name, table.select(schemas[name].names).cast(schemas[name])
                if (read := read + len(raw)) >= most_rows:
                    break
            if shape.review:
                tally.suspect_codes += [(piece.name, *code) for code in shape.review(+findings)]


def require_usable(source: Source, tally: Tally, dropped_rows: Place | None = None) -> None:
    tally.require_usable(source.shape.name, source.population.max_dropped, dropped_rows)
    if not tally.summary()["kept"]:
        others = len(source.files) - 1
        raise InputError(
            f"{source.files[0]} has no rows of {source.shape.name}"
            + (f", nor has any of the {others:,} other files." if others else ".")
        )


def _with_constant(table: pa.Table, name: str, text: str) -> pa.Table:
    if name in table.column_names:
        return table
    indices = np.zeros(len(table), np.int8)
    return table.append_column(name, pa.DictionaryArray.from_arrays(indices, [text], safe=False))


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


def _dropped_rows(sieve: Sieve) -> pa.Table:
    if sieve.kept.all():
        return _DROPPED.empty_table()
    raw = sieve.raw.filter(~sieve.kept)
    names = [name for name in raw.column_names if name not in ("file", "row", "problem")]
    columns = {name: as_line(raw[name].combine_chunks()) for name in names}
    written = [column for name, column in columns.items() if name != "icd10_from"]
    blank = np.all([flags(column.is_null()) for column in written], axis=0)
    blank &= flags(raw["problem"].combine_chunks().is_null())
    reasons = np.where(blank, BLANK, np.array(sieve.reasons)[sieve.verdicts[~sieve.kept]])
    cells = pc.binary_join_element_wise(*written, " | ", null_handling="replace")
    patients = columns.get("patient_id", pa.nulls(len(raw), pa.string()))
    return pa.table([raw["file"], raw["row"], reasons, cells, patients], _DROPPED.names)
