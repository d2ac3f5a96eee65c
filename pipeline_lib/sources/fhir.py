"""FHIR R4, as bulk NDJSON or as bundles: Patient, Encounter, Condition and Procedure."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from typing import Any

import pyarrow as pa

from pipeline_lib.errors import InputError
from pipeline_lib.sources.events import EVENTS
from pipeline_lib.sources.files import JSON_LINES, list_files, open_text, suffix_of
from pipeline_lib.sources.json_files import NOT_JSON, json_lines, parse_object
from pipeline_lib.sources.people import PATIENTS
from pipeline_lib.sources.sieve import Shape, schema
from pipeline_lib.sources.source import RETRACTED, Piece, Source
from pipeline_lib.storage import Place
from pipeline_lib.study.onset import OnsetPopulation

MAX_BUNDLE = 512 << 20
Resource = dict[str, Any]
SYSTEMS = {
    "snomed.info/sct": "SNOMED",
    "2.16.840.1.113883.6.96": "SNOMED",
    "sid/icd-9-cm": "ICD9CM",
    "2.16.840.1.113883.6.103": "ICD9CM",
    "2.16.840.1.113883.6.104": "ICD9Proc",
    "sid/icd-10": "ICD10CM",
    "2.16.840.1.113883.6.90": "ICD10CM",
    "coding/icd10": "ICD10PCS",
    "2.16.840.1.113883.6.4": "ICD10PCS",
    "ama-assn.org/go/cpt": "CPT4",
    "2.16.840.1.113883.6.12": "CPT4",
    "hcpcs": "HCPCS",
}
_SYSTEM = re.compile(f"({'|'.join(map(re.escape, SYSTEMS))})(?![0-9])")
RACES = {"2106-3": "white", "2054-5": "black", "2028-9": "asian", "1002-5": "native"}
NEVER_HAPPENED = {"entered-in-error", "refuted", "cancelled", "planned", "not-done", "preparation"}
# When it was recorded comes first: a model cannot know of a condition before that.
DATES = {
    "Condition": ["recordedDate", "onsetDateTime", "onsetPeriod.start"],
    "Procedure": ["performedDateTime", "performedPeriod.start"],
    "Encounter": ["period.start"],
}
RAW_PATIENTS = schema(row="int64", problem="str", **dict.fromkeys(PATIENTS.schema.names, "str"))
RAW_EVENTS = schema(
    row="int64",
    problem="str",
    patient_id="str",
    date="str",
    codings=pa.list_(pa.struct({"system": pa.string(), "code": pa.string()})),
)


def fhir_sources(population: OnsetPopulation) -> list[Source]:
    listed = list_files([population.path or ""])
    files = [file for file in listed if suffix_of(file) in (".json", *JSON_LINES)]
    if not files:
        raise InputError(f"{population.path} holds no FHIR files: .ndjson, or bundles as .json.")

    def source(shape: Shape, raw: pa.Schema, kinds: list[str], convert: Callable) -> Source:
        read = partial(_read, population.encoding, raw, kinds, convert)
        pieces = [Piece(file, partial(read, file)) for file in files]
        return Source(shape, files, "fhir", lambda: pieces, population)

    return [
        source(PATIENTS, RAW_PATIENTS, ["Patient"], _patient),
        source(EVENTS, RAW_EVENTS, list(DATES), _event),
    ]


def _read(
    encoding: str, raw: pa.Schema, kinds: list[str], convert: Callable, file: Place
) -> Iterator[pa.Table]:
    def rows() -> Iterator[dict[str, Any]]:
        for number, document in _documents(file, encoding, kinds):
            if document is None:
                yield {"row": number, "problem": NOT_JSON}
                continue
            for offset, (resource, ids) in enumerate(_resources(document)):
                if resource.get("resourceType") in kinds:
                    yield {"row": number + offset} | convert(resource, ids)

    remaining = rows()
    while batch := list(islice(remaining, 50_000)):
        yield pa.Table.from_pylist(batch, raw)


def _documents(
    file: Place, encoding: str, kinds: list[str]
) -> Iterator[tuple[int, Resource | None]]:
    if suffix_of(file) in JSON_LINES:
        # Most of an export is other resources, which are not worth parsing.
        mention = re.compile("|".join(f'"{kind}"' for kind in kinds))
        for number, line in json_lines(file, encoding):
            if not (line.startswith("{") and line.endswith("}")) or mention.search(line):
                yield number, parse_object(line)
        return
    with open_text(file, encoding) as stream:
        text = stream.read(MAX_BUNDLE)
    if len(text) == MAX_BUNDLE:
        raise InputError(f"a bundle may be {MAX_BUNDLE >> 20} MiB at most. Use a bulk export.")
    if (document := parse_object(text.lstrip("\ufeff"))) is None:
        raise InputError("not a JSON object. If it has a resource on each line, call it .ndjson.")
    yield 1, document


def _resources(document: Resource) -> Iterator[tuple[Resource, dict[str, str]]]:
    """Each resource, with the ids that its bundle's `fullUrl`s stand for."""
    if document.get("resourceType") != "Bundle":
        yield document, {}
        return
    entries = [
        (_text(entry, "fullUrl"), _get(entry, "resource")) for entry in _all(document, "entry")
    ]
    entries = [(url, resource) for url, resource in entries if isinstance(resource, dict)]
    for url, resource in entries:
        resource.setdefault("id", _id_in(url))
    ids = {url: _text(resource, "id") or "" for url, resource in entries if url}
    for _, resource in entries:
        yield from _resources(resource) if "entry" in resource else [(resource, ids)]


