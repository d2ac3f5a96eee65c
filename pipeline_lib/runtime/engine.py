"""The two engines that run data stages: Sail in this process, or Apache Spark."""

import json
import os
import re
import shutil
import signal
import sys
from collections.abc import Sequence
from concurrent.futures import Executor
from contextlib import ExitStack
from functools import cached_property
from importlib.util import find_spec
from typing import Any, Self

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema

from pipeline_lib.errors import InputError
from pipeline_lib.runtime import workers
from pipeline_lib.runtime.s3 import S3Path, connection, custom_endpoint
from pipeline_lib.runtime.storage import AnyPath, open_file, parquet_files, write_parquet
from pipeline_lib.runtime.workers import CORES
from pipeline_lib.runtime.workspace import Workspace

EMBEDDED = "embedded"
_SPARK = r"spark|yarn|local(\[.+\])?|(spark|k8s|sc)://.+"
_ENGINE_SETTINGS = re.compile("(PY)?SPARK_|SAIL_|AWS_|RUST_LOG|MIMALLOC_")
# Servers that end with the process. Freeing one would wait for its query.
_abandoned: list[object] = []


def s3a_settings(root: AnyPath) -> dict[str, str]:
    """What Apache Spark's S3A connector needs to reach the store that boto3 reaches."""
    if not isinstance(root, S3Path):
        return {}
    chain = "software.amazon.awssdk.auth.credentials.DefaultCredentialsProvider"
    settings = {
        "endpoint.region": connection()[1].meta.region_name,
        "aws.credentials.provider": chain,
    }
    if endpoint := custom_endpoint():
        settings |= {"endpoint": endpoint, "path.style.access": "true"}
    return {f"spark.hadoop.fs.s3a.{key}": value for key, value in settings.items()}


def _restore_environment(before: dict[str, str]) -> None:
    """Only what an engine sets, and key by key, since other threads may be using the rest."""
    for key in list(filter(_ENGINE_SETTINGS.match, os.environ)):
        if key not in before:
            del os.environ[key]
        elif os.environ[key] != before[key]:
            os.environ[key] = before[key]


