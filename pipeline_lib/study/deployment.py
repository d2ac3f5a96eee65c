"""Where and how the DAGs run, as opposed to what they study."""

import os
from pathlib import Path
from typing import Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat

from pipeline_lib.device import Device
from pipeline_lib.study.load import load_settings
from pipeline_lib.study.settings import Location, Settings


class Deployment(Settings):
    studies: Location
    workspace: Location
    engine: Literal["spark", "embedded"] = "spark"
    spark_connection: str = "spark_default"
    spark_conf: dict[str, str] = Field(default_factory=dict)
    training_queue: str = "default"
    training_pool: str = "default_pool"
    device: Device | None = None  # by default, as the worker's environment says
    retries: NonNegativeInt = 2
    retry_minutes: NonNegativeFloat = 5
    timeout_hours: PositiveFloat = 12
    mlflow_ui: str = "http://127.0.0.1:5000"


def load_deployment(default: Path) -> Deployment:
    deployment = load_settings(os.environ.get("COHORTLINE_DEPLOYMENT") or default, Deployment)
    overrides = {
        key: os.environ.get(f"COHORTLINE_{key.upper()}") for key in ("studies", "workspace")
    }
    return Deployment.model_validate(
        deployment.model_dump() | {k: v for k, v in overrides.items() if v}
    )
