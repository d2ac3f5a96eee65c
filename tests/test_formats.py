"""One small history in every format gives one cohort."""

import gzip
import json
from datetime import datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.helpers import rows, tiny_onset_study

COHORT = [("-1", "2017-01-01", 1, 56, "female", "white"), ("2", "2017-01-01", 0, 61, "male", None)]
COUNTS = [("-1", 0, "ICD10CM:E11"), ("2", 1, "ICD9Proc:36"), ("2", 3, "ICD10CM:I10")]


def study(form, **changes):
    population = {"role": "development", "format": form, "path": "export"}
    return tiny_onset_study() | {"populations": {"p": population}} | changes


def assert_the_usual_cohort(tables):
    columns = ["patient_id", "index_date", "label", "age", "sex", "race"]
    assert rows(tables["cohort"], *columns) == COHORT
    counts = rows(tables["counts"], "patient_id", "slice", "code")
    assert [row for row in counts if row[2].startswith("ICD")] == COUNTS


def dropped(tables, name="events"):
    return [reason for (reason,) in rows(tables[name].removesuffix("data") + "dropped", "reason")]


OMOP = {
    "PERSON.csv": """\
PERSON_ID,YEAR_OF_BIRTH,MONTH_OF_BIRTH,DAY_OF_BIRTH,GENDER_CONCEPT_ID,RACE_CONCEPT_ID
-1,1960,5,2,8532,8527\n2,1956,,,8507,0\n3,1950,,,8507,0\n4,1950,,,8507,0""",
    "death.csv": "person_id,death_date,death_datetime\n3,,2016-12-31 10:00:00",
    "condition_occurrence/part-0.csv": """\
person_id,condition_start_date,condition_concept_id,condition_source_concept_id,condition_source_value
-1,2016-03-05,201826,11,"E119   "\n-1,2017-06-25,316139,12,I50.9\n2,2016-12-31,320128,13,4019
3,2016-03-05,320128,0,high pressure\n4,2016-03-05,0,0,a local code""",
    "procedure_occurrence.csv": """\
person_id,procedure_date,procedure_concept_id,procedure_source_concept_id,procedure_source_value
2,2016-05-05,0,14,3610""",
    "visit_occurrence.csv": "person_id,visit_start_date,visit_concept_id\n2,2016-08-01,9202",
    "observation_period.csv": """person_id,observation_period_start_date,observation_period_end_date
-1,2016-01-01,2016-06-30\n-1,2016-07-01,2019-01-01\n2,2010-01-01,2016-12-31\n3,2010-01-01,2019-01-01
4,2016-01-02,2019-01-01""",
    "concept_synonym.csv": "a,b\n1,2",
}
CONCEPT = """concept_id\tconcept_name\tvocabulary_id\tconcept_code
320128\t"Essential hypertension\tSNOMED\t59621000\n11\t\tICD10CM\tE11.9\n12\t\tICD10CM\tI50.9
13\t\tICD9CM\t401.9\n14\t\tICD9Proc\t36.10"""


@pytest.fixture
def omop(project):
    for name, text in OMOP.items():
        project.write(f"export/{name}", text)
    return project


@pytest.mark.parametrize(("concepts", "fallback"), [(True, "SNOMED"), (False, "OMOP")])
def test_omop_with_and_without_its_concept_table(omop, concepts, fallback):
    if concepts:
        omop.write("export/CONCEPT.csv", CONCEPT)
    tables = omop.build(study("omop"))["p"]
    assert_the_usual_cohort(tables)
    systems = set(rows(tables["events"], "patient_id", "system"))
    assert {("3", fallback), ("4", "UNMAPPED"), ("2", "VISIT")} < systems


@pytest.mark.parametrize("concept", [316139, 12])
def test_an_outcome_by_standard_or_source_concept(omop, concept):
    by_concept = study("omop", outcome={"codes": {"OMOP": concept}, "confirm": {"encounters": 1}})
    assert_the_usual_cohort(omop.build(by_concept)["p"])
    found = omop.json("check", omop.folder / "study.yaml")["tiny"]["p"]
    assert found["outcome_events"]["ICD10CM"] == 1


