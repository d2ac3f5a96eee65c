"""Data jobs by spark-submit, to the cluster of an Airflow connection."""

import os
import sys
from typing import Any

from airflow.providers.apache.spark.operators.spark_submit import SparkSubmitOperator

from pipeline_lib.runtime.launchers.base import PACKAGES, Job, Launcher
from pipeline_lib.runtime.launchers.reporting import ReportedStep


class SparkSubmitStep(ReportedStep, SparkSubmitOperator):
    pass


class SparkSubmitLauncher(Launcher):
    OPERATOR = SparkSubmitStep

    def settings(self, task_id: str, job: Job) -> dict[str, Any]:
        deployment = self.deployment
        # An archive is for the cluster's own Python. Without one, every node has ours.
        python = os.environ.get("PYSPARK_PYTHON", "" if deployment.archive else sys.executable)
        variables = {"PYSPARK_PYTHON": python} if python else {}
        return {
            "name": f"cohortline-{task_id}",
            "conn_id": deployment.spark_connection,
            "conf": self._conf(),
            "application": str(self.scripts / job.script),
            "application_args": job.arguments,
            "env_vars": variables | deployment.remote_environment(),
            "durable": False,  # or YARN's cluster mode would need its REST address too
        }

    def _conf(self) -> dict[str, str]:
        deployment = self.deployment
        conf = {f"spark.executorEnv.{name}": text for name, text in deployment.environment.items()}
        if deployment.archive:
            hosts = ("executorEnv", "yarn.appMasterEnv", "kubernetes.driverEnv")
            conf |= {f"spark.{host}.PYTHONPATH": PACKAGES for host in hosts}
            address = deployment.archive.replace("s3://", "s3a://", 1)
            conf["spark.archives"] = f"{address}#{PACKAGES}"
        return conf | deployment.spark_conf
