"""A launcher makes an Airflow task of a step."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from airflow.sdk import BaseOperator

from pipeline_lib.runtime.deployment import Deployment
from pipeline_lib.runtime.launchers.docs import TASK_DOCS
from pipeline_lib.runtime.launchers.reporting import ReportedStep, Reporting

# Spark unpacks the archive under this name, in the working folder of each executor and driver.
PACKAGES = "cohortline-packages"


@dataclass(frozen=True)
class Job:
    script: str  # in the folder of jobs
    step: str
    options: Mapping[str, str]  # which may be templates
    study: str  # its fingerprint

    @property
    def arguments(self) -> list[str]:
        flags = (f"--{key.replace('_', '-')}={value}" for key, value in self.options.items())
        return [self.step, *flags]


@dataclass(frozen=True)
class Launcher(ABC):
    deployment: Deployment
    scripts: Path

    OPERATOR: ClassVar[type[ReportedStep]]
    # A template that gives the model of a mapped task.
    MODEL: ClassVar[str | None] = None

    @property
    def workspace_on_s3(self) -> str:
        """As AWS's services spell it."""
        return self.deployment.workspace.replace("s3a://", "s3://", 1).rstrip("/")

    @abstractmethod
    def settings(self, task_id: str, job: Job) -> dict[str, Any]:
        """The operator's arguments."""

    def _arguments(self, task_id: str, job: Job) -> dict[str, Any]:
        reporting = Reporting(
            step=job.step,
            subject=job.options.get("population") or job.options.get("model"),
            study=job.study,
            workspace=self.deployment.workspace,
            environment=self.deployment.environment,
            mlflow_ui=self.deployment.mlflow_ui,
        )
        return self.settings(task_id, job) | {"reporting": reporting}

    def task(self, task_id: str, job: Job, **operator: Any) -> BaseOperator:
        arguments = self._arguments(task_id, job) | operator
        return self.OPERATOR(task_id=task_id, doc_md=TASK_DOCS[job.step], **arguments)

    def mapped(self, task_id: str, jobs: Sequence[Job], **operator: Any) -> Any:
        operator |= {"map_index_template": self.MODEL, "doc_md": TASK_DOCS[jobs[0].step]}
        shared = self.OPERATOR.partial(task_id=task_id, **operator)
        return shared.expand_kwargs([self._arguments(task_id, job) for job in jobs])