def test_omop_never_guesses_a_code_that_both_revisions_have(omop):
    header = OMOP["condition_occurrence/part-0.csv"].splitlines()[0]
    lines = [f"2,2014-01-01,99,5,{value}" for value in ("E8801", "E88.01", "E880.1")]
    omop.write("export/condition_occurrence/part-1.csv", "\n".join([header, *lines]))
    events = set(rows(omop.build(study("omop"))["p"]["events"], "system", "code"))
    assert {("OMOP", "99"), ("ICD10CM", "E8801"), ("ICD9CM", "E8801")} < events


def test_a_missing_omop_table_is_named(omop):
    (omop.folder / "export/PERSON.csv").unlink()
    assert "no person table" in omop.refusal("check", omop.study(study("omop")))


MEDS = [
    (-1, None, "GENDER//F"),
    (-1, None, "RACE//White"),
    (-1, None, "EYE_COLOR//BLUE"),
    (-1, "1960-05-02", "MEDS_BIRTH"),
    (-1, "2016-03-05T23:59", "DIAGNOSIS//ICD//10//E119"),
    (-1, "2017-06-25", "ICD10CM/I50.9"),
    (2, None, "Gender/M"),
    (2, None, "DIAGNOSIS//ICD//9//4280"),
    (2, "1956-01-01", "MEDS_BIRTH"),
    (2, "2016-05-05", "PROCEDURE//ICD//9//3610"),
    (2, "2016-05-05", "LAB//50955//mg/dL"),
    (2, "2016-12-31", "LOCAL//htn"),
    (3, "1950-01-01", "MEDS_BIRTH"),
    (3, "2016-03-05", "ED_REGISTRATION"),
    (3, "2016-12-31", "MEDS_DEATH"),
]


@pytest.fixture
def meds(project):
    subjects, times, codes = zip(*MEDS, strict=True)
    times = [time and datetime.fromisoformat(time) for time in times]
    tables = {
        "data/train/0": {"subject_id": subjects, "time": times, "code": codes},
        "metadata/codes": {"code": ["LOCAL//htn"], "parent_codes": [["ICD9CM/401.9", None]]},
    }
    for name, columns in tables.items():
        pq.write_table(pa.table(columns), project.write(f"export/{name}.parquet", ""))
    return project


def test_meds(meds):
    tables = meds.build(study("meds"))["p"]
    assert_the_usual_cohort(tables)
    assert dropped(tables) == ["a timeless fact other than sex or race", "no date"]
    sources = meds.json("check", meds.folder / "study.yaml")["tiny"]["p"]["sources"]
    assert sources["patients"]["read"] + sources["events"]["read"] == len(MEDS)


def test_a_static_meds_row_of_the_outcome_is_an_undated_onset(meds):
    outcome = {"codes": {"EYE_COLOR": "BLUE"}, "confirm": {"encounters": 1}}
    assert rows(meds.build(study("meds", outcome=outcome))["p"]["cohort"], "patient_id") == [("2",)]


def test_a_cohort_is_exported_as_meds_labels(meds):
    covered = study("meds")
    covered["populations"]["p"]["coverage"] = ["2016-01-01", "2018-12-31"]
    out = meds.folder / "labels.parquet"
    meds.json("export", meds.study(covered), "--population", "p", "--out", out)
    moment = datetime(2016, 12, 31, 23, 59, 59, 999999)
    assert pq.read_table(out).to_pylist() == [
        {"subject_id": -1, "prediction_time": moment, "boolean_value": True},
        {"subject_id": 2, "prediction_time": moment, "boolean_value": False},
    ]


