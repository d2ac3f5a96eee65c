"""MEDS 0.3 and 0.4. A row says either who a patient is, or what happened to them."""

import re
from collections.abc import Sequence
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pipeline_lib.errors import InputError
from pipeline_lib.readers.columns import ColumnSpec
from pipeline_lib.readers.files import File
from pipeline_lib.readers.formats import has_columns, read_columns
from pipeline_lib.readers.listing import entries, export_folder, list_files
from pipeline_lib.readers.reader import Rows
from pipeline_lib.readers.values import as_text, encoded_text, map_distinct, to_mask
from pipeline_lib.sources.formats.meds_columns import COLUMNS, WITH_VALUES
from pipeline_lib.sources.formats.meds_stays import stay_details
from pipeline_lib.sources.source import FileGroup, Source, file_source
from pipeline_lib.sources.tables.events import STANDARD, codings, events_spec
from pipeline_lib.sources.tables.people import PATIENTS
from pipeline_lib.sources.validation import DAMAGED, STATIC_FACT
from pipeline_lib.study.coded_records import OnsetPopulation
from pipeline_lib.terminology.codes import SYSTEMS, normalise_code, normalise_system

# These never stand in for a local code, which also tells the specimen or the action.
_BESIDE_THE_CODE = ("LOINC", "RxNorm", "NDC", "ATC")
_DESCRIBED = pa.struct(
    dict.fromkeys(["system", "code", *STANDARD, "unit", "description"], pa.string())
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
    described = _metadata(metadata)
    events = FileGroup(files, WITH_VALUES, partial(_events, described, population.encoding))
    beside = [*entries(root), *(entries(root / "metadata") if (root / "metadata").is_dir() else [])]
    read = [root / "data", root / "metadata", *metadata]
    left_out = listing.left_out | {
        str(entry): "outside data/" for entry in beside if entry not in read
    }
    spec = events_spec(population.settings, **dict.fromkeys(STANDARD, "str"))
    return [
        file_source(PATIENTS, [FileGroup(files, COLUMNS, _patients)], population),
        file_source(spec, [events], population, also_reads=metadata, left_out=left_out),
    ]


def _metadata(files: list[File]) -> dict[str, dict[str, Any]]:
    headers = {"code": "code", "parents": "parent_codes", "description": "description"}
    optional = frozenset({"parents", "description"})
    column_spec = ColumnSpec(headers, if_present=optional, remedy=COLUMNS.remedy)
    rows = read_columns(files, column_spec, "utf-8", as_written=True).to_pylist()
    return {row["code"]: row for row in rows}


def _standard(code: str, systems: Sequence[str]) -> tuple[str, str] | None:
    head, _, tail = code.rpartition("/")
    head = head.rstrip("/")
    system = _MIMIC.get(head.upper()) or normalise_system(head.rpartition("/")[2])
    return (system, tail) if system in systems else None


def _only_parent(parents: list[str | None], systems: Sequence[str]) -> tuple[str, str] | None:
    found = set(filter(None, (_standard(parent, systems) for parent in parents if parent)))
    # A parent that a spreadsheet has rounded leaves the local code standing.
    return found.pop() if len(found) == 1 and not re.match(DAMAGED, min(found)[1]) else None


def _describe(metadata: dict[str, dict[str, Any]], code: str) -> dict[str, str | None]:
    listed = metadata.get(code, {})
    parents, parts = listed.get("parents") or [], code.split("//")
    head, _, tail = " ".join(code.split()).partition("/")
    local = (head, tail.lstrip("/")) if tail.strip("/") else ("MEDS", head)
    coding = _standard(code, SYSTEMS) or _only_parent(parents, SYSTEMS) or local
    # LAB//50852//% and LOINC//4548-4//% end in their unit.
    has_unit = len(parts) == 3 and parts[0].upper() in ("LAB", "LOINC") and parts[2] != "UNK"
    system, standard = (
        _standard("/".join(parts[:2]), _BESIDE_THE_CODE)
        or _only_parent(parents, _BESIDE_THE_CODE)
        or (None, None)
    )
    standard = system and standard and normalise_code(system, standard)
    values = [*coding, system, standard, parts[2] if has_unit else None, listed.get("description")]
    return dict(zip(_DESCRIBED.names, values, strict=True))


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


def _events(metadata: dict[str, dict[str, Any]], encoding: str, rows: Rows) -> pa.Table:
    encoded = pc.dictionary_encode(rows["code"])
    described = map_distinct(encoded.dictionary, partial(_describe, metadata), _DESCRIBED).flatten()
    systems, codes, *others = (encoded_text(texts, encoded.indices) for texts in described)
    columns = dict(zip(_DESCRIBED.names[2:], others, strict=True))
    if rows.cells["value"]:
        columns["value"] = rows["value"]
    if rows.cells["unit"]:
        columns["unit"] = pc.coalesce(as_text(rows["unit"]), as_text(columns["unit"]))
    times = as_text(rows["time"]) if pa.types.is_string(rows["time"].type) else rows["time"]
    # A diagnosis without a time is a fault. An eye colour without one is not.
    static = to_mask(times.is_null()) & ~to_mask(pc.is_in(systems, pa.array(SYSTEMS)))
    table = rows.table(
        problem=pc.if_else(static, STATIC_FACT, pa.scalar(rows.problem, pa.string())),
        patient_id=_ids(rows),
        date=times,
        codings=codings((systems, codes)),
        **columns,
        **stay_details(rows.file, encoding, _ids(rows), times, rows["code"]),
    )
    return table.filter(_facts(rows).is_null())
