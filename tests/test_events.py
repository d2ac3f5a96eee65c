"""Values, units, settings and stays: one history in every format gives one cohort."""

import json
import math
from datetime import datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pipeline_lib.sources.tables.details import read_value
from pipeline_lib.terminology.units import unit_key
from tests.helpers import rows, tiny_onset_study

HBA1C = {"codes": {"LOINC": "4548-4"}, "value": {"min": 5.7, "unit": "%"}}
BY_ANY_SIGN = {"outcome": {"any": [HBA1C, {"codes": {"RxNorm": ["6809", "861007"]}}]}}
READMISSION = {
    "design": {"after": {"codes": {"ICD10CM": "I50*"}, "setting": "inpatient"}},
    "outcome": {"setting": "inpatient", "repeats": True},
    "windows": {"prediction_days": 30, "buffer_days": 0},
}
# 1 has a high HbA1c and 2 gets metformin. 3's HbA1c is low, and 4's is in another unit.
LABELS = [("1", 1), ("2", 1), ("3", 0), ("4", 0)]
# 1 comes back on the last day of the window, and 2 a day later.
READMITTED = [("1", "2016-06-06", 1), ("2", "2016-06-11", 0)]
PATIENTS = "patient_id,birth_date\n" + "".join(f"{n},1950-01-01\n" for n in range(1, 5))
EVENTS = """\
patient_id,date,system,code,value,unit,setting,end_date
1,2016-06-01,ICD10CM,I50.9,,,Inpatient,2016-06-05
1,2016-07-05,,,,,IP,2016-07-06
2,2016-06-01,ICD10CM,I50.9,,,inpatient,2016-06-10
2,2016-06-20,ICD10CM,I50.9,,,ER,
2,2016-07-11,ICD10CM,J18.9,,,inpatient,2016-07-12
3,2016-06-01,ICD10CM,I50.9,,,office,
4,2016-06-01,ICD10CM,I10,,,,
1,2017-06-01,LOINC,4548-4,"5,7",percent,,
2,2017-06-01,RxNorm,861007,,,,
3,2017-06-01,LOINC,4548-4,<5.7,%,,
4,2017-06-01,LOINC,4548-4,38,mmol/mol,,
"""


def study(question, **population):
    settings = tiny_onset_study(coverage=["2015-01-01", "2019-12-31"], **population)
    if "format" in population:
        del settings["populations"]["p"]["patients"]
        settings["populations"]["p"]["events"] = population.get("events")
    return settings | question


def write_table(project):
    project.write("patients.csv", PATIENTS)
    project.write("events.csv", EVENTS)
    return {}


OMOP = {
    "person": "person_id,year_of_birth,gender_concept_id\n"
    + "".join(f"{n},1950,8507\n" for n in range(1, 5)),
    "concept": """concept_id,concept_name,vocabulary_id,concept_code
11,Heart failure,ICD10CM,I50.9\n12,,ICD10CM,I10\n20,HbA1c,LOINC,4548-4\n30,metformin,RxNorm,6809
31,metformin 500 MG,RxNorm,860975\n40,percent,UCUM,%""",
    "concept_ancestor": "ancestor_concept_id,descendant_concept_id\n"
    "30,31\n9201,777\n316139,319835\n316139,444031",
    "visit_occurrence": """visit_occurrence_id,person_id,visit_concept_id,\
visit_start_date,visit_end_date
1,1,9201,2016-06-01,2016-06-05\n2,1,777,2016-07-05,2016-07-06\n3,2,262,2016-06-01,2016-06-10
4,2,9203,2016-06-20,2016-06-20\n5,2,9201,2016-07-11,2016-07-12\n6,3,9202,2016-06-01,2016-06-01""",
    "condition_occurrence": """person_id,condition_start_date,condition_concept_id,\
condition_source_concept_id,visit_occurrence_id
1,2016-06-01,319835,11,1\n2,2016-06-01,444031,11,3.0\n2,2016-06-20,316139,11,4\n3,2016-06-01,316139,11,6
4,2016-06-01,320128,12,""",
    "measurement": """person_id,measurement_date,measurement_concept_id,\
operator_concept_id,value_as_number,unit_concept_id,unit_source_value
1,2017-06-01,20,,5.7,40,pct\n3,2017-06-01,20,4171756,5.7,8554,\n4,2017-06-01,20,,38,0,mmol/mol""",
    "drug_exposure": "person_id,drug_exposure_start_date,drug_concept_id\n2,2017-06-01,31",
    "observation": "person_id,observation_date,observation_concept_id,"
    "observation_source_value\n4,2016-06-01,0,Z99.2",
}


