"""Sources, the workspace, artifacts and scores on a real S3 server, and services that go away."""

import io
import json
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest
from mlflow import MlflowClient

from pipeline_lib.runtime import lease
from pipeline_lib.runtime.engines import open_engine
from pipeline_lib.runtime.engines.spark import s3a_settings
from pipeline_lib.runtime.workspace import Workspace
from tests.helpers import (
    ROOT,
    Project,
    case,
    members_and_cases,
    notes_study,
    onset_study,
    tiny_notes_study,
)
from tests.integration.services import BUCKET, Lake, wait_for


@pytest.fixture
def remote(tmp_path, s3, monkeypatch):
    for name, value in s3.environment.items():
        monkeypatch.setenv(name, value)
    project = Project(tmp_path)
    project.workspace = f"s3://{BUCKET}/{tmp_path.name}"
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/mlflow.db")
    return project


@pytest.mark.parametrize(("study", "population"), [(onset_study, "p2"), (notes_study, "other")])
def test_everything_on_s3_gives_what_a_disk_gives(remote, s3, simulated, study, population):
    def run_and_score(project, data, out, name):
        file = project.study(study(data, name=name, split={"folds": 1}))
        metrics = project.json("run", file)["metrics"]
        project.json("score", file, "--population", population, "--out", out)
        return metrics

    local = Project(remote.folder / "local")
    expected = run_and_score(local, simulated, local.folder / "s.csv", "on_disk")
    assert run_and_score(remote, Lake(), f"s3://{BUCKET}/out/{population}.csv", "on_s3") == expected
    scores = [io.BytesIO(s3.read(f"out/{population}.csv")), local.folder / "s.csv"]
    pd.testing.assert_frame_equal(*(pd.read_csv(s, index_col=0).sort_index() for s in scores))

    assert any("/fits/" in folder for folder in remote.json("clean"))
    left = s3.keys(f"{remote.folder.name}/")
    assert any(key.endswith("MLmodel") for key in left)
    assert not any("/fits/" in key or "/scratch/" in key for key in left)


def test_more_than_a_thousand_files(remote, s3):
    def put(number):
        body = f"id,label,text\n{number},甲,咳嗽{number}天\n".encode()
        s3.client.put_object(Bucket=BUCKET, Key=f"many/{number}.csv", Body=body)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(put, range(1010)))
    for records in ("many", "many/*.csv"):
        study = remote.study(tiny_notes_study(records=f"s3://{BUCKET}/{records}"))
        assert remote.json("check", study)["tiny"]["p"]["sources"]["records"]["read"] == 1010


@pytest.mark.parametrize("name", ["zipped_csv", "delta_table_stale_files", "fhir_newer_version"])
def test_archives_delta_tables_and_fhir_on_s3(remote, s3, name):
    local = Project(remote.folder / "local")
    study = case(local, name)
    expected = members_and_cases(local.build(study)["site"])
    for file in filter(Path.is_file, (ROOT / "tests/cases" / name).rglob("*")):
        key = f"cases/{file.relative_to(ROOT / 'tests/cases')}"
        s3.client.put_object(Bucket=BUCKET, Key=key, Body=file.read_bytes())
    files = study["populations"]["site"].get("events", study["populations"]["site"])
    files["path"] = f"s3://{BUCKET}/cases/{name}/{files['path']}"
    assert members_and_cases(local.build(study)["site"]) == expected


@pytest.fixture
def lock(remote, monkeypatch):
    monkeypatch.setattr(lease, "LAPSE_SECONDS", 1.5)
    monkeypatch.setattr(lease, "POLL_SECONDS", 0.02)
    return Workspace(remote.workspace).root / "locks/registry"


def test_a_lease_is_renewed_and_keeps_a_second_holder_out(remote, lock):
    workspace, order = Workspace(remote.workspace), []

    def second():
        with workspace.locks.exclusive("registry"):
            order.append("second")

    with workspace.locks.exclusive("registry"):
        waiting = threading.Thread(target=second)
        waiting.start()
        time.sleep(2.5 * lease.LAPSE_SECONDS)
        order.append("first")
    waiting.join()
    assert order == ["first", "second"] and not lock.is_file()


def test_a_dead_holders_lease_goes_to_one_waiter_at_a_time(lock):
    lock.write_bytes(b"")
    holders = []

    def hold(number):
        with lease.Lease(lock):
            holders.append(number)
            time.sleep(0.1)
            holders.append(number)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(hold, range(6)))
    assert holders[::2] == holders[1::2] and len(holders) == 12


def test_a_holder_whose_lease_was_taken_says_so_and_leaves_it(lock):
    with pytest.raises(OSError, match="was taken over"), lease.Lease(lock):
        lock.write_bytes(b"another's")
    assert lock.read_bytes() == b"another's"


def test_apache_spark_is_given_s3a_addresses(remote, s3):
    workspace = Workspace(remote.workspace)
    assert (
        open_engine("spark", workspace).uri(workspace.root / "t")
        == f"s3a://{BUCKET}/{remote.folder.name}/t"
    )
    assert (
        s3a_settings(workspace.root)["spark.hadoop.fs.s3a.endpoint"]
        == s3.environment["AWS_ENDPOINT_URL"]
    )


@pytest.mark.parametrize("victim", ["MLflow", "S3"])
def test_a_service_goes_away_in_mid_run(remote, s3, mlflow_server, monkeypatch, victim):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", mlflow_server.uri)
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "1")
    client, name = MlflowClient(mlflow_server.uri, mlflow_server.uri), f"without_{victim}"
    settings = onset_study(Lake(), name=name, split={"folds": 1})
    del settings["populations"]["p2"]
    subprocess.run(remote.command("run", remote.study(settings)), check=True)

    command = remote.command(
        "run", remote.study(settings | {"models": {"savehr": {"patience": 12}}}), "--json"
    )
    service = {"MLflow": mlflow_server, "S3": s3}[victim]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        wait_for(
            lambda: any("checkpoint" in key for key in s3.keys(remote.folder.name)), "training"
        )
        service.kill()
        complaint = process.communicate()[1]
    service.start()
    assert process.returncode == 1
    assert f"error: {victim} failed" in complaint
    assert "Traceback" not in complaint
    assert client.get_registered_model(name).aliases == {"champion": "1"}

    assert json.loads(subprocess.check_output(command))["version"] == 2
    runs = client.search_runs([client.get_experiment_by_name(name).experiment_id])
    assert "RUNNING" not in {run.info.status for run in runs}
