"""Births, deaths, ids, revisions and periods that cannot be as the export says."""

import re

import pytest

from tests.helpers import case, rows


@pytest.mark.parametrize("command", ["check", "build"])
def test_births_after_the_records_stop_the_build(export, command):
    export.write("patients.csv", export.patients.replace(",19", ",20"))
    assert "12 of 12 patients have a birth_date after" in export.refusal(command)


def test_one_such_birth_is_counted(export):
    export.write("patients.csv", export.patients.replace("p01,19", "p01,20"))
    assert export.cohort() == (11, 3)
    assert "patients born after their records" in export.log()


def test_a_year_of_two_digits_is_in_the_century_that_fits_the_records(project):
    study = case(project, "two_digit_birth_year")
    study["eligibility"] = {"min_age": 0, "max_age": 110}
    births = {"p01": "11-MAR-51", "p02": "12-MAR-24", "p03": "13-MAR-12"}
    text = (project.folder / "patients.csv").read_text()
    for patient, birth in births.items():
        text = re.sub(f"{patient},[^,]+", f"{patient},{birth}", text)
    project.write("patients.csv", text)
    ages = rows(project.build(study)["site"]["cohort"], "patient_id", "age")
    assert ages[:3] == [("p01", 66), ("p02", 93), ("p03", 5)]


def with_deaths(export, deaths):
    header, *lines = export.patients.splitlines()
    lines = [f"{line},{day}" for line in lines for day in deaths.get(line[:3], [""])]
    export.write("patients.csv", "\n".join([f"{header},death_date", *lines]))


@pytest.mark.parametrize(
    ("deaths", "members"),
    [
        (["2016-05-01"], 12),
        (["2016-05-01", "2017-12-01"], 11),  # one late bill does not overturn the second
        (["2016-05-01", "2019-09-30"], 12),
        (["2017-01-01"], 11),  # nor may care after the index date overturn it
        (["2017-11"], 11),
        (["", "yes"], 11),
    ],
)
def test_only_years_of_care_overturn_a_death(export, deaths, members):
    with_deaths(export, {"p12": deaths})
    assert export.cohort() == (members, 4)


def test_a_death_column_that_holds_something_else_stops_the_build(export):
    with_deaths(export, {f"p{number:02}": ["2015-01-01"] for number in range(1, 13)})
    assert "12 of 12 patients have over a year of care after" in export.refusal()


@pytest.mark.parametrize("command", ["check", "build"])
def test_a_file_of_unknown_patients_stops_the_build(export, command):
    export.write("events/all.csv", export.care * 10)
    export.write("events/ward.csv", export.onsets.replace("p0", "P"))
    assert "ward.csv: 12 of its 12 events are of ids that are not" in export.refusal(command)
    export.population["max_dropped"] = 1
    assert export.cohort() == (12, 0)


def test_a_patient_whose_row_is_dropped_is_not_unknown(export):
    export.write("patients.csv", export.patients.replace("1951-03-11", "unknown"))
    own = [line for line in export.everything.splitlines() if line.startswith(("pat", "p01"))]
    export.write("events/p01.csv", "\n".join(own))
    assert export.cohort() == (11, 3)


def test_codes_of_the_other_revision_stop_the_build_or_if_few_are_refiled(export):
    care = export.care.replace("code", "system,code").replace("I10", "ICD9CM,401.9")
    onsets = export.onsets.replace("I50.9", "ICD9CM,I50.9").partition("\n")[2]
    export.population["events"] = "events"
    export.write("events/all.csv", care + onsets)
    assert "codes such as I50.9 are given as ICD9CM" in export.refusal()
    export.write("events/all.csv", care * 20 + onsets)
    assert export.cohort() == (12, 4)


@pytest.mark.parametrize(
    ("ends", "scored"),
    [
        ({}, 8),
        ({"5": "2019-12-24"}, 8),  # the day of their last visit
        ({"5": "2019-11-30", "6": "2019-12-29"}, 6),  # they left
    ],
)
def test_among_true_periods_of_enrolment_those_who_left_are_not_scored(project, ends, scored):
    study = case(project, "omop_period_ends_at_last_visit")
    header = (project.folder / "cdm/observation_period.csv").read_text().splitlines()[0]
    lines = [f"{n},2016-06-01,{ends.get(str(n), '2019-12-31')}" for n in range(1, 13)]
    project.write("cdm/observation_period.csv", "\n".join([header, *lines]))
    assert len(rows(project.build(study)["today"]["cohort"])) == scored
