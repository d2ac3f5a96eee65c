"""Small invented exports with a trap in each. Most have 12 members, of whom 4 are cases."""

import pytest

from tests.helpers import ROOT, case, members_and_cases, require_java, rows

RIGHT = {
    **dict.fromkeys(
        [
            "code_list_in_cell",
            "code_pair_in_cell",
            "delta_table_stale_files",
            "fhir_date_on_encounter",
            "file_named_license",
            "icd10_chinese_extension",
            "icd10_x_filler",
            "omop_period_ends_at_last_visit",
            "omop_rounded_concept_code",
            "omop_source_icd10cn",
            "omop_two_death_dates",
            "outcome_as_range",
            "two_digit_birth_year",
            "xlsx_icd9_number_format",
            "zipped_csv",
        ],
        (12, 4),
    ),
    "fhir_newer_version": (12, 2),
    "fhir_partial_date": (10, 2),
}
STOPS = {
    "one_file_unreadable": "inpatient.csv, row 2: unreadable date",
    "csv_icd9_lost_zeros": "250 is no billable ICD9CM code",
    "xlsx_second_sheet_other_header": "the worksheet 'inpatient' looks like data",
}
# Where the key goes, and the keys. The error has to name the first.
KEYS = {
    "omop_epoch_dates": (None, {"date_format": "epoch_seconds"}),
    "age_at_anchor_year": (
        "patients",
        {"select": "SELECT *, anchor_year::int - anchor_age::int AS birth_date FROM patients"},
    ),
    "date_in_admissions_table": (
        "events",
        {
            "select": "SELECT events.*, discharged AS date FROM events "
            "LEFT JOIN admissions USING (stay_id)",
            "tables": {"admissions": "admissions.csv"},
        },
    ),
}
NOTES = ["newborn_ages", "notes_html_headings"]


def test_every_case_is_tested():
    folders = {folder.name for folder in (ROOT / "tests/cases").iterdir()}
    assert folders == {*RIGHT, *STOPS, *KEYS, *NOTES}


@pytest.mark.parametrize("name", RIGHT)
def test_the_cohort_is_right(project, name):
    assert members_and_cases(project.build(case(project, name))["site"]) == RIGHT[name]
    assert project.call("check", project.folder / "study.yaml").out.endswith(" is valid.\n")


@pytest.mark.parametrize("command", ["check", "build"])
@pytest.mark.parametrize("name", STOPS)
def test_a_stop_names_the_cause(project, name, command):
    assert STOPS[name] in project.refusal(command, project.study(case(project, name)))


@pytest.mark.parametrize("name", KEYS)
def test_the_error_names_a_key_that_gives_the_right_cohort(project, name):
    study, (table, keys) = case(project, name), KEYS[name]
    assert f"`{next(iter(keys))}`" in project.refusal("build", project.study(study))
    population = study["populations"]["site"]
    (population[table] if table else population).update(keys)
    assert members_and_cases(project.build(study)["site"]) == (12, 4)


def test_periods_that_end_at_the_last_visit_bar_nobody_from_scoring(project):
    tables = project.build(case(project, "omop_period_ends_at_last_visit"))
    assert len(rows(tables["today"]["cohort"])) == 8


def test_notes(project):
    tables = project.build(case(project, "notes_html_headings"))["clinic"]
    records = rows(tables["corpus"], "label", "text")
    assert len(records) == 60
    assert not any(word in text for label, text in records for word in (label, "<", "&"))
    texts = rows(project.build(case(project, "newborn_ages"))["c"]["corpus"], "text")
    assert [text.split()[0] for (text,) in texts] == ["年龄新生儿"] * 8


def test_apache_spark_gives_the_same_cohorts(project):
    require_java()
    names = ["fhir_partial_date", "omop_two_death_dates", "omop_period_ends_at_last_visit"]
    names += ["omop_source_icd10cn"]
    files = [ROOT / "tests/cases" / name / "study.yaml" for name in names]
    built = project.json("build", *files, "--engine", "local[2]")
    assert {n: members_and_cases(built[n]["site"]) for n in names} == {n: RIGHT[n] for n in names}
    assert len(rows(built["omop_period_ends_at_last_visit"]["today"]["cohort"])) == 8
