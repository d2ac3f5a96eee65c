"""Simulated tables, written again as an OMOP export and as a FHIR bulk export."""

import gzip
import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from pipeline_lib.simulate.catalogue import catalogue
from pipeline_lib.simulate.population import EVENT_TABLES

Tables = Mapping[str, pa.Table]
FIRST_CONCEPT = 2_000_000_001  # ids from here on are an export's own
VISIT_CONCEPTS = {"inpatient": 9201, "outpatient": 9202, "emergency": 9203}
RACE_CONCEPTS = {"white": 8527, "black": 8516, "asian": 8515}
# By system: OMOP's table, and its column of dates.
OMOP_TABLES = {
    ("ICD9CM", "ICD10CM"): ("condition_occurrence", "condition_start_date"),
    ("CPT4",): ("procedure_occurrence", "procedure_date"),
    ("RxNorm",): ("drug_exposure", "drug_exposure_start_date"),
    ("LOINC",): ("measurement", "measurement_date"),
}
ENCOUNTER_CLASSES = {"inpatient": "IMP", "outpatient": "AMB", "emergency": "EMER"}
FHIR_SYSTEMS = {
    "ICD9CM": "http://hl7.org/fhir/sid/icd-9-cm",
    "ICD10CM": "http://hl7.org/fhir/sid/icd-10-cm",
    "CPT4": "http://www.ama-assn.org/go/cpt",
    "RxNorm": "http://www.nlm.nih.gov/research/umls/rxnorm",
    "LOINC": "http://loinc.org",
}
# Each <name> is a column. No simulated text needs escaping.
_SUBJECT = '"subject":{"reference":"Patient/<patient_id>"}'
_CONCEPT = '{"coding":[{"system":"<url>","code":"<code>"}]}'
_CODED = f'{_SUBJECT},"encounter":{{"reference":"Encounter/<visit>"}},"code":{_CONCEPT}'
FHIR_RESOURCES = {
    ("ICD9CM", "ICD10CM"): ("Condition", f'{_CODED},"recordedDate":"<date>"'),
    ("CPT4",): ("Procedure", f'{_CODED},"status":"completed","performedDateTime":"<date>"'),
    ("RxNorm",): (
        "MedicationDispense",
        f'{_SUBJECT},"status":"completed","medicationCodeableConcept":{_CONCEPT},'
        '"whenHandedOver":"<date>"',
    ),
    ("LOINC",): (
        "Observation",
        f'{_CODED},"status":"final","effectiveDateTime":"<date>",'
        '"valueQuantity":{"value":<value>,"code":"<unit>"}',
    ),
}


def _events_and_visits(tables: Tables) -> tuple[pa.Table, pa.Table]:
    """All events, each with the number of its `visit`. A dispensing has none."""
    events = pa.concat_tables([tables[name] for name in EVENT_TABLES], promote_options="default")
    setting = pc.if_else(
        pc.equal(events["system"], "RxNorm"), None, events["setting"].fill_null("outpatient")
    )
    keys = pc.binary_join_element_wise(
        events["patient_id"], events["date"].cast("str"), setting, "/"
    )
    visit = pc.add(pc.dictionary_encode(keys.combine_chunks()).indices, 1)
    columns = {
        "setting": setting,
        "end_date": pc.coalesce(events["end_date"], events["date"]),
        "visit": visit,
    }
    events = pa.table({name: events[name] for name in events.column_names} | columns)
    numbers, firsts = np.unique(visit.fill_null(0), return_index=True)
    return events, events.take(firsts[numbers > 0])


def _mapped(cells: pa.ChunkedArray, meanings: Mapping) -> pa.ChunkedArray:
    return pa.array(list(meanings.values())).take(pc.index_in(cells, pa.array(list(meanings))))


