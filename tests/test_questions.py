"""Each kind of question, from the study file to scores, explanations and the served model."""

from pathlib import Path

import pandas as pd
import pytest
import yaml

from pipeline_lib.errors import InputError
from pipeline_lib.kinds.serving import endpoint_for
from pipeline_lib.kinds.studies import load_study
from pipeline_lib.runtime.workspace import Workspace
from pipeline_lib.simulate.write import write_simulation
from pipeline_lib.tracking.registry import Registry
from pipeline_lib.tracking.tracker import Tracker
from tests.helpers import ROOT, Project, rows, tiny_onset_study

QUICK = {
    "models": ["logistic"],
    "bootstrap": 20,
    "split": {"folds": 1, "validation": 0.2},
    "features": {"min_count": 10},
}
QUESTIONS = [
    "diabetes_by_any_sign",
    "kidney_disease_in_diabetes",
    "readmission",
    "death_within_a_year",
    "five_year_risk",
    "copd_by_setting",
]
AS_OF = "2018-06-15"


def example(name, simulated, **changes):
    text = (ROOT / f"conf/studies/{name}.yaml").read_text("utf-8")
    study = yaml.safe_load(text.replace("../../data/simulated", str(simulated)))
    study["populations"].pop("p2", None)
    return study | QUICK | changes


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    return Project(tmp_path_factory.mktemp("questions"))


def served(project, name, raw):
    registry = Registry(Tracker(Workspace(project.workspace), name))
    with registry.predictor(registry.find(1)) as predictor:
        return endpoint_for(predictor).predict(raw)


def raw_records(folder, ids):
    events = pd.concat(
        [pd.read_parquet(folder / "events").assign(setting="outpatient")]
        + [pd.read_parquet(folder / name) for name in ("hospital", "labs", "drugs")]
    )
    patients = pd.read_parquet(folder / "patients")
    return patients[patients.patient_id.isin(ids)].merge(events).assign(as_of=AS_OF)


@pytest.mark.parametrize("name", QUESTIONS)
def test_a_question_runs_to_scores_that_explain_and_the_served_model_repeat(
    shared, simulated, name
):
    study, out = (
        shared.study(example(name, simulated), f"{name}.yaml"),
        shared.folder / f"{name}.parquet",
    )
    report = Path(shared.json("run", study)["report"].removeprefix("file://")).read_text("utf-8")
    assert "Who will " in report
    options = [study, "--population", "p1", "--model", 1, "--as-of", AS_OF]
    shared.json("score", *options, "--out", out)
    scores = pd.read_parquet(out).sort_values("patient_id").head(40)
    assert set(map(str, scores.as_of)) == {AS_OF}

    keys = scores.columns.intersection(["patient_id", "index_date"]).tolist()
    answers = served(shared, name, raw_records(simulated / "p1", scores.patient_id))
    both = scores.astype(dict.fromkeys(keys, str)).merge(answers, on=keys)
    assert len(both) == len(scores) > 20
    assert both.risk_x.tolist() == pytest.approx(both.risk_y.tolist(), rel=1e-4)
    latest = pd.read_parquet(out).sort_values(keys).iloc[-1]
    assert shared.json("explain", *options, "--id", latest.patient_id)["risk"] == pytest.approx(
        latest.risk
    )


def test_scoring_after_events_takes_the_open_windows(project, simulated):
    settings = example("readmission", simulated)
    settings["populations"]["today"] = settings["populations"]["p1"] | {"role": "scoring"}
    tables = project.build(settings, "--as-of", AS_OF)
    stays = pd.read_parquet(simulated / "p1/hospital").query("code == 'I50.9'").astype(str)
    stays = stays[stays.end_date.between("2018-05-16", "2018-06-14")]
    expected = (pd.to_datetime(stays.end_date) + pd.Timedelta(days=1)).astype(str)
    candidates = Path(tables["today"]["cohort"]).with_name("candidates")
    assert rows(candidates, "patient_id", "index_date") == sorted(
        zip(stays.patient_id, expected, strict=True)
    )
    assert max(rows(tables["p1"]["cohort"], "index_date")) <= ("2018-05-16",)


