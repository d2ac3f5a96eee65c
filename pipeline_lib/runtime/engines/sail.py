"""Sail, a Spark Connect server that runs in this process and needs no Java."""

import atexit
import json
import os
import signal
import sys
from collections.abc import Sequence
from typing import Any, cast

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import to_arrow_schema

from pipeline_lib.runtime.engines.base import Engine
from pipeline_lib.runtime.s3 import S3Path, ca_bundle, kms_key, object_store_options
from pipeline_lib.runtime.storage import AnyPath, parquet_files, write_parquet

# Servers that end with the process. Freeing one would wait for its query.
_abandoned: list[object] = []


class SailEngine(Engine):
    MAX_EVENTS = 40_000_000  # its joins cannot spill to disk
    MAX_GATHERED = 100_000

    def uri(self, folder: AnyPath) -> str:
        return folder.as_uri() + "/"

    def write_parts(self, frames: Sequence[DataFrame], folder: AnyPath) -> None:
        super().write_parts(frames, folder)
        if not parquet_files(folder):
            # Sail writes no file for an empty result, which would leave readers without a schema.
            write_parquet(folder / "empty.parquet", to_arrow_schema(frames[0].schema).empty_table())

    def _configure(self) -> None:
        spill = self._cleanup.enter_context(self.workspace.local_scratch())
        os.environ.setdefault("RUST_LOG", "error")
        os.environ.setdefault("SAIL_RUNTIME__TEMPORARY_FILES__PATHS", json.dumps([str(spill)]))
        # Or its allocator would keep gigabytes that training then lacks.
        os.environ.setdefault("MIMALLOC_PURGE_DELAY", "0")
        # A row group is what a task takes, and what a scan can skip.
        os.environ.setdefault("SAIL_PARQUET__MAX_ROW_GROUP_SIZE", str(1 << 17))
        os.environ.setdefault("SAIL_PARQUET__COMPRESSION", "snappy")
        if isinstance(self.workspace.root, S3Path):
            os.environ.update(_s3_settings(self.workspace.root.bucket))

    def _start(self) -> SparkSession:
        self._configure()
        from pysail.spark import SparkConnectServer

        server = SparkConnectServer(ip="127.0.0.1", port=0)
        server.start()
        self._cleanup.push(
            lambda kind, *_: _abandon(server) if _is_interruption(kind) else server.stop()
        )
        assert server.listening_address is not None
        builder = SparkSession.builder.remote(f"sc://127.0.0.1:{server.listening_address[1]}")
        # Or the client walks the stack for each expression, to tell Sail where it was written.
        session = builder.config("spark.python.sql.dataFrameDebugging.enabled", "false").create()
        if sys.platform != "win32":
            # Sail's handler would keep Ctrl-C from ending a wait for other threads.
            signal.siginterrupt(signal.SIGINT, True)
        # A busy Sail answers no request, not even one to stop. After Ctrl-C it is only hung up on.
        client: Any = session.client
        client.interrupt_operation = lambda _: None
        self._cleanup.push(
            lambda kind, *_: client._channel.close() if _is_interruption(kind) else session.stop()
        )
        return session


def _s3_settings(bucket: str) -> dict[str, str]:
    """Sail finds and renews credentials as boto3 does, but has other names for the rest."""
    options = object_store_options(bucket)
    further = {
        "AWS_ENDPOINT": options.pop("AWS_ENDPOINT_URL", None),
        "AWS_SERVER_SIDE_ENCRYPTION": kms_key() and "aws:kms",
        "AWS_SSE_KMS_KEY_ID": kms_key(),
        "SSL_CERT_FILE": ca_bundle(),
    }
    return options | {name: value for name, value in further.items() if value}


class _SailsExitHandler:
    """Equals that function, which Sail does not export."""

    def __eq__(self, other: object) -> bool:
        return getattr(other, "__name__", None) == "_shutdown_telemetry"


def _abandon(server: object) -> None:
    _abandoned.append(server)
    # It would hold the GIL and wait for threads that are scoring, and so for ever.
    atexit.unregister(cast(Any, _SailsExitHandler()))


def _is_interruption(kind: type[BaseException] | None) -> bool:
    return kind is not None and not issubclass(kind, Exception)
