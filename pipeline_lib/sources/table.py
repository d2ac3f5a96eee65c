"""The `table` format: patients, events and enrolment, with the study file's column names."""

from collections.abc import Callable, Sequence
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from pipeline_lib.errors import InputError
from pipeline_lib.sources.columns import Wanted
from pipeline_lib.sources.events import EVENTS, HOW_TO_TELL, ICD10_FROM, VERSION, codings
from pipeline_lib.sources.files import list_files
from pipeline_lib.sources.people import ENROLMENT, PATIENTS
from pipeline_lib.sources.sheet import Rows
from pipeline_lib.sources.sieve import Shape
from pipeline_lib.sources.source import SheetGroup, Source, sheet_source
from pipeline_lib.sources.values import as_text, map_distinct
from pipeline_lib.study.codes import normalise_system
from pipeline_lib.study.onset import EventFiles, OnsetPopulation, PatientFiles, TableFiles

# Codes that can only belong to the other revision.
_FOREIGN = {"ICD9CM": r"(?i)^[A-DF-UW-Z][0-9]{2}", "ICD10CM": r"^[0-9]{3}"}


def table_sources(population: OnsetPopulation) -> list[Source]:
    def source(shape: Shape, groups: Sequence[TableFiles], to_raw: Callable) -> Source:
        listed = [SheetGroup(list_files(g.path), _wanted(g), partial(to_raw, g)) for g in groups]
        return sheet_source(
            shape, listed, population, [g.model_dump(exclude={"path"}) for g in groups]
        )

    assert population.patients and population.events
    sources = [
        source(PATIENTS, [population.patients], _patients),
        source(EVENTS, population.events, _events),
    ]
    if population.enrolment:
        sources.append(source(ENROLMENT, [population.enrolment], _as_named))
    return sources


def _wanted(group: TableFiles) -> Wanted:
    headers = group.headers()
    if isinstance(group, EventFiles):
        if VERSION not in group.columns:
            del headers[VERSION]
        if group.codes:
            del headers["system"], headers["code"]
            headers |= {key: header for key, (_, header) in _code_columns(group).items()}
    return Wanted(headers, optional=frozenset(group.OPTIONAL) - set(group.columns))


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
    pairs = []
    for key, (system, header) in _code_columns(group).items():
        columns = [as_text(cells) for cells in rows.cells[key]]
        _require_one_revision(pa.chunked_array(columns), system, header)
        pairs += [(pa.repeat(system, len(rows)), cells) for cells in columns]
    raw = {"patient_id": rows["patient_id"], "date": rows["date"]}
    raw["codings"] = codings(*pairs or [(rows["system"], rows["code"])])
    if VERSION in group.columns:
        raw[VERSION] = rows[VERSION]
    elif group.icd10_from:
        raw[ICD10_FROM] = pa.repeat(group.icd10_from, len(rows))
    return rows.table(**raw)


def _require_one_revision(cells: pa.ChunkedArray, system: str, header: str) -> None:
    if system not in _FOREIGN:
        return
    codes, counts = pc.value_counts(cells.drop_null()).flatten()
    foreign = pc.match_substring_regex(codes, _FOREIGN[system])
    # A few are typing errors. More would hide outcomes under the wrong system.
    if foreign.true_count and pc.sum(counts.filter(foreign)).as_py() > pc.sum(counts).as_py() / 100:
        raise InputError(
            f"'{header}' is mapped as {system}, but also holds codes such as "
            f"{codes.filter(foreign)[0]}: it mixes ICD-9 and ICD-10. {HOW_TO_TELL}"
        )
