"""Two Airflow DAGs for each study file: `retrain_<study>` and `score_<study>`."""

from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any

from airflow.sdk import (
    DAG,
    Asset,
    AssetOrTimeSchedule,
    BaseOperator,
    CronTriggerTimetable,
    Param,
    chain,
    cross_downstream,
    task,
)

from pipeline_lib.errors import InputError
from pipeline_lib.kinds.studies import Study
from pipeline_lib.runtime.deployment import load_deployment
from pipeline_lib.runtime.fingerprints import fingerprint
from pipeline_lib.runtime.launchers import (
    Job,
    WorkerLauncher,
    data_launcher,
    docs,
    training_launcher,
)
from pipeline_lib.runtime.launchers.reporting import wake_if_paused
from pipeline_lib.study.models import ENSEMBLE
from pipeline_lib.text import in_markdown
from pipeline_lib.workflow.scheduled_studies import cron_of, read_studies

ROOT = Path(__file__).resolve().parent.parent
DEPLOYMENT = load_deployment(ROOT / "conf/deployments/local.yaml")
COMMON = {"workspace": DEPLOYMENT.workspace, "run": "{{ dag.dag_id }}-{{ run_id }}"}
ON_GPU: dict[str, Any] = {"queue": DEPLOYMENT.training_queue, "pool": DEPLOYMENT.training_pool}
DEVICE: dict[str, str] = {"device": DEPLOYMENT.device} if DEPLOYMENT.device else {}
WORKER = WorkerLauncher(DEPLOYMENT, ROOT / "jobs")
DATA, TRAINING = data_launcher(WORKER), training_launcher(WORKER)
ALERTS = {"email": DEPLOYMENT.alert_email, "email_on_retry": False}
REFUSAL: dict[str, str] = {"alert": "yes"} if DEPLOYMENT.alert_on_refusal else {}
# After a pause, Airflow starts the run that was missed last, which must not be backdated. A run
# that a person or an asset has triggered may have no logical date.
AS_OF = (
    "{{ params.as_of or (((dag_run.run_type == 'scheduled' and dag_run.start_date) "
    "or dag_run.logical_date or dag_run.run_after) | ds) }}"
)
PARAMETERS = "{{ (dag_run.conf or {}) | list | tojson }}"


