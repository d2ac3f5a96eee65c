"""One FHIR resource, as raw rows."""

from functools import lru_cache
from typing import Any

from pipeline_lib.sources.formats.fhir_files import Entry, every, get, text
from pipeline_lib.sources.formats.fhir_history import key_of
from pipeline_lib.sources.tables.events import SUSPECTED
from pipeline_lib.sources.validation import RETRACTED
from pipeline_lib.terminology.codes import normalise_system

Row = dict[str, Any]
RACES = {"2106-3": "white", "2054-5": "black", "2028-9": "asian", "1002-5": "native"}
NEVER_HAPPENED = {
    "entered-in-error",
    "refuted",
    "cancelled",
    "planned",
    "not-done",
    "preparation",
    "draft",
    "declined",
}
NOT_ESTABLISHED = {"differential", "provisional", "unconfirmed"}
# When it was recorded comes first: a model cannot know of a condition before that.
DATES = {
    "Condition": ["recordedDate", "onsetDateTime", "onsetPeriod.start"],
    "Procedure": ["performedDateTime", "performedPeriod.start"],
    "Encounter": ["period.start"],
    "MedicationRequest": ["authoredOn"],
    "MedicationDispense": ["whenHandedOver", "whenPrepared"],
    "Observation": ["effectiveDateTime", "effectivePeriod.start", "effectiveInstant", "issued"],
}
ENDS = {
    "Condition": ["abatementDateTime", "abatementPeriod.end"],
    "Procedure": ["performedPeriod.end"],
    "Observation": ["effectivePeriod.end"],
}
ONGOING = {"arrived", "triaged", "in-progress", "onleave"}


def rows_of(entry: Entry) -> list[Row]:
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
        return [identity]
    if kind == "Patient":
        return [identity | _patient(entry)]
    if kind == "Medication":
        return [identity | _coded(get(resource, "code"), kind)]
    event = identity | _event(entry)
    # A blood pressure has its two values as components.
    return [
        event,
        *(event | _result(part) for part in every(resource, "component") if get(part, "code")),
    ]


def _patient(entry: Entry) -> Row:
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


def _event(entry: Entry) -> Row:
    resource = entry.resource
    kind = resource["resourceType"]
    verdicts = {text(coding, "code") for coding in every(resource, "verificationStatus.coding")}
    verdicts |= {text(resource, "status"), text(resource, "verificationStatus")}
    never_happened = NEVER_HAPPENED & verdicts or resource.get("doNotPerform") is True
    event = {
        "problem": RETRACTED if never_happened else None,
        "patient_id": entry.id_at("subject.reference", "Patient"),
        "date": _first(resource, DATES[kind]),
        "end_date": _first(resource, ENDS.get(kind, [])),
        SUSPECTED: bool(NOT_ESTABLISHED & verdicts),
    }
    if kind == "Encounter":
        visit = _visit(resource)
        return (
            event
            | visit
            | {"codings": [{"system": "VISIT", "code": visit["setting"] or "unknown"}]}
        )
    link = "context.reference" if kind == "MedicationDispense" else "encounter.reference"
    if contained := _contained(resource, link):
        event |= {key: value for key, value in _visit(contained).items() if value}
        event["date"] = event["date"] or text(contained, "period.start")
    else:
        event["encounter"] = entry.id_at(link, "Encounter")
    if kind.startswith("Medication"):
        return event | _medication(entry)
    return event | (
        _result(resource) if kind == "Observation" else _coded(get(resource, "code"), kind)
    )


def _first(resource: Row, paths: list[str]) -> str | None:
    for path in paths:
        if found := text(resource, path):
            return found
    return None


def _visit(encounter: Row) -> Row:
    unended = "9999-12-31" if text(encounter, "status") in ONGOING else None
    return {
        "setting": text(encounter, "class.code"),
        "end_date": text(encounter, "period.end") or unended,
    }


def _contained(resource: Row, path: str) -> Row | None:
    for one in every(resource, "contained"):
        if f"#{get(one, 'id')}" == text(resource, path):
            return one
    return None


def _medication(entry: Entry) -> Row:
    resource, link = entry.resource, "medicationReference.reference"
    if concept := get(resource, "medicationCodeableConcept"):
        return _coded(concept, "Medication")
    if held := _contained(resource, link) or entry.medications.get(
        entry.id_at(link, "Medication") or ""
    ):
        return _coded(get(held, "code"), "Medication")
    by_name = _coded({"text": text(resource, "medicationReference.display")}, "Medication")
    return by_name | {"medication": entry.id_at(link, "Medication")}


def _result(observation: Row) -> Row:
    number = text(observation, "valueQuantity.value") or _first(
        observation, ["valueInteger", "valueString"]
    )
    return _coded(get(observation, "code"), "Observation") | {
        "value": number and (text(observation, "valueQuantity.comparator") or "") + number,
        "unit": _first(observation, ["valueQuantity.code", "valueQuantity.unit"]),
    }


def _coded(concept: Any, kind: str) -> Row:
    listed, written = every(concept, "coding"), text(concept, "text")
    codings = [
        {"system": _system(text(coding, "system"), kind), "code": text(coding, "code") or ""}
        for coding in listed
    ]
    # Drugs and results are often only named, and would otherwise use up `max_dropped`.
    if written and kind in ("Medication", "Observation") and not any(c["code"] for c in codings):
        codings = [{"system": "UNMAPPED", "code": " ".join(written.split())}]
    return {"codings": codings, "description": (listed and text(listed[0], "display")) or written}


@lru_cache(maxsize=1000)
def _system(url: str | None, kind: str) -> str:
    system = normalise_system(url or "UNMAPPED")
    # FHIR has one address for ICD-9-CM's diagnoses and its procedures.
    return "ICD9Proc" if (system, kind) == ("ICD9CM", "Procedure") else system
