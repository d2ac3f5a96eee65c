"""The DAGs with no shared disk: the workspace on S3, with YARN, Spark Connect or AWS's launchers.

`make oldest` names a folder in $OLDEST with the oldest Python, Spark and Airflow that we support.
"""

import json
import os
import re
import subprocess
import sysconfig
import venv
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pytest
import yaml
from mlflow import MlflowClient

from pipeline_lib.commands.archive import requirements
from pipeline_lib.runtime.storage import as_path, read_parquet
from tests.helpers import ROOT, Project, notes_study, onset_study
from tests.integration import aws, hadoop, services
from tests.integration.services import BIN, BUCKET, Lake
from tests.moto_server import REGION, Moto

OLDEST = os.environ.get("OLDEST") and Path(os.environ["OLDEST"]).absolute()
SMALL = {"spark.ui.enabled": "false", "spark.sql.shuffle.partitions": "2"}
AS_OF = "2019-01-01"


@dataclass
class Platform:
    programs: Path  # of Airflow's worker
    python: Path  # of the cluster, without Cohortline
    spark: hadoop.Spark
    archive_options: list


def oldest_platform():
    [home] = OLDEST.glob("spark/lib/python3.11/site-packages/pyspark")
    spark = hadoop.Spark(home, OLDEST / "spark/lib/jvm")
    python = OLDEST / "spark/bin/python"
    return Platform(OLDEST / "airflow/bin", python, spark, ["--python", python, "--without=torch"])


