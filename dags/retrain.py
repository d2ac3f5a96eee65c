"""An Airflow DAG, `retrain_<study>`, for each study file. See docs/airflow.md."""

import os
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

from airflow.providers.apache.spark.operators.spark_submit import SparkSubmitOperator
from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG, Param, chain, task
from airflow.timetables.trigger import CronTriggerTimetable

from pipeline_lib.errors import InputError
from pipeline_lib.study.load import Study, load_study
from pipeline_lib.study.models import ENSEMBLE

ROOT = Path(__file__).resolve().parent.parent
STUDIES = Path(os.environ.get("COHORTLINE_STUDIES", ROOT / "conf/studies")).resolve()
WORKSPACE = str(Path(os.environ.get("COHORTLINE_WORKSPACE", ROOT / "workspace")).resolve())
CONNECTION = os.environ.get("COHORTLINE_SPARK_CONNECTION", "spark_default")

RETRAIN = "{{ dag.dag_id }}-{{ run_id }}"
# A run that was triggered by hand may have no logical date.
AS_OF = "{{ params.as_of or ((dag_run.logical_date or dag_run.run_after) | ds) }}"


def step(task_id: str, name: str, **options: str) -> BashOperator:
    """Values reach the shell as variables, so that no name or path is read as shell syntax."""
    options |= {"workspace": WORKSPACE, "retrain": RETRAIN}
    flags = " ".join(f'--{key.replace("_", "-")}="$JOB_{key.upper()}"' for key in options)
    return BashOperator(
        task_id=task_id,
        bash_command=f'exec "$JOB_PYTHON" "$JOB_FOLDER/train.py" {name} {flags}',
        env={f"JOB_{key.upper()}": value for key, value in options.items()}
        | {"JOB_PYTHON": sys.executable, "JOB_FOLDER": str(ROOT / "jobs")},
        append_env=True,
    )


def build(study: Study, population: str) -> SparkSubmitOperator:
    return SparkSubmitOperator(
        task_id=f"build_{population}",
        name=f"{study.name}-{population}",
        conn_id=CONNECTION,
        application=str(ROOT / "jobs/build.py"),
        application_args=[
            "--workspace",
            WORKSPACE,
            "--retrain",
            RETRAIN,
            "--population",
            population,
        ],
        env_vars={"PYSPARK_PYTHON": os.environ.get("PYSPARK_PYTHON", sys.executable)},
    )


def retrain_dag(path: Path, study: Study) -> DAG:
    cron = study.schedule.retrain
    with DAG(
        f"retrain_{study.name}",
        description=study.description,
        schedule=CronTriggerTimetable(cron, timezone="UTC") if cron else None,
        start_date=datetime(2000, 1, 1, tzinfo=UTC),
        catchup=False,
        max_active_runs=1,
        params={"as_of": Param(None, type=["null", "string"], format="date")},
        default_args={"retries": 1, "retry_delay": timedelta(minutes=2)},
        tags={"cohortline", study.kind},
    ) as dag:
        training = {model: step(f"train_{model}", "train", model=model) for model in study.models}
        ensemble = [training.pop(ENSEMBLE)] if ENSEMBLE in training else []
        chain(
            step("start", "start", study=str(path), as_of=AS_OF),
            [build(study, population) for population in study.labelled_populations],
            step("prepare", "prepare"),
            list(training.values()),
            *ensemble,
            step("evaluate", "evaluate"),
            step("register", "register"),
        )
    dag.validate()
    return dag


def broken_dag(path: Path, problem: str) -> DAG:
    """Shows a bad study file in Airflow, where an import error would hide the good ones too."""
    name = "".join(letter if letter.isalnum() else "_" for letter in path.name)
    with DAG(f"broken_{name}", description=problem, tags={"cohortline", "broken"}) as dag:

        @task
        def explain() -> None:
            raise InputError(problem)

        explain()
    return dag


for path in sorted([*STUDIES.glob("*.yaml"), *STUDIES.glob("*.yml")]):
    try:
        dag = retrain_dag(path, load_study(path))
        if dag.dag_id in globals():
            raise InputError("another study file has the same `name`")
    except Exception as error:
        dag = broken_dag(path, f"{path.name}: {error}")
    globals()[dag.dag_id] = dag