class Engine:
    """A context manager. The session starts on first use, so a cached build never starts one."""

    def __init__(self, name: str, workspace: Workspace) -> None:
        if name != EMBEDDED and not re.fullmatch(_SPARK, name):
            raise InputError(
                f"Unknown engine '{name}'. Use embedded, spark, a master URL such as "
                "spark://host:7077 or local[4], or a Connect URL such as sc://host:15002."
            )
        self.name = name
        self.workspace = workspace
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        self._cleanup.enter_context(self.workspace.in_use())
        return self

    def __exit__(self, *outcome: Any) -> None:
        self._cleanup.__exit__(*outcome)

    @cached_property
    def spark(self) -> SparkSession:
        # PySpark notes in the environment which API is in use; a later session may use the other.
        self._cleanup.callback(_restore_environment, dict(os.environ))
        if self.name == EMBEDDED:
            return self._start_sail()
        if self.name.startswith("sc://"):
            session = SparkSession.builder.remote(self.name).create()
        else:
            session = self._start_spark()
        self._cleanup.callback(session.stop)
        return session

    def _start_sail(self) -> SparkSession:
        spill = self._cleanup.enter_context(self.workspace.local_scratch())
        os.environ.setdefault("RUST_LOG", "error")
        os.environ.setdefault("SAIL_RUNTIME__TEMPORARY_FILES__PATHS", json.dumps([str(spill)]))
        # Or its allocator would keep gigabytes that training then lacks.
        os.environ.setdefault("MIMALLOC_PURGE_DELAY", "0")
        # A row group is what a task takes, and what a scan can skip.
        os.environ.setdefault("SAIL_PARQUET__MAX_ROW_GROUP_SIZE", str(1 << 17))
        os.environ.setdefault("SAIL_PARQUET__COMPRESSION", "snappy")
        if isinstance(self.workspace.root, S3Path):
            # Sail finds credentials as boto3 does, but not every way of naming the endpoint.
            os.environ["AWS_REGION"] = connection()[1].meta.region_name
            if endpoint := custom_endpoint():
                os.environ.update(
                    AWS_ENDPOINT_URL=endpoint, AWS_ENDPOINT=endpoint, AWS_ALLOW_HTTP="true"
                )
        from pysail.spark import SparkConnectServer

        server = SparkConnectServer(ip="127.0.0.1", port=0)
        server.start()
        assert server.listening_address is not None
        session = SparkSession.builder.remote(
            f"sc://127.0.0.1:{server.listening_address[1]}"
        ).create()
        if sys.platform != "win32":
            # Sail's handler would keep Ctrl-C from ending a wait for other threads.
            signal.siginterrupt(signal.SIGINT, True)
        # A busy Sail answers no request, not even one to stop. After Ctrl-C it is only hung up on.
        client: Any = session.client
        client.interrupt_operation = lambda _: None

        def stop(kind: type[BaseException] | None, *_: object) -> None:
            if kind and not issubclass(kind, Exception):
                client._channel.close()
                _abandoned.append(server)
            else:
                session.stop()
                server.stop()

        self._cleanup.push(stop)
        return session

    def _start_spark(self) -> SparkSession:
        if find_spec("pyspark.core") is None:
            raise InputError('Apache Spark is not installed. Run: pip install ".[spark]"')
        if not shutil.which("java") and "JAVA_HOME" not in os.environ:
            raise InputError("Apache Spark needs Java 17 or later. Or use --engine embedded.")
        from pyspark import SparkConf, SparkContext

        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
        if "PYSPARK_GATEWAY_PORT" in os.environ:
            SparkContext._ensure_initialized()  # lets SparkConf see what spark-submit was told
        conf = SparkConf()
        if self.name != "spark":
            conf.setMaster(self.name)
        defaults = {
            "spark.app.name": "cohortline",
            "spark.ui.showConsoleProgress": "false",
            # Or each column expression makes several more calls to the JVM.
            "spark.python.sql.dataFrameDebugging.enabled": "false",
        }
        if conf.get("spark.master", "local").startswith("local"):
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

    def uri(self, folder: AnyPath) -> str:
        if self.name == EMBEDDED:
            return folder.as_uri() + "/"
        return (
            f"s3a://{folder.bucket}/{folder.key}"
            if isinstance(folder, S3Path)
            else f"file:{folder}"
        )

    def read(self, folder: AnyPath) -> DataFrame:
        # Spark takes a path to read for a glob. Sail's is percent-encoded, and has none of these.
        path = re.sub(r"([\\\[\]{}*?])", r"\\\1", self.uri(folder))
        # Spark would start a job to find the schema.
        stored = pq.read_schema(open_file(parquet_files(folder)[0]))
        schema = pa.schema(
            (f.name, "str" if f.type == pa.string_view() else f.type) for f in stored
        )
        return self.spark.read.schema(from_arrow_schema(schema)).parquet(path)

    def write(self, frame: DataFrame, folder: AnyPath) -> None:
        self.write_parts([frame], folder)

    def write_parts(self, frames: Sequence[DataFrame], folder: AnyPath) -> None:
        for frame in frames:
            frame.write.mode("append").parquet(self.uri(folder))
        if self.name == EMBEDDED and not parquet_files(folder):
            # Sail writes no file for an empty result, which would leave readers without a schema.
            write_parquet(folder / "empty.parquet", to_arrow_schema(frames[0].schema).empty_table())

    @cached_property
    def is_local(self) -> bool:
        """Whether all of the work is done on this machine."""
        if self.name == "spark" and "PYSPARK_GATEWAY_PORT" in os.environ:
            return str(self.spark.conf.get("spark.master")).startswith("local")
        return self.name in (EMBEDDED, "spark") or self.name.startswith("local")

    @property
    def max_tasks(self) -> int:
        return 8 * CORES if self.is_local else 1000

    def run_tasks(self, tasks: Sequence[workers.Task], python_bound: bool) -> list[Any]:
        """Runs each task on a worker. Tasks `python_bound` would take turns if they were threads."""
        if not self.is_local:
            return workers.results(workers.on_cluster(tasks, self.spark))
        if python_bound and len(tasks) > 1:
            return workers.results(workers.in_processes(tasks, self._processes))
        return workers.results(workers.on_threads(tasks))

    @cached_property
    def _processes(self) -> Executor:
        from loky import ProcessPoolExecutor

        # With the time limit, workers do not outlive a parent that was killed.
        pool = ProcessPoolExecutor(CORES, timeout=60)
        self._cleanup.callback(pool.shutdown, kill_workers=True)
        return pool