def write_omop(tables: Tables, folder: Path) -> None:
    def person(table: pa.Table) -> dict[str, pa.ChunkedArray]:
        return {"person_id": pc.utf8_slice_codeunits(table["patient_id"], -8).cast(pa.int64())}

    events, visits = _events_and_visits(tables)
    drugs = catalogue().drugs
    codes = {
        tuple(row.values()) for row in events.group_by(["system", "code"]).aggregate([]).to_pylist()
    }
    codes |= {("RxNorm", code) for key, drug in drugs.items() for code in [key, *drug.products]}
    ids = {f"{system}/{code}": n for n, (system, code) in enumerate(sorted(codes), FIRST_CONCEPT)}
    pairs = [(key, code) for key, drug in drugs.items() for code in [key, *drug.products]]
    patients, periods = tables["patients"], tables["enrolment"]
    born, dead = patients["birth_date"], patients.filter(patients["death_date"].is_valid())
    written = {
        "concept": {
            "concept_id": list(ids.values()),
            "vocabulary_id": [system for system, _ in sorted(codes)],
            "concept_code": [code for _, code in sorted(codes)],
        },
        "concept_ancestor": {
            "ancestor_concept_id": [ids[f"RxNorm/{ingredient}"] for ingredient, _ in pairs],
            "descendant_concept_id": [ids[f"RxNorm/{product}"] for _, product in pairs],
        },
        "person": person(patients)
        | {
            "year_of_birth": pc.year(born),
            "month_of_birth": pc.month(born),
            "day_of_birth": pc.day(born),
            "gender_concept_id": _mapped(patients["sex"], {"M": 8507, "F": 8532}),
            "race_concept_id": _mapped(patients["race"], RACE_CONCEPTS).fill_null(0),
        },
        "death": person(dead) | {"death_date": dead["death_date"]},
        "observation_period": person(periods)
        | {f"observation_period_{name}": periods[name] for name in ("start_date", "end_date")},
        "visit_occurrence": person(visits)
        | {
            "visit_occurrence_id": visits["visit"],
            "visit_concept_id": _mapped(visits["setting"], VISIT_CONCEPTS),
            "visit_start_date": visits["date"],
            "visit_end_date": visits["end_date"],
        },
    }
    for systems, (name, day) in OMOP_TABLES.items():
        rows = events.filter(pc.field("system").isin(systems))
        concept = _mapped(pc.binary_join_element_wise(rows["system"], rows["code"], "/"), ids)
        columns = {day: rows["date"], f"{name.partition('_')[0]}_concept_id": concept}
        if name == "measurement":
            columns |= {"value_as_number": rows["value"], "unit_source_value": rows["unit"]}
        written[name] = person(rows) | columns | {"visit_occurrence_id": rows["visit"]}
    folder.mkdir()
    for name, columns in written.items():
        pq.write_table(pa.table(columns), folder / f"{name}.parquet")


def write_fhir(tables: Tables, folder: Path) -> None:
    def write(kind: str, fields: str, rows: pa.Table) -> None:
        parts = re.split("<(.*?)>", f'{{"resourceType":"{kind}",{fields}}}\n')
        with gzip.open(folder / f"{kind}.ndjson.gz", "wb", compresslevel=1) as file:
            for batch in rows.to_batches(100_000):
                cells = [batch[p].cast("str") if at % 2 else p for at, p in enumerate(parts)]
                file.write("".join(pc.binary_join_element_wise(*cells, "").to_pylist()).encode())

    events, visits = _events_and_visits(tables)
    patients = tables["patients"]
    died = pc.binary_join_element_wise(
        ',"deceasedDateTime":"', patients["death_date"].cast("str"), '"', ""
    )
    patients = patients.append_column("died", died.fill_null(""))
    patients = patients.append_column(
        "gender", _mapped(patients["sex"], {"M": "male", "F": "female"})
    )
    folder.mkdir()
    write(
        "Patient",
        '"id":"<patient_id>","gender":"<gender>","birthDate":"<birth_date>"<died>',
        patients,
    )
    write(
        "Encounter",
        f'"id":"<visit>",{_SUBJECT},"status":"finished","class":{{"code":"<class>"}},'
        '"period":{"start":"<date>","end":"<end_date>"}',
        visits.append_column("class", _mapped(visits["setting"], ENCOUNTER_CLASSES)),
    )
    events = events.append_column("url", _mapped(events["system"], FHIR_SYSTEMS))
    for systems, (kind, fields) in FHIR_RESOURCES.items():
        write(kind, fields, events.filter(pc.field("system").isin(systems)))
