"""The gate goes by evidence that is enough, unseen, and about the study's own question."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from pipeline_lib.commands.tasks import training_task
from pipeline_lib.evaluation import gate
from pipeline_lib.evaluation.assessment import Assessment, EvaluationSet
from pipeline_lib.evaluation.clinical import risk_scores
from pipeline_lib.kinds.studies import study_from_dict
from pipeline_lib.runtime.engines import open_engine
from pipeline_lib.runtime.workspace import Workspace
from pipeline_lib.simulate.write import write_simulation
from pipeline_lib.training.examples import Examples
from pipeline_lib.workflow.retrain import Retrain
from pipeline_lib.workflow.run_state import RunState
from tests.helpers import ROOT, failures, onset_study, rows


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    write_simulation(folder := tmp_path_factory.mktemp("gate"), patients=12_000, notes=0, seed=2)
    return folder


@pytest.fixture
def study(data):
    split = {"folds": 1, "validation": 0.2, "test": 0.4}
    lenient = {"tolerance": 0.5, "calibrated": False}
    settings = onset_study(data, split=split, promotion=lenient, bootstrap=20)
    del settings["populations"]["p2"]
    return settings


def run(project, settings, *options):
    return project.json("run", project.study(settings), *options)


def test_a_few_cases_make_no_champion(project, study):
    result = run(project, study | {"split": {"test": 0.1, "folds": 1}, "promotion": None})
    assert "test has fewer than 20 cases to judge on" in failures(result)
    assert project.aliases("onset") == {"challenger": 1}


@pytest.mark.parametrize(
    ("distort", "passed"),
    [(lambda r: r, [True, True]), (lambda r: r / 2, [True, False]), (np.sqrt, [False, False])],
)
def test_clear_miscalibration_is_refused(distort, passed):
    rng, ids = np.random.default_rng(0), pa.array(range(5000))
    risks = rng.beta(1, 12, 5000)
    labels = (rng.random(5000) < risks).astype(int)
    tested = EvaluationSet(Examples(risks, labels, ids, ids, np.ones(5000)), None, {})
    assessment = Assessment(tested, {gate.CHALLENGER: risk_scores(labels, distort(risks))}, 100, 0)
    assert [check.passed for check in gate.calibration(assessment, "test")] == passed


def test_a_model_that_was_calibrated_on_too_few_cases_is_refused(project, study):
    [reason] = failures(run(project, study | {"promotion": None}))
    assert reason.startswith("calibration_slope on test lies in 1.")


def test_the_development_files_are_no_external_validation(project, study):
    study["populations"]["again"] = study["populations"]["p1"] | {"role": "external"}
    study["promotion"]["floors"] = {"external/auroc": 0.6}
    result = run(project, study)
    assert result["sets"]["again"]["rows"] == 0
    assert failures(result) == ["auroc on again is not estimable, and must be at least 0.6"]
    report = project.mlflow.download_artifacts(result["run_id"], "report.html", str(project.folder))
    assert "not been evaluated on any external" in project.folder.joinpath(report).read_text(
        "utf-8"
    )


def test_the_champion_is_never_judged_on_its_own_training_patients(project, study, monkeypatch):
    run(project, study)
    trained_on = {
        p
        for p, split in rows(project.build(study)["p1"]["cohort"], "patient_id", "split")
        if split != "test"
    }
    compared, no_worse = [], gate.no_worse

    def watched(assessment, *arguments):
        compared.extend(assessment.on.rows["patient_id"].to_pylist())
        return no_worse(assessment, *arguments)

    monkeypatch.setattr(gate, "no_worse", watched)
    run(project, study | {"split": study["split"] | {"seed": 1, "test": 0.6}})
    assert len(compared) > 1000
    assert not trained_on & set(compared)

    strict = study | {"promotion": {"min_cases": 25}, "split": study["split"] | {"seed": 2}}
    assert "too few cases are new to both" in failures(run(project, strict))[-1]


def test_no_training_label_comes_from_the_test_period(project, study):
    study["design"] = {"dates": ["2015-01-01", "2016-07-01", "2017-04-01"]}
    study["split"]["test_from"] = "2017-01-01"
    cohort = pd.read_parquet(project.build(study)["p1"]["cohort"])
    dates = cohort.groupby(cohort.split == "test").index_date.unique()
    assert [list(map(str, days)) for days in dates] == [["2015-01-01"], ["2017-04-01"]]


def test_an_edited_outcome_is_another_question(project, study):
    run(project, study)
    score = ["--population", "p1", "--out", project.folder / "scores.csv"]
    diabetes = study | {"outcome": {"codes": "type_2_diabetes"}}
    assert "predicts another outcome" in project.refusal("score", project.study(diabetes), *score)
    longer = study | {"windows": {"prediction_months": 24}}
    assert "predicts another window" in project.refusal("score", project.study(longer), *score)
    revised = study | {"outcome": {"codes": {"ICD10CM": "I50*", "ICD9CM": "428*"}}}
    assert project.json("score", project.study(revised), *score)["model_version"] == 1

    result = run(project, diabetes)
    assert result["promotion"]["checks"][-1]["reason"].endswith("and so is no rival")
    assert project.json("score", project.study(diabetes), *score)["model_version"] == 2


def test_a_reverted_study_is_judged_again_unless_put_aside_by_hand(project, study):
    assert [run(project, study | {"seed": seed})["alias"] for seed in (0, 1, 0)] == ["champion"] * 3
    assert (project.aliases("onset"), len(project.versions("onset"))) == ({"champion": 1}, 2)
    project.json("promote", project.folder / "study.yaml", "--model", 2)
    assert "replaced by hand" in failures(run(project, study))[0]
    assert project.aliases("onset") == {"champion": 2}

    study["populations"]["p1"]["recalibration"] = {"intercept": 1}
    score = ["--population", "p1", "--out", project.folder / "scores.csv"]
    assert "names no `version`" in project.refusal("score", project.study(study), *score)


def test_a_version_refused_for_its_date_is_judged_again_on_a_later_one(project, study):
    run(project, study, "--as-of", "2020-06-01")
    later = study | {"seed": 1}
    assert "as of 2020-01-01" in failures(run(project, later, "--as-of", "2020-01-01"))[0]
    result = run(project, later, "--as-of", "2020-07-01")
    assert (result["version"], result["alias"]) == (2, "champion")


def test_clearing_an_old_promote_changes_and_announces_nothing(project, study):
    state = RunState(Workspace(project.workspace), "january")
    state.start(study_from_dict(study), None)
    with open_engine("embedded", state.workspace) as engine:
        state.build(["p1"], engine)
    retrain = Retrain(state)
    retrain.prepare(), retrain.train("logistic"), retrain.evaluate(), retrain.register()
    with engine:
        retrain.gate(engine)

    def take(*step):
        subprocess.run([*step, "--workspace", project.workspace, "--run", "january"], check=True)
        return state.load(f"outcome-{step[2]}")[0]

    promote = [sys.executable, ROOT / "jobs/train.py", "promote"]
    assert take(*promote) == "done"
    run(project, study | {"seed": 1})
    assert take(sys.executable, ROOT / "jobs/data.py", "gate", "--engine=embedded") == "done"
    assert take(*promote) == "skipped"
    assert project.aliases("onset") == {"champion": 2}


def test_a_refusal_can_fail_its_task(project, study):
    result = run(project, study | {"promotion": {"floors": {"test/auroc": 0.99}}})
    state = RunState(Workspace(project.workspace), "january")
    state.start(study_from_dict(study), None)
    state.save("result", result)
    with pytest.raises(SystemExit, match="2"):
        training_task(
            ["promote", f"--workspace={project.workspace}", "--run=january", "--alert=yes"]
        )
    status, message, address = state.load("outcome-promote")
    assert (
        status == "refused" and "must be at least 0.99" in message and result["run_id"] in address
    )
