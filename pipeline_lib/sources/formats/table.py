"""The `table` format: patients, events and enrolment, with the study file's column names."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import pyarrow as pa

from pipeline_lib.readers.columns import ColumnSpec
from pipeline_lib.readers.reader import Rows
from pipeline_lib.readers.values import as_line, map_distinct
from pipeline_lib.sources.source import Source, file_source, listed_files
from pipeline_lib.sources.tables.events import EVENTS, ICD10_FROM, VERSION, codings
from pipeline_lib.sources.tables.people import ENROLMENT, PATIENTS
from pipeline_lib.sources.validation import TableSpec
from pipeline_lib.study.onset import EventFiles, OnsetPopulation, PatientFiles, TableFiles
from pipeline_lib.terminology.codes import normalise_system


def table_sources(population: OnsetPopulation) -> list[Source]:
    assert population.patients and population.events
    enrolment = [population.enrolment] if population.enrolment else []
    described: list[TableFiles] = [population.patients, *population.events, *enrolment]

    def source(spec: TableSpec, groups: Sequence[TableFiles], to_raw: Callable) -> Source:
        listed = []
        for group in groups:
            others = [_column_spec(o) for o in described if o is not group and o.path == group.path]
            column_spec, convert = (
                replace(_column_spec(group), others=others),
                partial(to_raw, group),
            )
            listed.append(
                listed_files(
                    spec.name, group.path, group, column_spec, convert, population.encoding
                )
            )
        settings = [group.model_dump(exclude={"path", "tables"}) for group in groups]
        return file_source(spec, listed, population, settings)

    sources = [
        source(PATIENTS, [population.patients], _patients),
        source(EVENTS, population.events, _events),
    ]
    return sources + ([source(ENROLMENT, enrolment, _as_named)] if enrolment else [])


def _column_spec(group: TableFiles) -> ColumnSpec:
    headers = group.headers()
    if isinstance(group, EventFiles):
        if VERSION not in group.columns:
            del headers[VERSION]
        if group.codes:
            del headers["system"], headers["code"]
            headers |= {key: header for key, (_, header) in _code_columns(group).items()}
    optional = frozenset(group.OPTIONAL) - set(group.columns)
    return ColumnSpec(headers, optional, worksheets=group.worksheets)


def _code_columns(group: EventFiles) -> dict[str, tuple[str, str]]:
    return {
        f"{system}/{header}": (normalise_system(system), header)
        for system, headers in group.codes.items()
        for header in headers
    }


def _as_named(group: TableFiles, rows: Rows) -> pa.Table:
    return rows.table(**{name: rows[name] for name in group.COLUMNS})


def _patients(group: PatientFiles, rows: Rows) -> pa.Table:
    columns = {name: rows[name] for name in group.COLUMNS}
    for name, meanings in group.values.items():
        columns[name] = map_distinct(rows[name], partial(_meaning, meanings), pa.string())
    return rows.table(**columns)


def _meaning(meanings: dict[str, str], text: str) -> str:
    return meanings.get(text, text)


def _events(group: EventFiles, rows: Rows) -> pa.Table:
    pairs = [
        (pa.repeat(system, len(rows)), _joined(cells))
        for key, (system, _) in _code_columns(group).items()
        for cells in rows.cells[key]
    ]
    raw = {"patient_id": rows["patient_id"], "date": rows["date"]}
    raw["codings"] = codings(*pairs or [(rows["system"], _joined(rows["code"]))])
    if VERSION in group.columns:
        raw[VERSION] = rows[VERSION]
    elif group.icd10_from:
        raw[ICD10_FROM] = pa.repeat(group.icd10_from, len(rows))
    return rows.table(**raw)


def _joined(cells: pa.Array) -> pa.Array:
    """Parquet and Delta can hold a list of codes as a list."""
    return as_line(cells) if pa.types.is_list(cells.type) else cells