def our_platform(folder):
    """Its Python sees our libraries, so that the archive is small and quick."""
    venv.create(folder, symlinks=True)
    [packages] = folder.glob("lib/*/site-packages")
    (packages / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    names = [one.partition("==")[0] for one in requirements(["rjieba"], pinned=True)]
    return Platform(BIN, folder / "bin/python", hadoop.Spark(), [f"--without={n}" for n in names])


@pytest.fixture(scope="module")
def platform(tmp_path_factory):
    return oldest_platform() if OLDEST else our_platform(tmp_path_factory.mktemp("python"))


@pytest.fixture(scope="module")
def archive(platform, s3):
    address = f"s3://{BUCKET}/cohortline.tar.gz"
    pack = [BIN / "cohortline", "archive", "--out", address, *platform.archive_options]
    subprocess.run(pack, env=os.environ | s3.environment, check=True)
    return address


@pytest.fixture
def on_yarn(tmp_path_factory, platform, s3, archive):
    """The environment and the deployment."""
    with hadoop.yarn(tmp_path_factory.mktemp("yarn"), platform.spark, s3) as (environment, conf):
        connection = {"conn_type": "spark", "host": "yarn", "extra": {"deploy-mode": "cluster"}}
        environment["AIRFLOW_CONN_SPARK_DEFAULT"] = json.dumps(connection)
        conf["spark.pyspark.python"] = str(platform.python)
        yield environment, {"archive": archive, "spark_conf": conf | SMALL}


@pytest.fixture
def on_connect(tmp_path_factory, s3):
    with hadoop.connect_server(tmp_path_factory.mktemp("connect"), s3) as url:
        yield {}, {"engine": url}


@pytest.fixture
def local(project, s3, mlflow_server, monkeypatch):
    """The embedded engine on a disk, with the registry that the DAGs have."""
    for name, value in (s3.environment | {"MLFLOW_TRACKING_URI": mlflow_server.uri}).items():
        monkeypatch.setenv(name, value)
    return project


def run_dags(folder, programs, environment, deployment, study):
    """Returns a function that runs a further command of Airflow's, and gives its status and log."""
    worker = Project(folder)
    worker.study(study, "studies/study.yaml")
    file = worker.write("deployment.yaml", yaml.safe_dump(deployment | {"studies": "studies"}))
    environment = os.environ | environment
    environment |= {
        "PATH": f"{programs}{os.pathsep}{os.environ['PATH']}",
        "TMPDIR": str(folder),
        "COHORTLINE_DEPLOYMENT": str(file),
        "AIRFLOW_HOME": str(folder),
        "AIRFLOW__CORE__DAGS_FOLDER": str(ROOT / "dags"),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
    }

    def airflow(*command):
        with (log := folder / "airflow.log").open("w") as output:
            options = {"env": environment, "cwd": folder, "stdout": output, "stderr": output}
            return subprocess.run(["airflow", *command], **options).returncode, log

    tests = [["dags", "test", f"{verb}_{study['name']}", AS_OF] for verb in ("retrain", "score")]
    for command in [["db", "migrate"], *tests]:
        status, log = airflow(*command)
        assert status == 0, log
    return airflow


def frame_of(path):
    frame = read_parquet(as_path(path)).to_pandas()
    return frame.sort_values(frame.columns[0], ignore_index=True)


CASES = [("on_yarn", onset_study), ("on_yarn" if OLDEST else "on_connect", notes_study)]


@pytest.mark.parametrize(("engine", "settings"), CASES)
def test_a_retrain_is_judged_and_scores_as_on_one_machine(
    request, local, platform, mlflow_server, engine, settings
):
    name = f"{settings.__name__}_{engine}"
    study = settings(Lake(), name=name, split={"folds": 1, "test": 0.5})
    population = next(iter(study["populations"]))
    study["populations"] = {population: study["populations"][population]}
    study["promotion"] = {"min_cases": 5, "calibrated": False}
    assert local.json("run", local.study(study), "--as-of", AS_OF)["alias"] == "champion"

    # With another split, the gate has the engine find who is new to both models.
    study["split"]["seed"] = 1
    environment, deployment = request.getfixturevalue(engine)
    workspace = f"s3://{BUCKET}/{name}"
    deployment = deployment | {"workspace": workspace, "retries": 0}
    run_dags(local.folder / "worker", platform.programs, environment, deployment, study)

    client = MlflowClient(mlflow_server.uri, mlflow_server.uri)
    run = client.get_run(client.get_model_version(name, "2").tags["cohortline.study_run"])
    assert "against the champion's" in run.data.tags["promotion_reasons"]
    [scores] = (as_path(workspace) / f"scores/{name}/{population}").iterdir()
    expected = local.folder / "expected.parquet"
    options = ["--population", population, "--as-of", AS_OF, "--out", expected]
    assert local.json("score", local.study(study), *options)["scored"] > 1000
    pd.testing.assert_frame_equal(frame_of(scores), frame_of(expected), atol=1e-6)


@pytest.fixture
def on_aws(tmp_path_factory, platform, s3, archive):
    """The stand-in, the environment and the deployment."""
    folder, spark = tmp_path_factory.mktemp("aws"), platform.spark
    with (
        Moto(folder) as moto,
        services.spark_cluster(folder, s3.environment | spark.environment) as (master, _),
    ):
        role = s3.environment | {"AWS_ENDPOINT_URL_GLUE": moto.url}
        region = role["AWS_DEFAULT_REGION"]
        stand_in = aws.StandIn(folder, moto, s3, master, spark, role)
        moto.client("glue", region).create_database(DatabaseInput={"Name": "risks"})
        application = moto.client("emr-serverless").create_application(
            name="cohortline", releaseLabel="emr-7.1.0", type="SPARK"
        )
        deployment = {
            "archive": archive,
            "spark_conf": SMALL | {"spark.executor.memory": "1g", "spark.cores.max": "1"},
            "emr_serverless": {
                "application": application["applicationId"],
                "role": aws.ROLE,
                "python": str(platform.python),
                "logs": f"s3://{BUCKET}/logs",
            },
            "sagemaker": {"image": "cohortline", "role": aws.ROLE},
            "glue": {"database": "risks"},
            "device": "cpu",
            "poll_seconds": 1,
        }
        with aws.serving(stand_in) as url:
            endpoints = {"EMR_SERVERLESS": url, "SAGEMAKER": url, "CLOUDWATCH_LOGS": moto.url}
            environment = {f"AWS_ENDPOINT_URL_{name}": one for name, one in endpoints.items()}
            environment["AIRFLOW_CONN_AWS_DEFAULT"] = f"aws://?region_name={REGION}"
            yield stand_in, role | environment, deployment


def test_emr_builds_and_scores_and_sagemaker_resumes_after_an_interruption(
    local, platform, s3, mlflow_server, on_aws
):
    stand_in, environment, deployment = on_aws
    stand_in.interrupts = lambda _: any("checkpoint" in key for key in s3.keys("on_aws/fits"))
    models = {"logistic": {}} if OLDEST else {}  # that archive has no torch, to score a network
    study = onset_study(Lake(), name="on_aws", split={"folds": 1, "test": 0.5}, max_members=3000)
    study["models"] = models or {"savehr": {"epochs": 6}}
    study["promotion"] = {"min_cases": 5, "calibrated": False, "match_age_sex": False}
    del study["populations"]["p2"]
    deployment = deployment | {"workspace": f"s3://{BUCKET}/on_aws", "retries": 0}
    airflow = run_dags(local.folder / "worker", platform.programs, environment, deployment, study)

    jobs = list(stand_in.jobs.values())
    assert [job.starts for job in jobs] == [0, 1 if OLDEST else 2, 1, 0, 0, 0]
    assert OLDEST or "resuming from its checkpoint" in (jobs[1].folder / "2/job.log").read_text()
    client = MlflowClient(mlflow_server.uri, mlflow_server.uri)
    runs = client.search_runs([client.get_experiment_by_name("on_aws").experiment_id])
    unfinished = [run.info.status for run in runs if run.info.status != "FINISHED"]
    assert unfinished == ([] if OLDEST else ["KILLED"])

    glue = stand_in.moto.client("glue", environment["AWS_DEFAULT_REGION"])
    tables = {t["Name"]: t for t in glue.get_tables(DatabaseName="risks")["TableList"]}
    assert {"on_aws_p1_events", "on_aws_p1_cohort", "on_aws_p1_counts"} < tables.keys()
    scores = frame_of(tables["on_aws_p1_scores"]["StorageDescriptor"]["Location"])
    expected = local.folder / "expected.parquet"
    options = ["--population", "p1", "--as-of", AS_OF, "--out", expected]
    assert local.json("score", local.study(study), *options)["scored"] > 1000
    pd.testing.assert_frame_equal(scores, frame_of(expected), atol=1e-5)

    _, log = airflow("tasks", "test", "retrain_on_aws", "evaluate", "2018-01-01")
    assert re.search("AirflowFailException: .*an earlier step left no output", log.read_text())


def test_a_missing_connector_is_named_with_its_version(local):
    local.workspace = f"s3://{BUCKET}/no_connector"
    command = local.command("build", local.study(notes_study(Lake())), "--engine", "spark")
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 2
    assert "org.apache.hadoop:hadoop-aws:3.5.0" in done.stderr
