"""Data jobs as job runs of an EMR Serverless application."""

import math
from typing import Any

from airflow.providers.amazon.aws.hooks.s3 import S3Hook
from airflow.providers.amazon.aws.operators.emr import EmrServerlessStartJobOperator

from pipeline_lib.runtime.launchers.base import PACKAGES, Job, Launcher
from pipeline_lib.runtime.launchers.reporting import MlflowLink, ReportedStep
from pipeline_lib.runtime.s3 import KMS_KEY, encryption

# The Python processes live in the overhead, for which EMR would allow a tenth of the heap.
MEMORY = {
    "spark.driver.memory": "4g",
    "spark.driver.memoryOverhead": "4g",
    "spark.executor.memory": "8g",
    "spark.executor.memoryOverhead": "8g",
}


class _JobRun(EmrServerlessStartJobOperator):
    """Puts the script on S3 first, since the service reads it from there."""

    def __init__(self, *, script: str, kms_key: str | None, **operator: Any) -> None:
        super().__init__(**operator)
        self.script, self.kms_key = script, kms_key

    def execute(self, context: Any, event: dict[str, Any] | None = None) -> str | None:
        s3 = S3Hook(self.aws_conn_id, extra_args=encryption(self.kms_key))
        s3.load_file(self.script, self.job_driver["sparkSubmit"]["entryPoint"], replace=True)
        return super().execute(context, event)


class EmrServerlessStep(ReportedStep, _JobRun):  # type: ignore[misc]
    operator_extra_links: Any = (MlflowLink(), *_JobRun.operator_extra_links)


class EmrServerlessLauncher(Launcher):
    OPERATOR = EmrServerlessStep

    def settings(self, task_id: str, job: Job) -> dict[str, Any]:
        deployment, service = self.deployment, self.deployment.emr_serverless
        assert service
        spark = {"classification": "spark-defaults", "properties": self._conf(service.python)}
        overrides: dict[str, Any] = {"applicationConfiguration": [spark]}
        if service.logs:
            logs = {"s3MonitoringConfiguration": {"logUri": service.logs}}
            overrides["monitoringConfiguration"] = logs
        entry_point = f"{self.workspace_on_s3}/jobs/{job.script}"
        return {
            "script": str(self.scripts / job.script),
            "kms_key": deployment.remote_environment().get(KMS_KEY),
            "aws_conn_id": deployment.aws_connection,
            "name": "{{ dag.dag_id }}-" + task_id,
            "application_id": service.application,
            "execution_role_arn": service.role,
            "job_driver": {
                "sparkSubmit": {"entryPoint": entry_point, "entryPointArguments": job.arguments}
            },
            "configuration_overrides": overrides,
            "config": {"executionTimeoutMinutes": math.ceil(deployment.timeout_hours * 60)},
            # The operator would otherwise cancel a job after 25 minutes.
            "waiter_delay": deployment.poll_seconds,
            "waiter_max_attempts": deployment.max_polls,
        }

    def _conf(self, python: str) -> dict[str, str]:
        deployment, conf = self.deployment, dict(MEMORY)
        variables = {"PYSPARK_PYTHON": python, "PYSPARK_DRIVER_PYTHON": python}
        if deployment.archive:
            variables["PYTHONPATH"] = PACKAGES
            conf["spark.archives"] = f"{deployment.archive}#{PACKAGES}"
        for name, value in (variables | deployment.remote_environment()).items():
            conf[f"spark.emr-serverless.driverEnv.{name}"] = value
            conf[f"spark.executorEnv.{name}"] = value
        return conf | deployment.spark_conf