@dataclass(frozen=True)
class StudyDags:
    path: Path
    study: Study

    def job(self, step: str, script: str = "train.py", **options: str) -> Job:
        return Job(script, step, options | COMMON, fingerprint(self.study))

    def step(self, name: str, **options: str) -> BaseOperator:
        return WORKER.task(name, self.job(name, **options))

    def start(self) -> BaseOperator:
        return self.step("start", study=str(self.path), as_of=AS_OF, parameters=PARAMETERS)

    def data_steps(self, name: str, populations: list[str], **operator: Any) -> list[BaseOperator]:
        job = partial(self.job, name, "data.py", engine=DEPLOYMENT.engine)
        return [DATA.task(f"{name}_{one}", job(population=one), **operator) for one in populations]

    def catalog(self, name: str, after: list[BaseOperator]) -> None:
        """Beside the other tasks, so that a fault in the catalog holds up no model."""
        if DEPLOYMENT.glue:
            chain(after, self.step(name, database=DEPLOYMENT.glue.database))

    def new_dag(self, verb: str, schedule: Any) -> DAG:
        study = self.study
        # Not `format="date"`, whose date picker sends an impossible day as no day at all.
        day: dict[str, Any] = {"type": ["null", "string"], "pattern": r"^(\d{4}-\d{2}-\d{2})?$"}
        return DAG(
            f"{verb}_{study.name}",
            description=study.description or study.asked[:1000],
            doc_md=f"{in_markdown(f'{study.description} {study.asked}')}\n\n{docs.DAG_DOCS[verb]}",
            schedule=schedule,
            catchup=False,
            auto_register=False,
            max_active_runs=1,
            params={"as_of": Param(None, docs.AS_OF, **day)},
            default_args={
                "retries": DEPLOYMENT.retries,
                "retry_delay": timedelta(minutes=DEPLOYMENT.retry_minutes),
                "execution_timeout": timedelta(hours=DEPLOYMENT.timeout_hours),
                **ALERTS,
            },
            tags={"cohortline", study.kind},
        )

    @property
    def champion(self) -> Asset:
        return Asset(f"{self.study.name}_champion")

    def retrain(self) -> DAG:
        study, job = self.study, self.job
        with self.new_dag("retrain", timetable(study.schedule.retrain)) as dag:
            builds = self.data_steps("build", study.labelled_populations)
            models = [job("train", model=m, **DEVICE) for m in study.models if m != ENSEMBLE]
            blend, gate = (
                job("train", model=ENSEMBLE),
                job("gate", "data.py", engine=DEPLOYMENT.engine),
            )
            wake = partial(wake_if_paused, f"score_{study.name}")
            self.catalog("catalog_tables", builds)
            chain(
                self.start(),
                builds,
                self.step("prepare"),
                TRAINING.mapped("train", models, **ON_GPU),
                *([WORKER.task(ENSEMBLE, blend)] if ENSEMBLE in study.models else []),
                TRAINING.task("evaluate", job("evaluate", **DEVICE), **ON_GPU),
                self.step("register"),
                DATA.task("gate", gate, trigger_rule="none_failed"),  # also if nothing was trained
                WORKER.task(
                    "promote", job("promote", **REFUSAL), outlets=[self.champion], post_execute=wake
                ),
            )
        return dag

    def score(self) -> DAG:
        study, champion, clock = self.study, self.champion, timetable(self.study.schedule.score)
        schedule = AssetOrTimeSchedule(timetable=clock, assets=champion) if clock else [champion]
        with self.new_dag("score", schedule) as dag:
            jobs = self.data_steps("score", study.scored_populations)
            chain(self.start(), self.step("pin"), jobs, self.step("confirm"))
            # After the scoring, which may replace a file that it reads, but also if that failed.
            followed = study.followed_populations
            cross_downstream(jobs, self.data_steps("follow_up", followed, trigger_rule="all_done"))
            self.catalog("catalog_scores", jobs)
        return dag

    def all(self) -> list[DAG]:
        """A study of an imported model has nothing to train on."""
        retrain = [self.retrain()] if self.study.with_role("development") else []
        return retrain + ([self.score()] if self.study.scored_populations else [])


def timetable(schedule: str | None) -> CronTriggerTimetable | None:
    """With no start date, a new DAG waits for its next time."""
    if not schedule:
        return None
    return CronTriggerTimetable(
        cron_of(schedule), timezone="UTC", run_immediately=timedelta(minutes=5)
    )


def broken_dag(name: str, problem: str) -> DAG:
    """Stands in for a study's DAGs, and fails at once and every day, so that somebody is told."""
    with DAG(
        "broken_" + "".join(letter if letter.isalnum() else "_" for letter in name),
        description=problem[:1000],
        doc_md=f"{in_markdown(problem)}\n\nOnce it is mended, its DAGs come back.",
        schedule=CronTriggerTimetable("@daily", timezone="UTC", run_immediately=True),
        catchup=False,
        is_paused_upon_creation=False,
        default_args={"retries": 0, **ALERTS},
        tags={"cohortline", "broken"},
    ) as dag:

        @task
        def explain() -> None:
            raise InputError(problem)

        explain()
    return dag


studies, problems = read_studies(DEPLOYMENT.studies)
dags: list[DAG] = []
for path, study in studies.items():
    try:
        dags += StudyDags(path, study).all()
    except Exception as error:  # which must not hide the other studies
        problems[path.name] = f"{path}: {error}"
dags += [broken_dag(name, problem) for name, problem in problems.items()]
globals().update({dag.dag_id: dag for dag in dags})
