"""Where and how the DAGs run, as opposed to what they study."""

import math
import os
import re
from pathlib import Path
from typing import Annotated, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from pipeline_lib.device import Device
from pipeline_lib.errors import InputError
from pipeline_lib.runtime.s3 import KMS_KEY
from pipeline_lib.study.load import load_settings
from pipeline_lib.study.settings import Location, OneOrMore, Settings

TRACKING_URI = "MLFLOW_TRACKING_URI"
Role = Annotated[str, Field(pattern=r"^arn:aws[a-z-]*:iam::\d{12}:role/.+")]
Variable = Annotated[str, Field(pattern=r"^[A-Za-z_]\w*$")]


class EmrServerless(Settings):
    application: Annotated[str, Field(pattern="^[0-9a-z]+$")]
    role: Role
    python: str = "/usr/bin/python3.11"  # EMR 7's own python3 is 3.9
    logs: Annotated[str, Field(pattern="^s3://")] | None = None


class SageMaker(Settings):
    image: str
    role: Role
    instance: str = "ml.g5.2xlarge"
    spot: bool = True
    subnets: OneOrMore[str] | None = None
    security_groups: OneOrMore[str] | None = None

    @model_validator(mode="after")
    def _whole_network(self) -> Self:
        if bool(self.subnets) != bool(self.security_groups):
            raise ValueError("give both `subnets` and `security_groups`, or neither")
        return self


class Glue(Settings):
    database: str


class Deployment(Settings):
    studies: Location
    workspace: Location
    engine: str = "spark"
    archive: Location | None = None
    spark_connection: str = "spark_default"
    spark_conf: dict[str, str] = Field(default_factory=dict)
    training_queue: str = "default"
    training_pool: str = "default_pool"
    device: Device | None = None  # by default, as the worker's environment says
    retries: NonNegativeInt = 2
    retry_minutes: NonNegativeFloat = 5
    timeout_hours: PositiveFloat = 12
    mlflow_ui: str = "http://127.0.0.1:5000"
    alert_email: OneOrMore[str] | None = None  # is told of each task that fails for good
    alert_on_refusal: bool = False  # `promote` then fails, where it would be skipped
    environment: dict[Variable, str] = Field(default_factory=dict)
    emr_serverless: EmrServerless | None = None
    sagemaker: SageMaker | None = None
    glue: Glue | None = None
    aws_connection: str = "aws_default"
    poll_seconds: PositiveInt = 30

    @field_validator("engine")
    @classmethod
    def _known_engine(cls, engine: str) -> str:
        if engine not in ("spark", "embedded") and not engine.startswith("sc://"):
            raise ValueError("use spark, embedded, or a Connect URL such as sc://host:15002")
        if ";token=" in engine:
            raise ValueError(
                "a token would show on Airflow's pages. Set SPARK_CONNECT_AUTHENTICATE_TOKEN on "
                "the worker instead"
            )
        return engine

    @property
    def max_polls(self) -> int:
        return math.ceil(self.timeout_hours * 3600 / self.poll_seconds)

    def require_consistent(self) -> None:
        """Once the environment has had its say about the workspace."""
        for key in ("emr_serverless", "sagemaker", "glue"):
            if getattr(self, key) and not self.workspace.startswith(("s3://", "s3a://")):
                raise InputError(f"The deployment's `{key}` needs a `workspace` on S3.")
        if self.emr_serverless and self.engine != "spark":
            raise InputError("The deployment has `emr_serverless`, and so takes no `engine`.")

    def remote_environment(self) -> dict[str, str]:
        """For a job that inherits nothing from the worker that submits it."""
        server = os.environ.get(TRACKING_URI, "")
        # These end up in logs and on pages, so an address that may hold a password stays here.
        is_plain = re.fullmatch("https?://[^@?]+", server)
        inherited = {TRACKING_URI: server if is_plain else "", KMS_KEY: os.environ.get(KMS_KEY)}
        return {name: value for name, value in inherited.items() if value} | self.environment


def load_deployment(default: Path) -> Deployment:
    deployment = load_settings(os.environ.get("COHORTLINE_DEPLOYMENT") or default, Deployment)
    overrides = {
        key: os.environ.get(f"COHORTLINE_{key.upper()}") for key in ("studies", "workspace")
    }
    deployment = Deployment.model_validate(
        deployment.model_dump() | {k: v for k, v in overrides.items() if v}
    )
    deployment.require_consistent()
    return deployment
