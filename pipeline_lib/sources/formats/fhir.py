"""FHIR R4, as bulk NDJSON or as bundles: Patient, Encounter, Condition and Procedure."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pipeline_lib.errors import InputError
from pipeline_lib.readers.files import JSON_LINES, File, suffix_of
from pipeline_lib.readers.json_lines import NOT_JSON
from pipeline_lib.readers.listing import list_files
from pipeline_lib.readers.reader import LINE
from pipeline_lib.sources.formats.fhir_files import Entry, entries, every, get, text
from pipeline_lib.sources.formats.fhir_history import Amendments, amendments_of, key_of
from pipeline_lib.sources.source import Partition, RawBatch, Source
from pipeline_lib.sources.tables.events import FHIR_EVENTS, SUSPECTED
from pipeline_lib.sources.tables.people import PATIENTS
from pipeline_lib.sources.validation import RETRACTED, TableSpec, schema
from pipeline_lib.study.onset import OnsetPopulation
from pipeline_lib.terminology.codes import normalise_system

RACES = {"2106-3": "white", "2054-5": "black", "2028-9": "asian", "1002-5": "native"}
NEVER_HAPPENED = {"entered-in-error", "refuted", "cancelled", "planned", "not-done", "preparation"}
NOT_ESTABLISHED = {"differential", "provisional", "unconfirmed"}
# When it was recorded comes first: a model cannot know of a condition before that.
DATES = {
    "Condition": ["recordedDate", "onsetDateTime", "onsetPeriod.start"],
    "Procedure": ["performedDateTime", "performedPeriod.start"],
    "Encounter": ["period.start"],
}
_COLUMNS = {
    PATIENTS.name: PATIENTS.schema.names,
    FHIR_EVENTS.name: ["patient_id", "date", "codings", SUSPECTED],
}
# One row for a resource of any kind. For each kind that is not read, one row has a `count`.
RAW = schema(
    **dict.fromkeys(["file", "part", "problem", LINE, "kind", "id", "urn"], "str"),
    **dict.fromkeys(["updated", "version_id", "replaced_by", "encounter", "date"], "str"),
    **dict.fromkeys(PATIENTS.schema.names, "str"),
    **dict.fromkeys(["row", "count", "key"], "int64"),
    **dict.fromkeys(["deleted", SUSPECTED], "bool"),
    replaces=pa.list_(pa.string()),
    codings=pa.list_(pa.struct({"system": pa.string(), "code": pa.string()})),
)


def fhir_sources(population: OnsetPopulation) -> list[Source]:
    listing = list_files([population.path or ""], lambda file: suffix_of(file) in JSON_LINES)
    for file in listing.files:
        if suffix_of(file) not in (".json", *JSON_LINES):
            raise InputError(
                f"{file}: FHIR is read as .ndjson, or as bundles in .json. Convert this file, move "
                "it away, or name the others with a glob such as *.ndjson."
            )

    def source(spec: TableSpec, kinds: list[str]) -> Source:
        read = partial(_read, population.encoding, kinds, population.path or "")
        partitions = [Partition(str(file), partial(read, file)) for file in listing.files]
        left_out = listing.left_out if spec is FHIR_EVENTS else {}
        resolve = partial(_resolve, spec.name)
        return Source(
            spec, listing.files, "fhir", lambda: partitions, population, left_out, resolve
        )

    return [source(PATIENTS, ["Patient"]), source(FHIR_EVENTS, ["Patient", *DATES])]


def _read(encoding: str, kinds: list[str], export: str, file: File) -> Iterator[pa.Table]:
    # A bundle holds too few rows to be judged alone.
    place = {"file": str(file), "part": str(file) if suffix_of(file) in JSON_LINES else export}

    def rows() -> Iterator[dict[str, Any]]:
        others: Counter[str] = Counter()
        for number, entry in entries(file, encoding, kinds, others):
            found = {"problem": NOT_JSON, LINE: entry} if isinstance(entry, str) else _row(entry)
            yield place | {"row": number, "deleted": False} | found
        yield from (place | {"kind": kind, "count": count} for kind, count in others.items())
        yield place  # so that a file of no resources has a table too

    remaining = rows()
    while batch := list(islice(remaining, 50_000)):
        yield pa.Table.from_pylist(batch, RAW)


def _resolve(table: str, batches: Sequence[RawBatch]) -> list[Partition]:
    unread: Counter[str] = Counter()
    parts = defaultdict(list)
    for batch, amendments in zip(batches, amendments_of(batches), strict=True):
        rows = batch(["part", "kind", "count"])
        parts[rows["part"][0].as_py()].append((batch, amendments))
        for row in rows.drop_null().to_pylist():
            unread[row["kind"]] += row["count"]
    left_out = {f"{kind} ({n:,})": "resource types that are not read" for kind, n in unread.items()}
    return [
        Partition("", partial(iter, []), left_out if table == FHIR_EVENTS.name else {}),
        *(Partition(part, partial(_current_rows, table, own)) for part, own in parts.items()),
    ]


def _current_rows(table: str, batches: list[tuple[RawBatch, Amendments]]) -> Iterator[pa.Table]:
    of_patient = pc.field("kind") == "Patient"
    # A broken line may have been of either table, and is counted once.
    belongs = of_patient if table == PATIENTS.name else ~of_patient | of_patient.is_null()
    for batch, amendments in batches:
        rows = amendments.apply(batch(None)).filter(belongs & ~pc.field("deleted"))
        yield rows.select(["file", "row", "problem", LINE, *_COLUMNS[table]])


def _row(entry: Entry) -> dict[str, Any]:
    resource = entry.resource
    kind, id_ = resource["resourceType"], text(resource, "id")
    identity = {
        "kind": kind,
        "id": id_,
        "key": key_of(kind, id_),
        "urn": entry.url if (entry.url or "").startswith("urn:") else None,
        "updated": text(resource, "meta.lastUpdated"),
        "version_id": text(resource, "meta.versionId"),
        "deleted": entry.deleted,
    }
    if entry.deleted:
        return identity
    return identity | (_patient(entry) if kind == "Patient" else _event(entry))


def _patient(entry: Entry) -> dict[str, Any]:
    patient = entry.resource
    races = [
        get(part, "valueCoding")
        for extension in every(patient, "extension")
        if str(get(extension, "url")).endswith("us-core-race")
        for part in every(extension, "extension")
        if get(part, "url") == "ombCategory"
    ]

    def linked(how: str) -> list[str]:
        links = [link for link in every(patient, "link") if get(link, "type") == how]
        ids = (Entry(link, ids=entry.ids).id_at("other.reference", "Patient") for link in links)
        return list(filter(None, ids))

    died = text(patient, "deceasedDateTime")
    return {
        "problem": "dead, with no date" if patient.get("deceasedBoolean") and not died else None,
        "patient_id": text(patient, "id"),
        "birth_date": text(patient, "birthDate"),
        "sex": text(patient, "gender"),
        "race": RACES.get(text(races[0], "code") or "", text(races[0], "display"))
        if races
        else None,
        "death_date": died,
        "replaced_by": next(iter(linked("replaced-by")), None),
        "replaces": linked("replaces") or None,
    }


def _event(entry: Entry) -> dict[str, Any]:
    resource = entry.resource
    kind = resource["resourceType"]
    verdicts = {text(coding, "code") for coding in every(resource, "verificationStatus.coding")}
    verdicts |= {text(resource, "status"), text(resource, "verificationStatus")}
    if kind == "Encounter":
        codings = [{"system": "VISIT", "code": text(resource, "class.code") or "unknown"}]
    else:
        codings = [
            {"system": _system(text(coding, "system"), kind), "code": text(coding, "code") or ""}
            for coding in every(resource, "code.coding")
        ]
    day = next(filter(None, (text(resource, path) for path in DATES[kind])), None)
    return {
        "problem": RETRACTED if NEVER_HAPPENED & verdicts else None,
        "patient_id": entry.id_at("subject.reference", "Patient"),
        "date": day or _contained_encounter_date(entry),
        "encounter": None if day else entry.id_at("encounter.reference", "Encounter"),
        "codings": codings,
        SUSPECTED: bool(NOT_ESTABLISHED & verdicts),
    }


def _contained_encounter_date(entry: Entry) -> str | None:
    reference = text(entry.resource, "encounter.reference")
    held = [one for one in every(entry.resource, "contained") if f"#{get(one, 'id')}" == reference]
    return text(held[0], "period.start") if held else None


def _system(url: str | None, kind: str) -> str:
    system = normalise_system(url or "UNMAPPED")
    # FHIR has one address for ICD-9-CM's diagnoses and its procedures.
    return "ICD9Proc" if (system, kind) == ("ICD9CM", "Procedure") else system