def write_omop(project):
    for name, text in OMOP.items():
        project.write(f"cdm/{name}.csv", text)
    return {"format": "omop", "path": "cdm"}


def write_fhir(project, as_bundle=False):
    def about(kind, patient, **fields):
        return {"resourceType": kind, "subject": {"reference": f"Patient/{patient}"}} | fields

    def concept(system, code):
        return {"coding": [{"system": system, "code": code}]}

    def visit(patient, number, kind, start, end):
        period = {"start": f"2016-{start}T08:00:00Z", "end": f"2016-{end}T09:00:00Z"}
        return about("Encounter", patient, id=number, period=period, **{"class": {"code": kind}})

    def diagnosis(patient, code, number=None, **more):
        link = {"encounter": {"reference": f"Encounter/{number}"}} if number else {}
        coded = concept("http://hl7.org/fhir/sid/icd-10-cm", code)
        return about("Condition", patient, code=coded, **link, **more)

    def result(**quantity):
        return {"code": concept("http://loinc.org", "4548-4"), "valueQuantity": quantity}

    def observation(patient, **fields):
        return about("Observation", patient, effectiveDateTime="2017-06-01", **fields)

    metformin = concept("http://www.nlm.nih.gov/research/umls/rxnorm", "861007")
    ordered = {"authoredOn": "2017-06-01", "medicationReference": {"reference": "Medication/m"}}
    resources = [
        *({"resourceType": "Patient", "id": str(n), "birthDate": "1950"} for n in range(1, 5)),
        visit(1, "1", "IMP", "06-01", "06-05"),
        visit(1, "2", "ACUTE", "07-05", "07-06"),
        visit(2, "3", "IMP", "06-01", "06-10"),
        visit(2, "4", "EMER", "06-20", "06-20"),
        visit(2, "5", "IMP", "07-11", "07-12"),
        visit(3, "6", "AMB", "06-01", "06-01"),
        *(
            diagnosis(patient, "I50.9", number)
            for patient, number in [(1, 1), (2, 3), (2, 4), (3, 6)]
        ),
        diagnosis(2, "J18.9", 3, recordedDate="2016-06-14"),  # coded after the discharge
        diagnosis(4, "I10", recordedDate="2016-06-01"),
        observation(1, code={"text": "panel"}, component=[result(value=5.7, code="%")]),
        observation(3, **result(value=5.7, comparator="<", unit="%")),
        observation(4, **result(value=38, code="mmol/mol")),
        {"resourceType": "Medication", "id": "m", "code": metformin},
        about("MedicationRequest", 2, **ordered),
        about("MedicationRequest", 3, doNotPerform=True, **ordered),
        about(
            "MedicationDispense",
            4,
            status="declined",
            whenPrepared="2017-06-01",
            medicationCodeableConcept=metformin,
        ),
    ]
    if as_bundle:
        bundle = {"resourceType": "Bundle", "entry": [{"resource": one} for one in resources]}
        project.write("fhir/all.json", json.dumps(bundle))
    else:
        project.write("fhir/all.ndjson", "\n".join(map(json.dumps, resources)))
    return {"format": "fhir", "path": "fhir"}


def write_bundle(project):
    return write_fhir(project, as_bundle=True)


