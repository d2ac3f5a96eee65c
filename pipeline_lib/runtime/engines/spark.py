"""Apache Spark: on this machine, on a cluster, or through Spark Connect."""

import os
import shutil
import sys
from collections.abc import Sequence
from functools import cached_property
from importlib.util import find_spec
from typing import Any

from pyspark.sql import SparkSession

from pipeline_lib.errors import InputError
from pipeline_lib.runtime import workers
from pipeline_lib.runtime.engines.base import Engine
from pipeline_lib.runtime.s3 import S3Path, custom_endpoint, region_of
from pipeline_lib.runtime.storage import AnyPath
from pipeline_lib.runtime.workers import CORES
from pipeline_lib.runtime.workspace import Workspace


class SparkEngine(Engine):
    def __init__(self, master: str, workspace: Workspace) -> None:
        """The master `spark` is whichever spark-submit was told, or else this machine."""
        super().__init__(workspace)
        self.master = master

    def uri(self, folder: AnyPath) -> str:
        if isinstance(folder, S3Path):
            return f"s3a://{folder.bucket}/{folder.key}"
        return f"file:{folder}"

    @cached_property
    def _is_local(self) -> bool:
        if self.master == "spark" and "PYSPARK_GATEWAY_PORT" in os.environ:
            from pyspark import SparkConf, SparkContext

            SparkContext._ensure_initialized()  # lets SparkConf see what spark-submit was told
            return SparkConf().get("spark.master", "local").startswith("local")
        return self.master == "spark" or self.master.startswith("local")

    @property
    def max_tasks(self) -> int:
        return super().max_tasks if self._is_local else 1000

    def run_tasks(self, tasks: Sequence[workers.Task], python_bound: bool) -> list[Any]:
        if self._is_local:
            return super().run_tasks(tasks, python_bound)
        return workers.results(workers.on_cluster(tasks, self.spark))

    def _start(self) -> SparkSession:
        if self.master.startswith("sc://"):
            session = SparkSession.builder.remote(self.master).create()
        else:
            session = self._start_jvm()
        self._cleanup.callback(session.stop)
        return session

    def _start_jvm(self) -> SparkSession:
        if find_spec("pyspark.core") is None:
            raise InputError('Apache Spark is not installed. Run: pip install ".[spark]"')
        if not shutil.which("java") and "JAVA_HOME" not in os.environ:
            raise InputError("Apache Spark needs Java 17 or later. Or use --engine embedded.")
        from pyspark import SparkConf, SparkContext

        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
        if "PYSPARK_GATEWAY_PORT" in os.environ:
            SparkContext._ensure_initialized()
        conf = SparkConf()
        if self.master != "spark":
            conf.setMaster(self.master)
        defaults = {
            "spark.app.name": "cohortline",
            "spark.ui.showConsoleProgress": "false",
            # Or each column expression makes several more calls to the JVM.
            "spark.python.sql.dataFrameDebugging.enabled": "false",
        }
        if self._is_local:
            os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
            defaults |= {
                "spark.driver.host": "127.0.0.1",
                "spark.driver.bindAddress": "127.0.0.1",
                "spark.driver.memory": "4g",
                "spark.driver.defaultJavaOptions": "-XX:+UseParallelGC",
                "spark.ui.enabled": "false",
                "spark.local.dir": str(self.workspace.local_folder("temporary")),
                "spark.sql.shuffle.partitions": str(4 * CORES),
            }
        for key, value in (defaults | s3a_settings(self.workspace.root)).items():
            conf.setIfMissing(key, value)
        return SparkSession.builder.config(conf=conf).getOrCreate()


def s3a_settings(root: AnyPath) -> dict[str, str]:
    """What Apache Spark's S3A connector needs to reach the store that boto3 reaches."""
    if not isinstance(root, S3Path):
        return {}
    chain = "software.amazon.awssdk.auth.credentials.DefaultCredentialsProvider"
    settings = {
        "endpoint.region": region_of(root.bucket),
        "aws.credentials.provider": chain,
    }
    if endpoint := custom_endpoint():
        settings |= {"endpoint": endpoint, "path.style.access": "true"}
    return {f"spark.hadoop.fs.s3a.{key}": value for key, value in settings.items()}
