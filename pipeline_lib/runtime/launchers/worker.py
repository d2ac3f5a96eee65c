"""Steps as processes of Airflow's own worker."""

import sys
from typing import Any

from airflow.providers.standard.operators.bash import BashOperator

from pipeline_lib.runtime.launchers.base import Job, Launcher
from pipeline_lib.runtime.launchers.reporting import ReportedStep


class Step(ReportedStep, BashOperator):
    pass


class WorkerLauncher(Launcher):
    OPERATOR = Step
    MODEL = "{{ task.env.JOB_MODEL }}"

    def settings(self, task_id: str, job: Job) -> dict[str, Any]:
        """Values reach the shell as variables, so that no name or path is read as shell syntax."""
        flags = " ".join(f'--{key.replace("_", "-")}="$JOB_{key.upper()}"' for key in job.options)
        ours = {"python": sys.executable, "folder": str(self.scripts)}
        variables = {f"JOB_{key.upper()}": value for key, value in {**job.options, **ours}.items()}
        return {
            "bash_command": f'exec "$JOB_PYTHON" "$JOB_FOLDER/{job.script}" {job.step} {flags}',
            "env": self.deployment.environment | variables,
            "append_env": True,
        }
