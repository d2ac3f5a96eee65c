"""The `table` format: patients, events and enrolment, with the study file's column names."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import pyarrow as pa

from pipeline_lib.sources.clean import ENROLMENT, EVENTS, PATIENTS, Shape, codings
from pipeline_lib.sources.columns import Wanted
from pipeline_lib.sources.files import list_files
from pipeline_lib.sources.sheet import Rows
from pipeline_lib.sources.source import Piece, Source, sheet_pieces
from pipeline_lib.sources.values import map_distinct
from pipeline_lib.study.onset import EventFiles, OnsetPopulation, PatientFiles, TableFiles


def table_sources(population: OnsetPopulation) -> list[Source]:
    sources = [
        _source(PATIENTS, [population.patients], population, _patients),
        _source(EVENTS, population.events, population, _events),
    ]
    if population.enrolment:
        sources.append(_source(ENROLMENT, [population.enrolment], population, _as_named))
    return sources


def _source(
    shape: Shape,
    groups: Sequence[TableFiles],
    population: OnsetPopulation,
    to_raw: Callable[..., pa.Table],
) -> Source:
    files = [list_files(group.path) for group in groups]
    return Source(
        shape,
        [file for listed in files for file in listed],
        [[g.model_dump(exclude={"path"}), len(f)] for g, f in zip(groups, files, strict=True)],
        partial(_pieces, groups, files, population.encoding, to_raw),
        population,
    )


def _pieces(
    groups: Sequence[TableFiles],
    files: list[list[Path]],
    encoding: str,
    to_raw: Callable[..., pa.Table],
) -> list[Piece]:
    return [
        piece
        for group, listed in zip(groups, files, strict=True)
        for piece in sheet_pieces(listed, _wanted(group), encoding, partial(to_raw, group))
    ]


def _wanted(group: TableFiles) -> Wanted:
    headers = group.headers()
    if isinstance(group, EventFiles) and group.codes:
        del headers["system"], headers["code"]
        headers |= {key: header for key, (_, header) in _code_columns(group).items()}
    return Wanted(headers, optional=frozenset(group.OPTIONAL) - set(group.columns))


def _code_columns(group: EventFiles) -> dict[str, tuple[str, str]]:
    return {
        f"{system}/{header}": (system, header)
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
        (pa.repeat(system, len(rows)), cells)
        for key, (system, _) in _code_columns(group).items()
        for cells in rows.cells[key]
    ] or [(rows["system"], rows["code"])]
    return rows.table(patient_id=rows["patient_id"], date=rows["date"], codings=codings(*pairs))
