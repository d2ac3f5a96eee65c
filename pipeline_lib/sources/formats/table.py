"""The `table` format: patients, events and enrolment, with the study file's column names."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import pyarrow as pa

from pipeline_lib.readers.columns import ColumnSpec
from pipeline_lib.readers.reader import Rows
from pipeline_lib.readers.values import as_line, map_distinct
from pipeline_lib.sources.source import Source, file_source, listed_files
from pipeline_lib.sources.tables.details import DEFAULT_SETTING, DETAILS
from pipeline_lib.sources.tables.events import ICD10_FROM, VERSION, codings, events_spec
from pipeline_lib.sources.tables.people import ENROLMENT, PATIENTS
from pipeline_lib.sources.validation import TableSpec
from pipeline_lib.study.coded_records import EventFiles, OnsetPopulation, PatientFiles, TableFiles
from pipeline_lib.terminology.codes import normalise_system


def table_sources(population: OnsetPopulation) -> list[Source]:
    assert population.patients
    sources = [
        _source(population, PATIENTS, [population.patients], _patients),
        event_files(population),
    ]
    if population.enrolment:
        sources.append(_source(population, ENROLMENT, [population.enrolment], _as_named))
    return sources


def event_files(population: OnsetPopulation) -> Source:
    assert population.events
    return _source(population, events_spec(population.settings), population.events, _events)


def _source(
    population: OnsetPopulation, spec: TableSpec, groups: Sequence[TableFiles], to_raw: Callable
) -> Source:
    described = [population.patients, *(population.events or []), population.enrolment]
    listed = []
    for group in groups:
        others = [
            _column_spec(o) for o in described if o and o is not group and o.path == group.path
        ]
        column_spec, convert = replace(_column_spec(group), others=others), partial(to_raw, group)
        listed.append(
            listed_files(spec.name, group.path, group, column_spec, convert, population.encoding)
        )
    settings = [group.model_dump(exclude={"path", "tables"}) for group in groups]
    return file_source(spec, listed, population, settings)


def _column_spec(group: TableFiles) -> ColumnSpec:
    headers, unmapped = group.headers(), frozenset(group.OPTIONAL) - set(group.columns)
    if not isinstance(group, EventFiles):
        return ColumnSpec(headers, unmapped, worksheets=group.worksheets)
    unwanted = set() if VERSION in group.columns else {VERSION}
    if group.codes or "code" not in headers:
        unwanted |= {"system", "code"}
    headers = {name: header for name, header in headers.items() if name not in unwanted}
    headers |= {key: header for key, (_, header) in _code_columns(group).items()}
    return ColumnSpec(headers, incidental=unmapped & set(DETAILS), worksheets=group.worksheets)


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
    raw |= {name: rows[name] for name in DETAILS if rows.cells.get(name)}
    if group.setting:
        raw[DEFAULT_SETTING] = pa.repeat(group.setting, len(rows))
    if VERSION in group.columns:
        raw[VERSION] = rows[VERSION]
    elif group.icd10_from:
        raw[ICD10_FROM] = pa.repeat(group.icd10_from, len(rows))
    return rows.table(**raw)


def _joined(cells: pa.Array) -> pa.Array:
    """Parquet and Delta can hold a list of codes as a list."""
    return as_line(cells) if pa.types.is_list(cells.type) else cells
