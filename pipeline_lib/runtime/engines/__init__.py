"""The engines that run data stages: Sail in this process, or Apache Spark."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

from pipeline_lib.errors import InputError
from pipeline_lib.runtime.engines.base import Engine
from pipeline_lib.runtime.engines.sail import SailEngine
from pipeline_lib.runtime.engines.spark import SparkEngine
from pipeline_lib.runtime.workspace import Workspace

__all__ = ["Engine", "open_engine", "temporary_engine"]


def open_engine(name: str, workspace: Workspace) -> Engine:
    if name == "embedded":
        return SailEngine(workspace)
    if re.fullmatch(r"spark|yarn|local(\[.+\])?|(spark|k8s|sc)://.+", name):
        return SparkEngine(name, workspace)
    raise InputError(
        f"Unknown engine '{name}'. Use embedded, spark, a master URL such as "
        "spark://host:7077 or local[4], or a Connect URL such as sc://host:15002."
    )


@contextmanager
def temporary_engine() -> Iterator[Engine]:
    """For rows that are in memory, where there is no workspace."""
    with tempfile.TemporaryDirectory() as folder, SailEngine(Workspace(folder)) as engine:
        yield engine