def write_meds(project):
    def stay(subject, start, end, *diagnoses):
        at_discharge = [
            "HOSPITAL_DISCHARGE//HOME",
            *(f"DIAGNOSIS//ICD//10//{d}" for d in diagnoses),
        ]
        admission = (subject, f"2016-{start}T08:00", "HOSPITAL_ADMISSION//URGENT", None)
        return [admission, *((subject, f"2016-{end}T09:00", code, None) for code in at_discharge)]

    events = [
        *((n, "1950-01-01", "MEDS_BIRTH", None) for n in range(1, 5)),
        *stay(1, "06-01", "06-05", "I509"),
        *stay(1, "07-05", "07-06"),
        *stay(2, "06-01", "06-10", "I509"),
        *stay(2, "07-11", "07-12"),
        (2, "2016-06-20", "ED_REGISTRATION", None),
        (3, "2016-06-01", "ICD10CM/I50.9", None),
        (4, "2016-06-01", "ICD10CM/I10", None),
        (1, "2017-06-01", "LAB//50852//%", 5.7),
        (2, "2017-06-01", "RxNorm/861007", None),
        (3, "2017-06-01", "LAB//50852//%", 5.6),
        (4, "2017-06-01", "LOINC//4548-4//mmol/mol", 38),
    ]
    subjects, times, codes, values = zip(*events, strict=True)
    data = {"subject_id": subjects, "time": list(map(datetime.fromisoformat, times)), "code": codes}
    tables = {
        "data/0": data | {"numeric_value": pa.array(values, pa.float32())},
        "metadata/codes": {"code": ["LAB//50852//%"], "parent_codes": [["LOINC/4548-4"]]},
    }
    for name, columns in tables.items():
        pq.write_table(pa.table(columns), project.write(f"meds/{name}.parquet", ""))
    return {"format": "meds", "path": "meds"}


@pytest.mark.parametrize("write", [write_table, write_omop, write_fhir, write_bundle, write_meds])
def test_every_format_answers_both_questions(project, write):
    population = write(project)
    cohort = project.build(study(BY_ANY_SIGN, **population))["p"]["cohort"]
    assert rows(cohort, "patient_id", "label") == LABELS
    found = project.json("check", project.folder / "study.yaml")["tiny"]["p"]["criteria"]
    assert [one["events"] for one in found.values()] == [1, 1]
    assert found["outcome.any.1"]["other_units"] == {"mmol/mol": 1}
    cohort = project.build(study(READMISSION, **population))["p"]["cohort"]
    assert rows(cohort, "patient_id", "index_date", "label") == READMITTED


@pytest.mark.parametrize("write", [write_omop, write_fhir, write_meds])
def test_a_standard_format_takes_further_events(project, write):
    project.write("labs.csv", "MRN,date,test,Result\n3,2017-07-01,4548-4,7.2 %\n")
    columns = {"patient_id": "MRN", "value": "result"}
    labs = {"path": "labs.csv", "columns": columns, "codes": {"LOINC": "test"}}
    cohort = project.build(study(BY_ANY_SIGN, **write(project), events=labs))["p"]["cohort"]
    assert rows(cohort, "label") == [(0,), (1,), (1,), (1,)]


@pytest.mark.parametrize(
    ("write", "part"), [(write_omop, "drug_exposure"), (write_fhir, "MedicationRequest")]
)
def test_a_part_that_is_left_out_is_named(project, write, part):
    settings = study(BY_ANY_SIGN, **write(project), leave_out=part)
    assert rows(project.build(settings)["p"]["cohort"], "label").count((1,)) == 1
    log = project.call("build", project.study(settings)).err
    assert part in log
    assert "No event has a code of `outcome.any.2`" in log


def members(project, settings):
    return [patient for (patient,) in rows(project.build(settings)["p"]["cohort"], "patient_id")]


def requiring(codes, **population):
    rules = {"min_encounters": 1, "require": {"codes": codes}}
    return study({"outcome": "death", "eligibility": rules}, **population)


def test_a_concept_takes_in_its_descendants_where_there_is_a_hierarchy(project):
    settings = requiring({"OMOP": 316139}, **write_omop(project))
    assert members(project, settings) == ["1", "2", "3"]
    (project.folder / "cdm/concept_ancestor.csv").unlink()
    assert members(project, settings) == ["2", "3"]
    assert "without their descendants" in project.call("build", project.folder / "study.yaml").err
    assert members(project, requiring({"ICD10CM": "Z99.2"}, format="omop", path="cdm")) == ["4"]


@pytest.mark.parametrize(
    ("items", "expected"),
    [
        ([(316139, True, False)], ["1", "2", "3"]),
        ([(316139, True, False), (319835, True, True)], ["2", "3"]),
        ([(316139, False, False)], ["2", "3"]),
        ([(316139, True, False), (316139, False, True)], ["1", "2"]),
    ],
)
def test_a_concept_set_from_atlas(project, items, expected):
    listed = [
        {"concept": {"CONCEPT_ID": number}, "includeDescendants": below, "isExcluded": excluded}
        for number, below, excluded in items
    ]
    project.write("set.json", json.dumps({"items": listed}), "utf-8-sig")
    assert members(project, requiring({"atlas": "set.json"}, **write_omop(project))) == expected


