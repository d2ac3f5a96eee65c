"""The retrain DAGs, on real Airflow and Apache Spark."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.helpers import ROOT, Project, notes_study, onset_study, require_java, rows


@pytest.fixture(scope="module")
def airflow(tmp_path_factory, simulated):
    project = Project(tmp_path_factory.mktemp("airflow") / "it's $HOME")
    onset = onset_study(simulated)
    notes = notes_study(
        simulated,
        models=[{"cnn": {"epochs": 1, "maps": 8}}, "ngram", "ensemble"],
        split={"folds": 1},
    )
    del notes["populations"]["other"]
    del onset["populations"]["p2"]
    project.study(onset | {"schedule": {"retrain": "@monthly"}}, "studies/onset.yaml")
    project.study(notes, "studies/notes.yaml")
    project.study(notes | {"name": "cron", "schedule": {"retrain": "often"}}, "studies/cron.yaml")
    project.write("studies/typo.yaml", "kind: onset\nnmae: x")
    project.environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "AIRFLOW_HOME": str(tmp_path_factory.mktemp("airflow_home")),
        "AIRFLOW__CORE__DAGS_FOLDER": str(ROOT / "dags"),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        "AIRFLOW_CONN_SPARK_DEFAULT": json.dumps({"conn_type": "spark", "host": "local[2]"}),
        "COHORTLINE_STUDIES": str(project.folder / "studies"),
        "COHORTLINE_WORKSPACE": str(project.workspace),
    }
    call(project, "airflow", "db", "migrate")
    return project


def call(project, *command):
    done = subprocess.run(
        command, env=project.environment, capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0, done.stdout[-6000:] + done.stderr[-3000:]
    return done.stdout


def test_parsing_is_light_and_survives_a_broken_study(airflow):
    code = (
        "import json, runpy, sys, airflow.sdk\n"
        f"found = runpy.run_path({str(ROOT / 'dags/cohortline_dags.py')!r}).values()\n"
        "dags = {d.dag_id: {t.task_id: t.task_type for t in d.tasks} for d in found"
        " if isinstance(d, airflow.sdk.DAG)}\n"
        "print(json.dumps([dags, sorted({'torch', 'mlflow', 'pyspark'} & set(sys.modules))]))"
    )
    dags, heavy = json.loads(call(airflow, sys.executable, "-c", code).splitlines()[-1])
    verbs = {f"{verb}_{study}" for verb in ("retrain", "score") for study in ("onset", "notes")}
    assert set(dags) == verbs | {"broken_typo_yaml", "broken_cron_yaml"}
    assert dags["retrain_notes"]["build_clinic"] == "SparkSubmitStep"
    assert heavy == []


def test_a_study_that_airflow_refuses_hides_no_other(airflow):
    code = (
        "import runpy, airflow.sdk as sdk\n"
        "new = sdk.Asset\n"
        "sdk.Asset = lambda name: new('' if name == 'notes_champion' else name)\n"
        f"found = runpy.run_path({str(ROOT / 'dags/cohortline_dags.py')!r})['dags']\n"
        "print(*(dag.dag_id for dag in found))"
    )
    dags = set(call(airflow, sys.executable, "-c", code).splitlines()[-1].split())
    assert {"retrain_onset", "score_onset", "broken_notes_yaml"} <= dags
    assert "retrain_notes" not in dags


@pytest.mark.parametrize(("study", "logical_date"), [("onset", ["2018-12-01"]), ("notes", [])])
def test_a_retrain_ends_in_a_registered_model(airflow, study, logical_date):
    require_java()
    call(airflow, "airflow", "dags", "test", f"retrain_{study}", *logical_date)
    assert airflow.aliases(study) == {"champion": 1}
    runs = airflow.runs(study)
    assert {run.info.status for run in runs} == {"FINISHED"}
    [as_of] = [run.data.params["as_of"] for run in runs if run.info.run_name == study]
    assert as_of == logical_date[0] if logical_date else as_of > "2025"


def test_the_embedded_engine_scores_and_skips_a_retrain_with_nothing_new(airflow, monkeypatch):
    deployment = airflow.write("embedded.yaml", "{studies: x, workspace: x, engine: embedded}")
    monkeypatch.setitem(airflow.environment, "COHORTLINE_DEPLOYMENT", str(deployment))
    monkeypatch.setitem(
        airflow.environment, "COHORTLINE_WORKSPACE", str(airflow.folder / "embedded")
    )
    monkeypatch.setattr(airflow, "workspace", airflow.folder / "embedded")
    airflow.json("run", airflow.folder / "studies/onset.yaml")
    runs = len(airflow.runs("onset"))
    call(airflow, "airflow", "dags", "test", "retrain_onset", "2025-01-01")
    assert len(airflow.runs("onset")) == runs
    call(airflow, "airflow", "dags", "test", "score_onset", "2025-01-01")
    assert len(rows(airflow.workspace / "scores/onset/p1/2019-01-01-v1.parquet")) > 4000


def test_a_wrong_folder_of_studies_is_an_import_error(airflow):
    environment = airflow.environment | {"COHORTLINE_STUDIES": str(airflow.folder / "stduies")}
    command = [sys.executable, ROOT / "dags/cohortline_problems.py"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert "stduies, is no local folder" in done.stderr


def test_the_deployments_device_reaches_training_and_evaluation(airflow, monkeypatch):
    deployment = airflow.write("gpu.yaml", "{studies: x, workspace: x, device: cuda}")
    monkeypatch.setitem(airflow.environment, "COHORTLINE_DEPLOYMENT", str(deployment))
    code = (
        "import runpy\n"
        f"dag = runpy.run_path({str(ROOT / 'dags/cohortline_dags.py')!r})['retrain_onset']\n"
        "train, evaluate = dag.get_task('train'), dag.get_task('evaluate')\n"
        "print(train.expand_input.value[0]['env']['JOB_DEVICE'], evaluate.env['JOB_DEVICE'])"
    )
    assert call(airflow, sys.executable, "-c", code).splitlines()[-1] == "cuda cuda"


def test_a_driver_is_told_of_mlflow_unless_its_address_holds_a_password(airflow):
    code = (
        "import os, runpy\n"
        f"found = runpy.run_path({str(ROOT / 'dags/cohortline_dags.py')!r})\n"
        "for uri in ('http://127.0.0.1:1', 'http://a:b@127.0.0.1:1', 'postgresql://127.0.0.1/m'):\n"
        "    os.environ['MLFLOW_TRACKING_URI'] = uri\n"
        "    print(found['DEPLOYMENT'].remote_environment().get('MLFLOW_TRACKING_URI'))"
    )
    told = call(airflow, sys.executable, "-c", code).splitlines()[-3:]
    assert told == ["http://127.0.0.1:1", "None", "None"]


def test_a_step_refuses_when_the_spark_job_left_no_output(airflow):
    job = [
        sys.executable,
        ROOT / "jobs/train.py",
        "--workspace",
        airflow.workspace,
        "--run",
        "x",
    ]
    call(airflow, *job, "start", "--study", airflow.folder / "studies/onset.yaml")
    done = subprocess.run([*job, "prepare"], capture_output=True, text=True)
    assert done.returncode == 2
    assert "an earlier step left no output" in done.stderr
