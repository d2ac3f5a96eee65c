"""Runs tasks that read and write their own files: on threads, in processes, or on a cluster."""

import json
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Executor, ThreadPoolExecutor
from threading import Event
from typing import Any

import pyarrow as pa
from pyspark.sql import SparkSession

from pipeline_lib.errors import InputError

CORES = pa.cpu_count()
Task = Callable[[], Any]
Reply = dict[str, Any]
_interrupted = Event()


def raise_if_cancelled() -> None:
    """A long task calls this often, since nothing can end a thread from outside."""
    if _interrupted.is_set():
        raise CancelledError


def _reply(task: Task) -> Reply:
    """An InputError travels as a reply, so that the first file's is the one that is shown."""
    try:
        return {"result": task()}
    except InputError as error:
        return {"error": str(error)}


def results(replies: list[Reply]) -> list[Any]:
    for reply in replies:
        if "error" in reply:
            raise InputError(reply["error"])
    return [reply["result"] for reply in replies]


def on_threads(tasks: Sequence[Task]) -> list[Reply]:
    _interrupted.clear()
    with ThreadPoolExecutor(CORES) as pool:
        try:
            replies = list(pool.map(_reply, tasks))
        except BaseException:
            _interrupted.set()
            raise
    pa.default_memory_pool().release_unused()
    return replies


def in_processes(tasks: Sequence[Task], pool: Executor) -> list[Reply]:
    # Not `map`: it cancels futures on an interruption, and loky then fails to kill their workers.
    return [future.result() for future in [pool.submit(_reply, task) for task in tasks]]


def on_cluster(tasks: Sequence[Task], spark: SparkSession) -> list[Reply]:
    def run(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            replies = [json.dumps(_reply(tasks[number])) for number in batch["id"].to_pylist()]
            yield batch.append_column("reply", pa.array(replies, pa.string()))

    numbers = spark.range(0, len(tasks), 1, max(len(tasks), 1))
    rows = numbers.mapInArrow(run, "id long, reply string").collect()
    return [json.loads(row.reply) for row in sorted(rows)]
