"""MEDS 0.3 and 0.4. A row says either who a patient is, or what happened to them."""

import re
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from pipeline_lib.errors import InputError
from pipeline_lib.readers.columns import ColumnSpec
from pipeline_lib.readers.files import File
from pipeline_lib.readers.formats import has_columns, read_columns
from pipeline_lib.readers.listing import entries, export_folder, list_files
from pipeline_lib.readers.reader import Rows
from pipeline_lib.readers.values import as_text, map_distinct, to_mask
from pipeline_lib.sources.source import FileGroup, Source, file_source
from pipeline_lib.sources.tables.events import EVENTS, codings
from pipeline_lib.sources.tables.people import PATIENTS
from pipeline_lib.sources.validation import DAMAGED, STATIC_FACT
from pipeline_lib.study.onset import OnsetPopulation
from pipeline_lib.terminology.codes import SYSTEMS, normalise_system

COLUMNS = ColumnSpec(
    # The first 0.3 release called the subject a patient.
    {"subject": "subject_id", "patient": "patient_id", "time": "time", "code": "code"},
    if_present=frozenset({"subject", "patient"}),
    remedy="Cohortline reads MEDS 0.3 and 0.4.",
)
_FACT = re.compile(r"MEDS_(BIRTH|DEATH)(?:/.*)?|(?:DEMOGRAPHICS?/+)?(GENDER|SEX|RACE)/+(.+)", re.I)
_MIMIC = {
    "DIAGNOSIS//ICD//9": "ICD9CM",
    "DIAGNOSIS//ICD//10": "ICD10CM",
    "PROCEDURE//ICD//9": "ICD9Proc",
    "PROCEDURE//ICD//10": "ICD10PCS",
}


def meds_sources(population: OnsetPopulation) -> list[Source]:
    root = export_folder(population.path or "")
    if not (root / "data").is_dir():
        raise InputError(f"{root} is no MEDS data set: it has no folder called data.")
    listing = list_files([root / "data"], partial(has_columns, COLUMNS, population.encoding))
    files = listing.files
    metadata = [file for file in [root / "metadata/codes.parquet"] if file.is_file()]
    events = FileGroup(files, COLUMNS, partial(_events, _parents(metadata)), listing.left_out)
    beside = [*entries(root), *(entries(root / "metadata") if (root / "metadata").is_dir() else [])]
    read = [root / "data", root / "metadata", *metadata]
    left_out = {str(entry): "outside data/" for entry in beside if entry not in read}
    return [
        file_source(PATIENTS, [FileGroup(files, COLUMNS, _patients)], population),
        file_source(EVENTS, [events], population, also_reads=metadata, left_out=left_out),
    ]


def _parents(metadata: list[File]) -> dict[str, tuple[str, str]]:
    """For local codes that the metadata ties to exactly one code in a system that we know."""
    headers = {"code": "code", "parents": "parent_codes"}
    column_spec = ColumnSpec(headers, if_present=frozenset({"parents"}), remedy=COLUMNS.remedy)
    table = read_columns(metadata, column_spec, "utf-8", as_written=True)
    found = {}
    for code, parents in zip(*table.to_pydict().values(), strict=True):
        standard = set(filter(None, map(_standard, filter(None, parents or []))))
        # A parent that a spreadsheet has rounded leaves the local code standing.
        if len(standard) == 1 and not re.match(DAMAGED, min(standard)[1]):
            found[code] = standard.pop()
    return found


def _standard(code: str) -> tuple[str, str] | None:
    head, _, tail = code.rpartition("/")
    head = head.rstrip("/")
    system = _MIMIC.get(head.upper()) or normalise_system(head.rpartition("/")[2])
    return (system, tail) if system in SYSTEMS else None


def _coding(parents: dict[str, tuple[str, str]], code: str) -> dict[str, str]:
    head, _, tail = " ".join(code.split()).partition("/")
    local = (head, tail.lstrip("/")) if tail.strip("/") else ("MEDS", head)
    system, code = _standard(code) or parents.get(code) or local
    return {"system": system, "code": code}


def _ids(rows: Rows) -> pa.Array:
    return rows["subject" if rows.cells["subject"] else "patient"]


def _facts(rows: Rows) -> pa.Array:
    """The kind and the value of each row that describes the patient. Null for an event."""

    def fact(code: str) -> dict[str, str] | None:
        match = _FACT.fullmatch(code)
        return {"kind": (match[1] or match[2]).upper(), "value": match[3]} if match else None

    return map_distinct(rows["code"], fact, pa.struct({"kind": pa.string(), "value": pa.string()}))


def _patients(rows: Rows) -> pa.Table:
    kind, value = _facts(rows).flatten()

    def where(cells: pa.Array, *kinds: str) -> pa.Array:
        return pc.if_else(pc.is_in(kind, pa.array(kinds)), cells, None)

    table = rows.table(
        patient_id=_ids(rows),
        birth_date=where(rows["time"], "BIRTH"),
        sex=where(value, "GENDER", "SEX"),
        race=where(value, "RACE"),
        death_date=where(rows["time"], "DEATH"),
    )
    return table.filter(kind.is_valid())


def _events(parents: dict[str, tuple[str, str]], rows: Rows) -> pa.Table:
    pair = pa.struct({"system": pa.string(), "code": pa.string()})
    systems, codes = map_distinct(rows["code"], partial(_coding, parents), pair).flatten()
    times = as_text(rows["time"]) if pa.types.is_string(rows["time"].type) else rows["time"]
    # A diagnosis without a time is a fault. An eye colour without one is not.
    static = to_mask(times.is_null()) & ~to_mask(pc.is_in(systems, pa.array(SYSTEMS)))
    table = rows.table(
        problem=pc.if_else(static, STATIC_FACT, pa.scalar(rows.problem, pa.string())),
        patient_id=_ids(rows),
        date=times,
        codings=codings((systems, codes)),
    )
    return table.filter(_facts(rows).is_null())