def test_omop_and_fhir_give_the_tables_cohort_and_the_served_model_knows_descendants(project):
    write_simulation(data := project.folder / "data", 6000, 0, 0, exports=True)
    plain = example("diabetes_by_any_sign", data)
    tables = plain["populations"]["p1"] = yaml.safe_load(
        yaml.dump(plain["populations"]["p1"]).replace("/p1/", "/p2/")
    )
    fhir = example("diabetes_fhir", data)
    omop = example("diabetes_omop", data, features={"min_count": 10, "codes": "full"})

    def cohort(settings):
        [built] = project.build(settings).values()
        return sorted(
            (int(id[-8:]), *rest)
            for id, *rest in rows(built["cohort"], "patient_id", "index_date", "group")
        )

    assert cohort(omop) == cohort(plain)
    del tables["enrolment"]
    assert cohort(fhir) == cohort(plain)

    project.json("run", project.study(omop | {"split": {"folds": 2}}))
    raw = raw_records(data / "p2", pd.read_parquet(data / "p2/patients").patient_id.head(1))
    assert served(project, "diabetes_omop", raw).excluded[0] != "onset before the index date"
    raw.loc[0, ["system", "code"]] = "RxNorm", "861007"
    raw["birth_date"], raw["death_date"] = "1960-01-01", None
    assert served(project, "diabetes_omop", raw).excluded[0] == "onset before the index date"
    with pytest.raises(InputError, match="needs the column value"):
        served(project, "diabetes_omop", raw.drop(columns="value"))


def test_check_says_the_question_back_with_counts(project, simulated):
    outcome = project.call("check", project.study(example("kidney_disease_in_diabetes", simulated)))
    text = " ".join(outcome.out.split())
    assert "They have had an event coded as type 2 diabetes (diabetic) on 2 or more days" in text
    assert "They have not had an event coded ICD10CM Z99.2 or ICD9CM V45.11 (on dialysis)" in text
    dialysis = pd.read_parquet(simulated / "p1/hospital").query("code in ['Z99.2', 'V45.11']")
    assert (
        f"{len(dialysis):,} events of {dialysis.patient_id.nunique()} patients (on dialysis)"
        in text
    )


def test_a_criterions_name_is_a_line_of_the_attrition_and_stays_text(export):
    excluded = {"name": "=1+1, <b>", "codes": {"ICD10CM": "I50*"}}
    export.study |= {
        "outcome": "death",
        "design": {"dates": "2019-01-01"},
        "eligibility": {"min_encounters": 0, "exclude": excluded},
    }
    export.write("events/all.csv", export.everything + "p12,2018-12-01,I10\np01,2018-12-01,I10\n")
    attrition = pd.read_csv(Path(export.build()["cohort"]).with_name("attrition.csv"), index_col=1)
    assert attrition["count"]["'=1+1, <b>"] == 4


@pytest.fixture
def made_elsewhere(project):
    project.write("patients.csv", "patient_id,birth_date\n1,1950-01-01\n2,1950-01-01\n")
    events = ["1,2016-05-01,I10", "2,2016-05-01,I10", "1,2017-01-15,I50.9"]
    project.write("events.csv", "\n".join(["patient_id,date,dx", *events]))
    lines = [
        "7,1,2016-06-01",
        "7,1,2016-06-01",
        "7,1,2016-12-01",
        "7,2,2016-07-01",
        "7,9,2016-07-01",
        "8,2,2016-08-01",
    ]
    project.write(
        "cohort.csv", "\n".join(["cohort_definition_id,subject_id,cohort_start_date", *lines])
    )
    events = {"path": "events.csv", "codes": {"ICD10CM": "dx"}}
    settings = tiny_onset_study(events=events, coverage=["2015-01-01", "2019-12-31"])
    return settings | {"design": {"cohort": {"path": "cohort.csv", "definition": 7}}}