def _get(value: Any, path: str) -> Any:
    for key in path.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _text(value: Any, path: str) -> str | None:
    return found if isinstance(found := _get(value, path), str) else None


def _all(value: Any, path: str) -> list[Any]:
    return found if isinstance(found := _get(value, path), list) else []


def _id_in(reference: str | None) -> str | None:
    match = re.search(r"(?:^urn:uuid:|Patient/)([^/?]+)(/_history/.*)?$", reference or "")
    return match[1] if match else None


def _patient(patient: Resource, _: dict[str, str]) -> dict[str, Any]:
    races = [
        _get(part, "valueCoding")
        for extension in _all(patient, "extension")
        if str(_get(extension, "url")).endswith("us-core-race")
        for part in _all(extension, "extension")
        if _get(part, "url") == "ombCategory"
    ]
    died = _text(patient, "deceasedDateTime")
    return {
        "problem": "dead, with no date" if patient.get("deceasedBoolean") and not died else None,
        "patient_id": _text(patient, "id"),
        "birth_date": _text(patient, "birthDate"),
        "sex": _text(patient, "gender"),
        "race": RACES.get(_text(races[0], "code") or "", _text(races[0], "display"))
        if races
        else None,
        "death_date": died,
    }


def _event(resource: Resource, ids: dict[str, str]) -> dict[str, Any]:
    kind, subject = resource["resourceType"], _text(resource, "subject.reference")
    verdicts = [_text(coding, "code") for coding in _all(resource, "verificationStatus.coding")]
    verdicts += [_text(resource, "status"), _text(resource, "verificationStatus")]
    if kind == "Encounter":
        codings = [{"system": "VISIT", "code": _text(resource, "class.code") or "unknown"}]
    else:
        codings = [
            {"system": _system(_text(coding, "system"), kind), "code": _text(coding, "code") or ""}
            for coding in _all(resource, "code.coding")
        ]
    return {
        "problem": RETRACTED if NEVER_HAPPENED.intersection(verdicts) else None,
        "patient_id": ids.get(subject or "") or _id_in(subject),
        "date": next(filter(None, (_text(resource, path) for path in DATES[kind])), None),
        "codings": codings,
    }


def _system(url: str | None, kind: str) -> str:
    match = _SYSTEM.search((url or "").lower())
    system = SYSTEMS[match[1]] if match else url or "UNMAPPED"
    # FHIR has one address for ICD-9-CM's diagnoses and its procedures.
    return "ICD9Proc" if (system, kind) == ("ICD9CM", "Procedure") else system