def fhir_resources(reference):
    def coded(kind, patient, system, code, **more):
        coding = {"system": f"http://hl7.org/fhir/sid/{system}", "code": code}
        subject = {"reference": reference(patient)}
        return {"resourceType": kind, "subject": subject, "code": {"coding": [coding]}} | more

    def condition(patient, system, code, day, status="confirmed"):
        verdict = {"coding": [{"code": status}]}
        return coded(
            "Condition", patient, system, code, onsetDateTime=day, verificationStatus=verdict
        )

    race = {"url": "ombCategory", "valueCoding": {"code": "2106-3"}}
    race = {
        "url": "http://hl7.org/fhir/us/core/StructureDefinition/us-core-race",
        "extension": [race],
    }
    patient = {"resourceType": "Patient", "gender": "male"}
    return [
        patient | {"id": "-1", "gender": "female", "birthDate": "1960-05-02", "extension": [race]},
        patient | {"id": "2", "birthDate": "1956"},
        patient | {"id": "3", "birthDate": "1950", "deceasedDateTime": "2016-12-31T23:00:00-05:00"},
        condition("-1", "icd-10-cm", "E11.9", "2016-03-31T23:30:00-05:00"),
        condition("-1", "icd-10-cm", "I50.9", "2001-01-01") | {"recordedDate": "2017-06-25"},
        condition("2", "icd-9-cm", "401.9", "2016-12-31"),
        condition("2", "icd-10-cm", "I50.9", "2016-01-01", "refuted"),
        condition("2", "icd-10-cm", "I50.9", "2016-01-01", "entered-in-error"),
        condition("3", "icd-9-cm", "401.9", "2016-03-05"),
        coded("Procedure", "2", "icd-9-cm", "36.10", performedPeriod={"start": "2016-05-05"}),
        coded(
            "Procedure", "2", "icd-9-cm", "99.04", performedDateTime="2016-05-05", status="not-done"
        ),
        coded("DiagnosticReport", "2", "icd-10-cm", "I50.9"),
        coded(
            "Encounter", "2", "", "", period={"start": "2016-08-01"}, **{"class": {"code": "AMB"}}
        ),
    ]


def test_fhir_bulk(project):
    lines = map(json.dumps, fhir_resources(lambda id: f"https://x.test/Patient/{id}/_history/2"))
    text = "\n".join([*lines, '{"resourceType": "Condition", "subj'])
    project.write("export/all.ndjson.gz", gzip.compress(text.encode()))
    tables = project.build(study("fhir"))["p"]
    assert_the_usual_cohort(tables)
    assert dropped(tables) == [
        "not a JSON object",
        *["refuted, entered in error or not carried out"] * 3,
    ]


def test_fhir_bundles(project):
    entries = [
        {"fullUrl": f"urn:uuid:u{resource.get('id', number + 10)}", "resource": resource}
        for number, resource in enumerate(fhir_resources(lambda id: f"urn:uuid:u{id}"))
    ]
    text = json.dumps({"resourceType": "Bundle", "entry": entries}, indent=2)
    project.write("export/bundle.json", text, "utf-8-sig")
    assert_the_usual_cohort(project.build(study("fhir"))["p"])
    project.write("export/cut.json", text[:-50])
    assert "cut.json: not a JSON object" in project.refusal("build", project.folder / "study.yaml")


CLAIMS = "patient_id,date,ver,dx\n1,2015-09-30,9,E8801\n1,2016-10-01,0,E8801\n1,2016-11-01,10,I10\n"


def claims_study(project, **mapping):
    project.write("patients.csv", "patient_id,birth_date\n1,1950-01-01\n")
    project.write("claims.csv", CLAIMS)
    return tiny_onset_study(events={"path": "claims.csv"} | mapping)


@pytest.mark.parametrize("rule", [{"columns": {"version": "ver"}}, {"icd10_from": "2015-10-01"}])
def test_mixed_icd_is_resolved_by_version_or_date(project, rule):
    events = project.build(claims_study(project, codes={"ICD": "dx"}, **rule))["p"]["events"]
    assert [system for _, system in rows(events, "date", "system")] == ["ICD9CM", *["ICD10CM"] * 2]


@pytest.mark.parametrize(
    "mapping",
    [
        {"codes": {"ICD": "dx"}},
        {"codes": {"ICD9CM": "dx"}},
        {"columns": {"system": "ver", "code": "dx"}},
    ],
)
def test_mixed_icd_with_no_rule_stops(project, mapping):
    assert "icd10_from" in project.refusal("build", project.study(claims_study(project, **mapping)))