def test_a_cohort_that_was_made_elsewhere_is_labelled_and_exported(project, made_elsewhere):
    cohort = Path(project.build(made_elsewhere)["p"]["cohort"])
    assert rows(cohort.with_name("candidates"), "patient_id", "index_date", "excluded") == [
        ("1", "2016-06-01", None),
        ("1", "2016-12-01", "onset in the buffer"),
        ("2", "2016-07-01", None),
        ("9", "2016-07-01", "not among the patients"),
    ]
    out = project.folder / "labels.parquet"
    project.json("export", project.folder / "study.yaml", "--population", "p", "--out", out)
    assert rows(out) == [
        (1, "2016-05-31 23:59:59.999999", True),
        (2, "2016-06-30 23:59:59.999999", False),
    ]


def test_a_cohort_table_of_several_definitions_needs_one_named(project, made_elsewhere):
    file = project.study(made_elsewhere | {"design": {"cohort": "cohort.csv"}})
    assert "the definitions 7, 8" in project.refusal("build", file)


def test_a_model_of_a_cohort_made_elsewhere_scores_another_table(project, simulated):
    patients = pd.read_parquet(simulated / "p1/patients")[["patient_id"]]
    patients.assign(index_date="2016-05-05").to_csv(project.folder / "then.csv")
    patients.head(50).assign(index_date="2018-12-20").to_parquet(project.folder / "now.parquet")
    settings = example("five_year_risk", simulated, windows={}, design={"cohort": "then.csv"})
    settings["populations"]["now"] = settings["populations"]["p1"] | {
        "role": "scoring",
        "cohort": "now.parquet",
    }
    study, out = project.study(settings), project.folder / "out.csv"
    project.json("run", study)
    summary = project.json(
        "score", study, "--population", "now", "--model", 1, "--out", out, "--reasons", 1
    )
    assert summary["scored"] + sum(summary["not_scored"].values()) == 50
    assert set(pd.read_csv(out).index_date) == {"2018-12-20"}
    [model] = project.workspace.glob("mlartifacts/models/**/model.json")
    assert "then.csv" not in model.read_text()


@pytest.mark.parametrize(
    ("changes", "difference"),
    [
        ({"outcome": "death"}, "another outcome"),
        ({"outcome": {"setting": "emergency", "repeats": True}}, "another outcome"),
        ({"windows": {"prediction_days": 90, "buffer_days": 0}}, "0 to 30 days, not 0 to 90 days"),
        ({"design": {"after": {"codes": "copd", "setting": "inpatient"}}}, "other index dates"),
        ({"design": {}}, "other index dates"),
        ({"eligibility": {"exclude": {"codes": "copd"}}}, "other patients"),
        ({"eligibility": {"min_age": 18}, "description": "Another wording."}, None),
    ],
)
def test_what_makes_another_question(project, simulated, changes, difference):
    trained, asked = (
        load_study(project.study(example("readmission", simulated, **own))) for own in ({}, changes)
    )
    found = trained.other_question(asked)
    assert difference in found if difference else found is None


def test_a_unit_that_is_not_stated_must_be_the_same_everywhere(project, simulated):
    labs = pd.read_parquet(simulated / "p2/labs").query("unit == 'mmol/mol'")
    labs.to_parquet(project.folder / "si.parquet")
    outcome = {"any": {"codes": {"LOINC": "4548-4"}, "value": {"min": 6.5}}}
    settings = example("diabetes_by_any_sign", simulated, outcome=outcome)
    abroad = {
        "patients": str(simulated / "p2/patients"),
        "events": [str(simulated / "p2/events"), "si.parquet"],
    }
    settings["populations"]["abroad"] = {"role": "scoring"} | abroad
    study = project.study(settings)
    project.json("run", study)
    options = [study, "--population", "abroad", "--model", 1]
    for command in [["score", "--out", project.folder / "out.csv"], ["evaluate"]]:
        assert "are in mmol/mol, and in training they were in %" in project.refusal(
            *command, *options
        )