def problem(project, question, events=EVENTS, **population):
    write_table(project)
    project.write("events.csv", events)
    file = project.study(study(question, **population))
    found = project.refusal("run", file)
    assert found.partition(": ")[2] in project.refusal("check", file)
    return found


def test_descendants_are_refused_where_there_is_no_hierarchy(project):
    concept = {"CONCEPT_ID": 1, "VOCABULARY_ID": "ICD10CM", "CONCEPT_CODE": "J18.9"}
    project.write("set.json", json.dumps([{"concept": concept, "includeDescendants": True}]))
    question = {"outcome": {"any": {"codes": {"atlas": "set.json"}}}}
    assert "no `concept_ancestor` table" in problem(project, question)


def test_values_in_several_units_are_never_compared(project):
    question = {"outcome": {"any": HBA1C | {"value": {"min": 5.7}}}}
    assert "several units: " in problem(project, question)
    assert "They are in mg/dL" in problem(
        project,
        BY_ANY_SIGN,
        EVENTS.replace("percent", "mg/dL").replace("%", "mg/dl").replace("mmol/mol", "mg/dL"),
    )


def test_a_column_that_a_criterion_needs_is_asked_for(project):
    assert "needs a value" in problem(project, BY_ANY_SIGN, EVENTS.replace(",value,", ",result,"))
    events = EVENTS.replace(",setting,", ",class,")
    project.write("events.csv", events)
    assert "needs a setting" in project.refusal("run", project.study(study(READMISSION)))


def test_a_setting_that_is_not_understood_stops_only_a_question_that_needs_it(project):
    events = EVENTS.replace(",IP,", ",ward 3,")
    assert "not understood: ward 3 (1)" in problem(project, READMISSION, events)
    assert project.call("check", project.study(study(BY_ANY_SIGN))).status == 0
    cohort = project.build(study(READMISSION, settings={"Ward 3": "inpatient"}))["p"]["cohort"]
    assert rows(cohort, "patient_id", "index_date", "label") == READMITTED


def test_a_file_of_stays_needs_no_codes(project):
    write_table(project)
    project.write("stays.csv", "patient_id,admitted,discharged\n2,2016-06-11,2016-06-12\n,,\n")
    columns = {"date": "admitted", "end_date": "discharged", "code": None}
    stays = {"path": "stays.csv", "columns": columns, "setting": "inpatient"}
    cohort = project.build(study(READMISSION, events=["events.csv", stays]))["p"]["cohort"]
    assert rows(cohort, "label") == [(1,), (1,)]


def test_a_key_that_first_appears_late_in_json_lines_is_read(project):
    write_table(project)
    visit = {"patient_id": "3", "date": "2016-06-01", "system": "CPT4", "code": "99213"}
    lab = visit | {
        "date": "2017-06-01",
        "system": "LOINC",
        "code": "4548-4",
        "value": 9,
        "unit": "%",
    }
    project.write("events.jsonl", "\n".join(map(json.dumps, [visit, lab])))
    assert rows(
        project.build(study(BY_ANY_SIGN, events="events.jsonl"))["p"]["cohort"], "label"
    ) == [(1,)]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("6.5", 6.5),
        ("６．５", 6.5),
        ("6,5", 6.5),
        ("0,125", 0.125),
        *((text, 1234.5) for text in ["1,234.5", "1.234,5", "1 234,5"]),
        ("-2e3", -2000),
        (">= 60", 60),
        (">60", math.nextafter(60, 61)),
        ("6.5%", 6.5),
        *((text, None) for text in ["1,234", "120/80", "5-10", "positive", "1e999", "2+", "1,2,3"]),
    ],
)
def test_values_as_people_write_them(text, value):
    assert (read_value(text) or {}).get("value") == value


def test_spellings_of_a_unit_are_one_and_other_units_are_not():
    alike = [
        ["mm[Hg]", "mmHg"],
        ["mL/min/{1.73_m2}", "ml/min/1.73 m²"],
        ["µmol/L", "umol/l"],
        ["mmol/L"],
        ["mmol/mol"],
    ]
    keys = [set(map(unit_key, spellings)) for spellings in alike]
    assert len(set.union(*keys)) == sum(map(len, keys)) == len(alike)
