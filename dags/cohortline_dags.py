"""Two Airflow DAGs for each study file: `retrain_<study>` and `score_<study>`."""

import os
import re
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from airflow.providers.apache.spark.operators.spark_submit import SparkSubmitOperator
from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import (
    DAG,
    Asset,
    AssetOrTimeSchedule,
    BaseOperator,
    BaseOperatorLink,
    CronTriggerTimetable,
    Param,
    chain,
    task,
)
from airflow.sdk.execution_time.xcom import XCom
from croniter import croniter

from pipeline_lib.errors import InputError
from pipeline_lib.kinds.studies import Study, load_study
from pipeline_lib.study.deployment import load_deployment
from pipeline_lib.study.models import ENSEMBLE

ROOT = Path(__file__).resolve().parent.parent
DEPLOYMENT = load_deployment(ROOT / "conf/deployments/local.yaml")
COMMON = {"workspace": DEPLOYMENT.workspace, "run": "{{ dag.dag_id }}-{{ run_id }}"}
ON_GPU: dict[str, Any] = {"queue": DEPLOYMENT.training_queue, "pool": DEPLOYMENT.training_pool}
DEVICE: dict[str, str] = {"device": DEPLOYMENT.device} if DEPLOYMENT.device else {}
# A run that a person or an asset has triggered may have no logical date.
AS_OF = "{{ params.as_of or ((dag_run.logical_date or dag_run.run_after) | ds) }}"


class MlflowLink(BaseOperatorLink):
    name = "MLflow"

    def get_link(self, operator: Any, *, ti_key: Any) -> str:
        address = str(XCom.get_value(ti_key=ti_key, key="return_value"))
        return f"{DEPLOYMENT.mlflow_ui}/{address if address.startswith('#') else ''}"


class Step(BashOperator):
    operator_extra_links = (MlflowLink(),)


def shell(script: str, name: str, **options: str) -> dict[str, Any]:
    """Values reach the shell as variables, so that no name or path is read as shell syntax."""
    options |= COMMON
    flags = " ".join(f'--{key.replace("_", "-")}="$JOB_{key.upper()}"' for key in options)
    variables = {f"JOB_{key.upper()}": value for key, value in options.items()}
    return {
        "bash_command": f'exec "$JOB_PYTHON" "$JOB_FOLDER/{script}" {name} {flags}',
        "env": variables | {"JOB_PYTHON": sys.executable, "JOB_FOLDER": str(ROOT / "jobs")},
        "append_env": True,
    }


def step(name: str, **operator: Any) -> Step:
    return Step(task_id=name, **shell("train.py", name), **operator)


def start(path: Path) -> Step:
    return Step(task_id="start", **shell("train.py", "start", study=str(path), as_of=AS_OF))


def driver_environment() -> dict[str, str]:
    """In cluster deploy mode, a driver inherits nothing from the worker that submits it."""
    # An archive is for the cluster's own Python. Without one, every node has ours.
    python = os.environ.get("PYSPARK_PYTHON", "" if DEPLOYMENT.archive else sys.executable)
    server = os.environ.get("MLFLOW_TRACKING_URI", "")
    # These end up in logs and on Spark's pages, so an address that may hold a password stays here.
    is_plain = re.fullmatch("https?://[^@?]+", server)
    variables = {"PYSPARK_PYTHON": python, "MLFLOW_TRACKING_URI": server if is_plain else ""}
    return {name: value for name, value in variables.items() if value}


def data_step(name: str, population: str | None = None, **operator: Any) -> BaseOperator:
    task_id = f"{name}_{population}" if population else name
    options = {"population": population} if population else {}
    if not DEPLOYMENT.submits_jobs:
        job = shell("data.py", name, engine=DEPLOYMENT.engine, **options)
        return Step(task_id=task_id, **job, **operator)
    return SparkSubmitOperator(
        task_id=task_id,
        name=f"cohortline-{task_id}",
        conn_id=DEPLOYMENT.spark_connection,
        conf=DEPLOYMENT.submit_conf,
        application=str(ROOT / "jobs/data.py"),
        application_args=[name, *(f"--{key}={value}" for key, value in (COMMON | options).items())],
        env_vars=driver_environment(),
        durable=False,  # or YARN's cluster mode would need its REST address too
        **operator,
    )


def timetable(cron: str | None) -> CronTriggerTimetable | None:
    if cron and not croniter.is_valid(cron):
        raise InputError(f"'{cron}' is neither a cron expression nor a preset such as @monthly")
    return CronTriggerTimetable(cron, timezone="UTC") if cron else None


def new_dag(verb: str, study: Study, schedule: Any) -> DAG:
    return DAG(
        f"{verb}_{study.name}",
        description=study.description,
        schedule=schedule,
        start_date=datetime(2000, 1, 1, tzinfo=UTC),
        catchup=False,
        auto_register=False,
        max_active_runs=1,
        params={"as_of": Param(None, type=["null", "string"], format="date")},
        default_args={
            "retries": DEPLOYMENT.retries,
            "retry_delay": timedelta(minutes=DEPLOYMENT.retry_minutes),
            "execution_timeout": timedelta(hours=DEPLOYMENT.timeout_hours),
        },
        tags={"cohortline", study.kind},
    )


def study_dags(path: Path, study: Study) -> list[DAG]:
    champion = Asset(f"{study.name}_champion")
    with new_dag("retrain", study, timetable(study.schedule.retrain)) as retrain:
        commands = [
            shell("train.py", "train", model=model, **DEVICE)
            for model in study.models
            if model != ENSEMBLE
        ]
        train = Step.partial(
            task_id="train", map_index_template="{{ task.env.JOB_MODEL }}", **ON_GPU
        )
        blend = shell("train.py", "train", model=ENSEMBLE)
        chain(
            start(path),
            [data_step("build", population) for population in study.labelled_populations],
            step("prepare"),
            train.expand_kwargs(commands),
            *([Step(task_id=ENSEMBLE, **blend)] if ENSEMBLE in study.models else []),
            Step(task_id="evaluate", **shell("train.py", "evaluate", **DEVICE), **ON_GPU),
            step("register"),
            data_step("gate", trigger_rule="none_failed"),  # also when nothing was trained
            step("promote", outlets=[champion]),  # skipped unless the champion has changed
        )

    clock = timetable(study.schedule.score)
    schedule = AssetOrTimeSchedule(timetable=clock, assets=champion) if clock else [champion]
    with new_dag("score", study, schedule) as score:
        jobs = [data_step("score", population) for population in study.scored_populations]
        chain(start(path), step("pin"), jobs, step("confirm"))
    return [retrain, score]


def broken_dag(path: Path, problem: str) -> DAG:
    """Shows a bad study file in Airflow, where an import error would hide the good ones too."""
    name = "".join(letter if letter.isalnum() else "_" for letter in path.name)
    with DAG(f"broken_{name}", description=problem, tags={"cohortline", "broken"}) as dag:

        @task
        def explain() -> None:
            raise InputError(problem)

        explain()
    return dag


for path in sorted(Path(DEPLOYMENT.studies).glob("[!.]*.y*ml")):
    try:
        study = load_study(path)
        if f"retrain_{study.name}" in globals():
            raise InputError("another study file has the same `name`")
        dags = study_dags(path, study)
    except Exception as error:
        dags = [broken_dag(path, f"{path.name}: {error}")]
    globals().update({dag.dag_id: dag for dag in dags})
