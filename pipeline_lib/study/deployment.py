"""Where and how the DAGs run, as opposed to what they study."""

import os
from pathlib import Path

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, field_validator

from pipeline_lib.device import Device
from pipeline_lib.study.load import load_settings
from pipeline_lib.study.settings import Location, Settings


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

    @field_validator("engine")
    @classmethod
    def _known_engine(cls, engine: str) -> str:
        if engine not in ("spark", "embedded") and not engine.startswith("sc://"):
            raise ValueError("use spark, embedded, or a Connect URL such as sc://host:15002")
        return engine

    @property
    def submits_jobs(self) -> bool:
        return self.engine == "spark"

    @property
    def submit_conf(self) -> dict[str, str]:
        if not self.archive:
            return dict(self.spark_conf)
        # Spark unpacks it in the working folder of each executor, and of a driver on the cluster.
        hosts = ("executorEnv", "yarn.appMasterEnv", "kubernetes.driverEnv")
        conf = {f"spark.{host}.PYTHONPATH": "cohortline-packages" for host in hosts}
        address = self.archive.replace("s3://", "s3a://", 1)
        return conf | {"spark.archives": f"{address}#cohortline-packages"} | self.spark_conf


def load_deployment(default: Path) -> Deployment:
    deployment = load_settings(os.environ.get("COHORTLINE_DEPLOYMENT") or default, Deployment)
    overrides = {
        key: os.environ.get(f"COHORTLINE_{key.upper()}") for key in ("studies", "workspace")
    }
    return Deployment.model_validate(
        deployment.model_dump() | {k: v for k, v in overrides.items() if v}
    )
