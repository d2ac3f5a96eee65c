"""Every public sample builds. These skip where the data is absent."""

import numpy as np
import pandas as pd
import pytest
import yaml

from benchmarks.stays import MIMIC_QUESTIONS, MIMIC_YEARS
from tests.helpers import PUBLIC_DATA, ROOT, members_and_cases, public_data, rows


def export_study(name, form):
    population = {"role": "development", "format": form, "path": str(public_data(f"coded/{name}"))}
    return {
        "name": name,
        "kind": "onset",
        "populations": {"p": population},
        "outcome": {"codes": "heart_failure", "confirm": {"encounters": 1}},
        "eligibility": {"min_encounters": 1, "min_age": 0, "max_age": 120},
    }


@pytest.mark.parametrize(
    ("name", "form", "patients", "events"),
    [
        ("omop52_synpuf", "omop", 50, 11_681),
        ("omop54_synthea", "omop", 28, 3_910),
        ("fhir_bulk", "fhir", 13, 3_826),
        ("fhir_bundles", "fhir", 3, 166),
    ],
)
def test_exports(project, name, form, patients, events):
    tables = project.build(export_study(name, form))["p"]
    assert (len(rows(tables["patients"])), len(rows(tables["events"]))) == (patients, events)


@pytest.mark.parametrize(
    "path", sorted(ROOT.glob("conf/public/*.yaml")), ids=lambda path: path.stem
)
def test_the_studies_of_public_data(project, path):
    for tables in project.build(public_study(path)).values():
        assert len(pd.read_parquet(tables.get("cohort") or tables["corpus"])) > 100


def public_study(path):
    public_data("README.md")
    text = (ROOT / "conf/public" / path).read_text("utf-8")
    return yaml.safe_load(text.replace("../../data/public", str(PUBLIC_DATA)))


QUICK = {"models": ["logistic"], "bootstrap": 20}


def test_nafld_runs_although_everyone_enters_on_one_day(project):
    study = public_study("nafld.yaml") | QUICK
    tables = project.build(study)["olmsted"]
    assert members_and_cases(tables) == (5_841, 308)
    cohort = pd.read_parquet(tables["cohort"])
    # lifelines' Aalen-Johansen estimate; counting the lost as non-cases gives 5.3%.
    assert np.average(cohort.label, weights=cohort.weight) == pytest.approx(0.06295, abs=2e-5)
    assert project.json("run", project.study(study))["best"] == "logistic"


def test_meps_runs_although_its_dates_are_bunched(project):
    study = public_study("meps.yaml") | QUICK
    cohort = pd.read_parquet(project.build(study)["panels"]["cohort"])
    assert set(cohort.weight[cohort.follow_up_days == 0]) == {0}
    assert project.json("run", project.study(study))["best"] == "logistic"


def test_omop_and_meds_tell_of_the_same_diagnoses(project):
    def diagnoses(name, form):
        events = pd.read_parquet(project.build(export_study(name, form))["p"]["events"])
        return events[events.system.isin(["ICD9CM", "ICD10CM"])]

    person = pd.read_csv(public_data("coded/omop53_mimic/person.csv.gz"), dtype=str)
    omop = diagnoses("omop53_mimic", "omop").merge(
        person, left_on="patient_id", right_on="person_id"
    )
    meds = diagnoses("meds_mimic", "meds")
    in_omop = set(zip(omop.person_source_value, omop.system, omop.code, strict=True))
    in_meds = set(zip(meds.patient_id, meds.system, meds.code, strict=True))
    assert in_omop < in_meds
    # docs/sources.md explains the rest.
    assert (len(in_omop), len(in_meds)) == (2_615, 3_223)


@pytest.mark.parametrize(
    ("question", "members", "cases"), [(MIMIC_QUESTIONS[0], 55, 16), (MIMIC_QUESTIONS[1], 260, 52)]
)
def test_mimic_has_the_stays_and_cases_that_aces_finds(project, question, members, cases):
    """`python -m benchmarks mimic` compares them one by one."""
    population = {"format": "meds", "path": str(public_data("coded/meds_mimic"))} | MIMIC_YEARS
    study = {"name": "stays"} | question.settings(population)
    assert members_and_cases(project.build(study)["p"]) == (members, cases)
