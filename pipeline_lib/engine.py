"""The two engines that run data stages: Sail in this process, or Apache Spark."""

import json
import os
import re
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Self
from unittest.mock import patch

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import to_arrow_schema

from pipeline_lib.errors import InputError
from pipeline_lib.workspace import Workspace, parquet_files

EMBEDDED = "embedded"
_SPARK = r"spark|yarn|local(\[.+\])?|(spark|k8s|sc)://.+"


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
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    @cached_property
    def spark(self) -> SparkSession:
        # PySpark notes in the environment which API is in use; a later session may use the other.
        self._cleanup.enter_context(patch.dict(os.environ))
        if self.name == EMBEDDED:
            session = SparkSession.builder.remote(self._start_sail()).create()
        elif self.name.startswith("sc://"):
            session = SparkSession.builder.remote(self.name).create()
        else:
            session = self._start_spark()
        self._cleanup.callback(session.stop)
        return session

    def _start_sail(self) -> str:
        spill = self._cleanup.enter_context(self.workspace.scratch())
        os.environ.setdefault("RUST_LOG", "error")
        os.environ.setdefault("SAIL_RUNTIME__TEMPORARY_FILES__PATHS", json.dumps([str(spill)]))
        from pysail.spark import SparkConnectServer

        server = SparkConnectServer(ip="127.0.0.1", port=0)
        server.start()
        self._cleanup.callback(server.stop)
        assert server.listening_address is not None
        return f"sc://127.0.0.1:{server.listening_address[1]}"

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
        defaults = {"spark.app.name": "cohortline", "spark.ui.showConsoleProgress": "false"}
        if conf.get("spark.master", "local").startswith("local"):
            os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
            defaults |= {
                "spark.driver.host": "127.0.0.1",
                "spark.driver.bindAddress": "127.0.0.1",
                "spark.driver.memory": "4g",
                "spark.ui.enabled": "false",
                "spark.local.dir": str(self.workspace.folder("scratch")),
                "spark.sql.shuffle.partitions": str(4 * (os.cpu_count() or 1)),
            }
        for key, value in defaults.items():
            conf.setIfMissing(key, value)
        return SparkSession.builder.config(conf=conf).getOrCreate()

    def read(self, folder: Path) -> DataFrame:
        if self.name == EMBEDDED:
            return self.spark.read.parquet(folder.as_uri())
        return self.spark.read.parquet("file:" + re.sub(r"([\\\[\]{}*?])", r"\\\1", str(folder)))

    def write(self, frame: DataFrame, folder: Path) -> None:
        frame.write.parquet(folder.as_uri() if self.name == EMBEDDED else f"file:{folder}")
        if self.name == EMBEDDED and not parquet_files(folder):
            # Sail writes no file for an empty result, which would leave readers without a schema.
            folder.mkdir(exist_ok=True)
            pq.write_table(to_arrow_schema(frame.schema).empty_table(), folder / "empty.parquet")

    def run_tasks(self, tasks: Sequence[Callable[[], Any]]) -> list[Any]:
        """Runs each task on a worker. Results travel as JSON, and so does an InputError."""

        def run(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            for batch in batches:
                for number in batch["id"].to_pylist():
                    try:
                        reply = {"number": number, "result": tasks[number]()}
                    except InputError as error:
                        reply = {"number": number, "error": str(error)}
                    yield pa.record_batch({"reply": [json.dumps(reply)]})

        partitions = min(len(tasks), 4 * (os.cpu_count() or 1) if self.name == EMBEDDED else 1000)
        numbers = self.spark.range(0, len(tasks), 1, partitions)
        replies = [
            json.loads(row.reply) for row in numbers.mapInArrow(run, "reply string").collect()
        ]
        replies.sort(key=lambda reply: reply["number"])
        for reply in replies:
            if "error" in reply:
                raise InputError(reply["error"])
        return [reply["result"] for reply in replies]
