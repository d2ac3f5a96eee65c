"""Training and evaluation as SageMaker training jobs.

A job keeps its checkpoints in the workspace, as any other does. So it needs no input channel and no
checkpoint folder, and goes on from its last epoch when the service starts it again.
"""

import re
import uuid
from typing import Any

from airflow.providers.amazon.aws.operators.sagemaker import SageMakerTrainingOperator

from pipeline_lib.runtime.launchers.base import Job, Launcher
from pipeline_lib.runtime.launchers.reporting import ReportedStep
from pipeline_lib.runtime.s3 import KMS_KEY

ENTRY_POINT = ["python", "-m", "pipeline_lib.commands.sagemaker"]


class _TrainingJob(SageMakerTrainingOperator):
    def execute(self, context: Any) -> dict:
        # A name has at most 63 letters, digits and hyphens, and can never be used again.
        words = re.findall("[A-Za-z0-9]+", self.config["TrainingJobName"])
        name = f"{'-'.join(words)[-50:].lstrip('-')}-{uuid.uuid4().hex[:12]}"
        self.config = self.config | {"TrainingJobName": name}
        result = super().execute(context)
        # The provider misses a failure that comes with no new status message.
        if (status := result["Training"]["TrainingJobStatus"]) != "Completed":
            raise RuntimeError(f"{name}: {status}. {result['Training'].get('FailureReason', '')}")
        return result


class SageMakerStep(ReportedStep, _TrainingJob):
    pass


class SageMakerLauncher(Launcher):
    OPERATOR = SageMakerStep
    MODEL = "{{ task.config.HyperParameters.model }}"

    def settings(self, task_id: str, job: Job) -> dict[str, Any]:
        return {
            "config": self._request(job),
            "aws_conn_id": self.deployment.aws_connection,
            "check_interval": self.deployment.poll_seconds,
            "max_attempts": self.deployment.max_polls,  # which a deferred task goes by
            "check_if_job_exists": False,
            "cancel_on_kill": True,
            # Or a cleared task would take its earlier job's success for its own.
            "durable": False,
        }

    def _request(self, job: Job) -> dict[str, Any]:
        deployment, service = self.deployment, self.deployment.sagemaker
        assert service
        seconds, variables = round(deployment.timeout_hours * 3600), deployment.remote_environment()
        request: dict[str, Any] = {
            "TrainingJobName": "{{ dag.dag_id }}-" + job.options.get("model", job.step),
            "RoleArn": service.role,
            "AlgorithmSpecification": {
                "TrainingImage": service.image,
                "TrainingInputMode": "File",
                "ContainerEntrypoint": ENTRY_POINT,
                "ContainerArguments": [job.step, "/opt/ml"],
            },
            # An instance that is paid for its GPU must not train on its CPU unnoticed.
            "HyperParameters": {"device": "cuda", **job.options},
            "Environment": variables,
            "ResourceConfig": {
                "InstanceType": service.instance,
                "InstanceCount": 1,
                "VolumeSizeInGB": 30,
            },
            # The service needs one, although nothing is left in /opt/ml/model.
            "OutputDataConfig": {"S3OutputPath": f"{self.workspace_on_s3}/jobs"},
            "ProfilerConfig": {"DisableProfiler": True},
            "EnableManagedSpotTraining": service.spot,
            "StoppingCondition": {"MaxRuntimeInSeconds": seconds},
        }
        if service.spot:
            # It has to be the longer of the two. The task's own timeout comes first.
            request["StoppingCondition"]["MaxWaitTimeInSeconds"] = seconds + 60
        if key := variables.get(KMS_KEY):
            request["OutputDataConfig"]["KmsKeyId"] = key
        if service.subnets:
            network = {"Subnets": service.subnets, "SecurityGroupIds": service.security_groups}
            request["VpcConfig"] = network
        return request
