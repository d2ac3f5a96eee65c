"""Passes a source's raw rows through their table's spec, for ingest and for `check` alike."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.dataset import Dataset

from pipeline_lib.errors import InputError
from pipeline_lib.readers.dates import DateReader
from pipeline_lib.readers.formats import reading
from pipeline_lib.readers.values import as_line, to_mask
from pipeline_lib.runtime.storage import AnyPath
from pipeline_lib.runtime.tables import Summary
from pipeline_lib.sources.ingest.row_counts import RowCounts
from pipeline_lib.sources.source import Partition, Source
from pipeline_lib.sources.tables.details import DEFAULT_SETTING
from pipeline_lib.sources.validation import BLANK, RowValidator, TableSpec, conformed, schema
from pipeline_lib.study.base import Population

KEPT, DROPPED = "rows", "dropped"
WORTH_A_THREAD = 1000  # rows
_DROPPED = schema(file="str", row="int64", reason="str", cells="str", patient_id="str")
_NONE_DROPPED = _DROPPED.empty_table()


@dataclass(frozen=True)
class CleanedSource:
    """A source's summary and its outputs by name, from the workspace or from a sample."""

    summary: Summary
    outputs: Mapping[str, Dataset]
    whole: bool = True


def outputs_of(spec: TableSpec) -> dict[str, pa.Schema]:
    return {KEPT: spec.encoded_schema, DROPPED: _DROPPED, **spec.side_outputs}


def raw_tables(partition: Partition, encoding: str) -> Iterator[pa.Table]:
    with reading(partition.name, encoding):
        yield from filter(len, partition.read())


def cleaned(
    spec: TableSpec,
    population: Population,
    partitions: Sequence[Partition],
    row_counts: RowCounts,
    max_rows: float = math.inf,
) -> Iterator[tuple[str, pa.Table]]:
    """Batches of each of the spec's outputs, by name."""
    schemas, read = outputs_of(spec), Counter[str]()
    for partition in partitions:
        row_counts.left_out |= partition.left_out
        if read[partition.group] >= max_rows:
            continue
        own, others = (partial(_all_dates, one) for one in (partition.read, partition.rest))
        dates = DateReader(population.date_format, own, others)
        findings: Counter[Any] = Counter()
        with reading(partition.name, population.encoding):
            for raw in filter(len, _read_ahead(partition.read())):
                worksheet = (raw.schema.metadata or {}).get(b"worksheet", b"").decode()
                part = f"{partition.name}, worksheet {worksheet}" if worksheet else partition.name
                validator = RowValidator(_with_constant(raw, "file", part), dates, findings)
                tables = {KEPT: spec.clean(validator), DROPPED: _dropped_rows(validator)}
                row_counts.count(part, len(raw), tables[KEPT], tables[DROPPED])
                row_counts.count_unread(validator.unread)
                for name, table in (tables | validator.side_outputs).items():
                    if len(table):
                        table = _with_constant(table, "part", part) if name != KEPT else table
                        yield name, conformed(table, schemas[name])
                read[partition.group] += len(raw)
                if read[partition.group] >= max_rows:
                    row_counts.is_sample = True
                    break
            if dates.settled_order is not None:
                row_counts.date_orders.add((partition.name, dates.settled_order))
            if spec.review:
                row_counts.suspect_codes += [
                    (partition.name, *code) for code in spec.review(+findings)
                ]


def require_usable(
    source: Source, row_counts: RowCounts, dropped_rows: AnyPath | None = None
) -> None:
    row_counts.require_usable(source.spec.name, source.population.max_dropped, dropped_rows)
    if not row_counts.summary()["kept"]:
        others = len(source.files) - 1
        raise InputError(
            f"{source.files[0]} has no rows of {source.spec.name}"
            + (f", nor has any of the {others:,} other files." if others else ".")
        )


def _with_constant(table: pa.Table, name: str, text: str) -> pa.Table:
    if name in table.column_names:
        return table
    indices = np.zeros(len(table), np.int8)
    return table.append_column(name, pa.DictionaryArray.from_arrays(indices, [text], safe=False))


def _read_ahead(tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
    """The next batch is parsed while this one is cleaned, so one large file gets two cores."""
    table = next(tables, None)
    while table is not None and len(table) < WORTH_A_THREAD:
        yield table
        table = next(tables, None)
    with ThreadPoolExecutor(1) as pool:
        while table is not None:
            coming = pool.submit(next, tables, None)
            yield table
            table = coming.result()


def _all_dates(read: Callable[[], Iterator[pa.Table]]) -> Iterator[pa.Array]:
    for raw in read():
        yield from (raw[n].combine_chunks() for n in raw.column_names if n.endswith("date"))


def _dropped_rows(validator: RowValidator) -> pa.Table:
    if validator.kept.all():
        return _NONE_DROPPED
    raw = validator.raw.filter(~validator.kept)
    names = [name for name in raw.column_names if name not in ("file", "row", "problem")]
    columns = {name: as_line(raw[name].combine_chunks()) for name in names}
    written = [
        column for name, column in columns.items() if name not in ("icd10_from", DEFAULT_SETTING)
    ]
    blank = np.all([to_mask(column.is_null()) for column in written], axis=0)
    blank &= to_mask(raw["problem"].combine_chunks().is_null())
    reasons = np.where(
        blank, BLANK, np.array(validator.reasons)[validator.verdicts[~validator.kept]]
    )
    cells = pc.binary_join_element_wise(*written, " | ", null_handling="replace")
    patients = columns.get("patient_id", pa.nulls(len(raw), pa.string()))
    return pa.table([raw["file"], raw["row"], reasons, cells, patients], _DROPPED.names)
