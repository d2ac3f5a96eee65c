"""What every task does around its step, on whichever machine the step runs."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from textwrap import fill
from typing import Any, TypedDict

from airflow.sdk import BaseOperator, BaseOperatorLink
from airflow.sdk.exceptions import AirflowException, AirflowFailException, AirflowSkipException
from airflow.sdk.execution_time import task_runner
from airflow.sdk.execution_time.comms import TriggerDagRun

from pipeline_lib.errors import InputError
from pipeline_lib.runtime.fingerprints import fingerprint
from pipeline_lib.runtime.run_folder import RunFolder, StepOutcome, outcome_name
from pipeline_lib.runtime.workspace import Workspace


class Reporting(TypedDict):
    """Plain values, since Airflow stores the arguments of a mapped task."""

    step: str
    subject: str | None  # its population or model
    study: str  # a fingerprint of the study as it is now
    workspace: str
    environment: dict[str, str]
    mlflow_ui: str


class MlflowLink(BaseOperatorLink):
    name = "MLflow"

    def get_link(self, operator: Any, *, ti_key: Any) -> str:
        return f"{operator.reporting['mlflow_ui'].rstrip('/')}/{operator.address}"


def trigger(dag_id: str, run_id: str, conf: dict[str, str]) -> None:
    """Airflow's own way, by an exception, would also end the task as a success."""
    task_runner.SUPERVISOR_COMMS.send(TriggerDagRun(dag_id=dag_id, run_id=run_id, conf=conf))


def wake_if_paused(dag_id: str, context: Any, result: Any) -> None:
    """A paused DAG never hears of an asset's update, but a run that is queued waits for it."""
    if context["ti"].get_dag(dag_id).is_paused:
        trigger(dag_id, f"new_champion_{fingerprint(context['run_id'])}", {})
        context["task"].log.warning("%s is paused, and will score once it is unpaused.", dag_id)


class ReportedStep(BaseOperator):
    """Gives the task its step's outcome: as its state, its error, its last words and its link."""

    operator_extra_links: Any = (MlflowLink(),)

    def __init__(self, *, reporting: Reporting, **operator: Any) -> None:
        super().__init__(**operator)
        self.reporting, self.address = reporting, ""

    def execute(self, context: Any) -> Any:
        with self._folder(context) as run:
            earlier = run.take(self._outcome_name)
            self.address = run.load("address") if run.has("address") else ""
            if self.reporting["step"] != "start" and run.has("plan"):
                self.log.info("This run is as of %s.", run.load("plan")["as_of"])
                self._give_way(run, context, bool(earlier) and earlier[0] in ("done", "skipped"))
        return self._reported(context, partial(super().execute, context))

    def resume_execution(self, next_method: str, next_kwargs: Any, context: Any) -> Any:
        resume = partial(super().resume_execution, next_method, next_kwargs, context)
        return self._reported(context, resume)

    @property
    def _outcome_name(self) -> str:
        return outcome_name(self.reporting["step"], self.reporting["subject"])

    @contextmanager
    def _folder(self, context: Any) -> Iterator[RunFolder]:
        """Opened with the variables that the step has, which may be those that lead to S3."""
        before = {name: os.environ.get(name) for name in self.reporting["environment"]}
        os.environ.update(self.reporting["environment"])
        try:
            workspace = Workspace(self.reporting["workspace"])
            yield RunFolder(workspace, f"{self.dag_id}-{context['run_id']}")
        except InputError as error:
            raise AirflowFailException(str(error)) from None
        finally:
            for name, value in before.items():
                os.environ.pop(name)
                os.environ.update({} if value is None else {name: value})

    def _give_way(self, run: RunFolder, context: Any, had_ended_well: bool) -> None:
        """A mended study gets a run of its own, since what this one has built is of the old."""
        plan, subject = run.load("plan"), self.reporting["subject"]
        is_mended = plan.get("study_fingerprint") != self.reporting["study"]
        is_known = subject in [None, *plan["study"]["models"], *plan["study"]["populations"]]
        had_failed = context["ti"].try_number > 1 and not had_ended_well
        # The task that failed may be another, which the mending has removed.
        if is_mended and (had_failed or not is_known or run.has_failure()):
            successor = f"mended_{fingerprint(context['run_id'], self.reporting['study'])}"
            trigger(self.dag_id, successor, {"as_of": plan["as_of"]})
            run.save("successor", successor)
        if run.has("successor"):
            reason = (
                f"The study has changed since this run began, so the run {run.load('successor')} "
                f"takes its place, as of {plan['as_of']} too."
            )
            self._say(context, reason)
            raise AirflowSkipException(reason)

    def _say(self, context: Any, message: str) -> None:
        """In short lines, since the page does not wrap them. A path is never broken."""
        wrap = partial(fill, width=80, break_long_words=False, break_on_hyphens=False)
        self.log.info("%s", "\n".join(map(wrap, message.splitlines())))
        context["ti"].xcom_push("outcome", message)

    def _reported(self, context: Any, take_step: Callable[[], Any]) -> Any:
        try:
            result = take_step()
        except Exception:
            # A step that was killed has said nothing, and the launcher's error is all there is.
            if (outcome := self._outcome(context)) is None or outcome.status in ("done", "skipped"):
                raise
            error = AirflowFailException if outcome.status == "refused" else AirflowException
            raise error(outcome.message) from None
        if (outcome := self._outcome(context)) is None:
            raise AirflowException("The step left no outcome. Does it see the same workspace?")
        if outcome.status == "skipped":
            raise AirflowSkipException(outcome.message)
        return result

    def _outcome(self, context: Any) -> StepOutcome | None:
        with self._folder(context) as run:
            self.address = run.load("address") if run.has("address") else ""
            if not run.has(self._outcome_name):
                return None
            outcome = StepOutcome(*run.load(self._outcome_name))
        self.address = outcome.address or self.address
        self._say(context, outcome.message)
        return outcome
