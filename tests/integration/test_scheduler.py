"""A real Airflow scheduler on Postgres, with the Spark cluster, MLflow's server and S3."""

import io
import json
import os
import re
import secrets
import subprocess
from contextlib import ExitStack

import numpy as np
import pandas as pd
import pytest
import yaml
from mlflow import MlflowClient

from tests.helpers import ROOT, SECTIONS, Project
from tests.integration.airflow_api import Airflow
from tests.integration.hadoop import Spark
from tests.integration.services import BIN, BUCKET, HOST, Service, free_port, wait_for

RECORDS = "hospital/clinic.csv"
STUDY = {
    "name": "triage",
    "kind": "notes",
    "populations": {
        "clinic": {
            "role": "development",
            "records": f"s3://{BUCKET}/{RECORDS}",
            "sections": SECTIONS,
        },
        "today": {
            "role": "scoring",
            "records": f"s3://{BUCKET}/lake/notes/other.csv",
            "sections": SECTIONS,
        },
    },
    "dictionary": {"mine": False},
    "split": {"folds": 1},
    "models": {"ngram": {}, "strict": {"model": "ngram", "penalty": 4}},
    "scoring": {"folder": f"s3://{BUCKET}/scores"},
}


@pytest.fixture(scope="module")
def airflow(tmp_path_factory, databases, s3, mlflow_server, cluster):
    project, port = Project(tmp_path_factory.mktemp("airflow")), free_port()
    project.study(STUDY, "studies/triage.yaml")
    deployment = {
        "studies": "studies",
        "workspace": f"s3://{BUCKET}/scheduled",
        "spark_conf": {"spark.ui.enabled": "false", "spark.sql.shuffle.partitions": "2"},
        "training_pool": "gpu",
        "retries": 0,
        "mlflow_ui": mlflow_server.uri,
    }
    environment = s3.environment | {
        "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}",
        **Spark().environment,
        "MLFLOW_TRACKING_URI": mlflow_server.uri,
        "COHORTLINE_DEPLOYMENT": str(project.write("deployment.yaml", yaml.safe_dump(deployment))),
        "AIRFLOW_HOME": str(project.folder),
        "AIRFLOW_CONN_SPARK_DEFAULT": json.dumps({"conn_type": "spark", "host": cluster[0]}),
        "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": databases["airflow"],
        "AIRFLOW__CORE__DAGS_FOLDER": str(ROOT / "dags"),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        "AIRFLOW__CORE__PARALLELISM": "2",
        "AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION": "false",
        "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_ALL_ADMINS": "true",
        "AIRFLOW__CORE__EXECUTION_API_SERVER_URL": f"http://{HOST}:{port}/execution/",
        "AIRFLOW__API__BASE_URL": f"http://{HOST}:{port}",
        "AIRFLOW__API_AUTH__JWT_SECRET": secrets.token_hex(32),
    }
    for command in (["db", "migrate"], ["pools", "set", "gpu", "1", "training"]):
        subprocess.run(
            [BIN / "airflow", *command],
            env=os.environ | environment,
            check=True,
            capture_output=True,
        )
    with ExitStack() as stack:
        for command in (
            ["api-server", "--host", HOST, "--port", port, "--workers", 1],
            ["dag-processor"],
            ["scheduler", "--skip-serve-logs"],
        ):
            stack.enter_context(
                Service(project.folder, command[0], [BIN / "airflow", *command], environment)
            )
        running = Airflow(f"http://{HOST}:{port}")
        wait_for(lambda: running.call("dags/score_triage"), "the DAGs")
        yield running


def test_retrain_promote_score_refuse_and_keep_scoring(
    airflow, s3, mlflow_server, simulated, browser
):
    client = MlflowClient(mlflow_server.uri, mlflow_server.uri)
    notes = pd.read_csv(simulated / "notes/clinic.csv")

    def retrain_on(records, count):
        s3.client.put_object(Bucket=BUCKET, Key=RECORDS, Body=records.to_csv().encode())
        airflow.trigger("retrain_triage")
        return airflow.finished("retrain_triage", count)

    def scores():
        return {key: pd.read_parquet(io.BytesIO(s3.read(key))) for key in s3.keys("scores/triage/")}

    run, tasks = retrain_on(notes, 1)
    assert (tasks["promote"]["state"], tasks["strict"]["pool"]) == ("success", "gpu")
    assert client.get_registered_model("triage").aliases == {"champion": "1"}
    assert airflow.finished("score_triage", 1)[0]["run_type"] == "asset_triggered"
    [first] = scores().values()
    assert (len(first), set(first.model_version)) == (350, {1})

    _, tasks = retrain_on(notes.assign(label=np.random.default_rng(0).permutation(notes.label)), 2)
    assert (tasks["register"]["state"], tasks["promote"]["state"]) == ("success", "skipped")
    assert client.get_registered_model("triage").aliases == {"champion": "1", "challenger": "2"}

    airflow.trigger("score_triage", as_of="2019-06-30")
    airflow.finished("score_triage", 2)
    later = scores()["scores/triage/today/2019-06-30-v1.parquet"]
    pd.testing.assert_frame_equal(*(table.set_index("id").sort_index() for table in (first, later)))

    page = browser.new_page()
    page.goto(f"{airflow.url}/dags/retrain_triage/runs/{run['dag_run_id']}/tasks/evaluate/details")
    address = page.get_by_role("link", name="MLflow").get_attribute("href", timeout=90_000)
    assert client.get_run(re.search(r"runs/(\w+)", address)[1]).data.tags["promotion"] == "promoted"
