"""The ingest stage: a source's files become one clean table in the workspace.

Workers read the files with pyarrow, not with the engine's readers, which swap columns between
files and mishandle encodings. They also write their own part, so the data is passed over once.
"""

import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from os.path import commonprefix

from pipeline_lib.privacy import masked_count
from pipeline_lib.readers.files import name_inside, stored_files
from pipeline_lib.runtime import workers
from pipeline_lib.runtime.digests import Snapshot
from pipeline_lib.runtime.engines import Engine
from pipeline_lib.runtime.shards import part_name
from pipeline_lib.runtime.storage import (
    AnyPath,
    open_dataset,
    parquet_writer,
    write_parquet,
)
from pipeline_lib.runtime.tables import Summary, Table, publish_table
from pipeline_lib.sources.ingest.cleaning import (
    DROPPED,
    KEPT,
    CleanedSource,
    cleaned,
    outputs_of,
    require_usable,
)
from pipeline_lib.sources.ingest.merging import write_merged
from pipeline_lib.sources.ingest.ordering import in_patient_order
from pipeline_lib.sources.ingest.row_counts import RowCounts
from pipeline_lib.sources.ingest.staging import batches_in, stage_in_folder
from pipeline_lib.sources.ingest.visits import with_visits
from pipeline_lib.sources.source import Partition, Source
from pipeline_lib.sources.validation import TableSpec
from pipeline_lib.study.base import Population

log = logging.getLogger(__name__)
MAX_NAMES = 60


def ingest(source: Source, engine: Engine) -> Table:
    spec, population = source.spec, source.population

    def write(folder: AnyPath) -> Summary:
        folders = _folders(spec, folder)
        with _partitions_to_clean(source, engine) as partitions:
            tasks = [
                partial(_write_part, spec, population, share, folders, part_name(number))
                for number, share in enumerate(workers.in_runs(partitions, engine.max_tasks))
            ]
            replies = engine.run_tasks(tasks, source.is_python_bound and not source.resolve)
        snapshot.require_unchanged()
        row_counts = RowCounts()
        for reply in replies:
            row_counts.add(reply)
        require_usable(source, row_counts, folders[DROPPED])
        for name, derive in source.derived.items():
            table = derive({name: open_dataset(one) for name, one in folders.items()})
            write_parquet(folder.with_name(name) / "part.parquet", table)
        if not spec.merge:
            return row_counts.summary() | {"derived": list(source.derived)}
        return row_counts.summary() | write_merged(engine, spec.merge, folders[KEPT], folder)

    keys = {"format", "encoding", "date_format", "max_dropped", "settings", "leave_out"}
    reading = population.model_dump(include=keys)
    stored = list(dict.fromkeys(one for file in source.files for one in stored_files(file)))
    snapshot = Snapshot(stored, engine.workspace, engine.run_many)
    files = [
        [name_inside(file), *map(snapshot.digests.get, stored_files(file))] for file in source.files
    ]
    table = publish_table(engine.workspace, spec.name, [files, source.settings, reading], write)
    log.info("  %s", quality_line(table.name, table.summary))
    if table.summary["dropped"]:
        log.info("    dropped rows: %s", table.path.with_name(DROPPED))
    for line in left_out_lines({**source.left_out, **table.summary["left_out"]}):
        log.info("    %s", line)
    return table


def _folders(spec: TableSpec, data: AnyPath) -> dict[str, AnyPath]:
    beside = {name: data.with_name(name) for name in outputs_of(spec)}
    return beside if spec.merge else beside | {KEPT: data}


def open_cleaned(table: Table, spec: TableSpec) -> CleanedSource:
    derived = {name: table.path.with_name(name) for name in table.summary.get("derived", [])}
    folders = _folders(spec, table.path) | derived
    return CleanedSource(table.summary, {name: open_dataset(one) for name, one in folders.items()})


def quality_line(name: str, summary: Summary) -> str:
    dropped = ", ".join(f"{rows:,} {reason}" for reason, rows in summary["dropped"].items())
    conflicts = summary.get("conflicts", {})
    disputed = ", ".join(
        f"{masked_count(count)} on {column}" for column, count in conflicts.items() if count
    )
    return (
        f"{name}: read {summary['read']:,} rows, kept {summary['kept']:,}"
        + (f"; dropped {dropped}" if dropped else "")
        + (f"; patients whose rows disagree: {disputed}" if disputed else "")
    )


def left_out_lines(left_out: Mapping[str, str]) -> list[str]:
    """A line for each reason, with the folder that its names share given once."""
    by_reason = defaultdict(list)
    for name, reason in sorted(left_out.items()):
        by_reason[reason].append(name)
    lines = []
    for reason, names in by_reason.items():
        folder = commonprefix(names).rpartition("/")[0]  # noqa: RUF071 - names may be s3://
        short = ", ".join(name.removeprefix(f"{folder}/") for name in names[:MAX_NAMES])
        more = f" and {len(names) - MAX_NAMES:,} more" if len(names) > MAX_NAMES else ""
        lines.append(f"left out ({reason}): {short}{more}" + f" in {folder}" * bool(folder))
    return lines


@contextmanager
def _partitions_to_clean(source: Source, engine: Engine) -> Iterator[list[Partition]]:
    partitions, added = source.partitions(engine.run_many), source.added(engine.run_many)
    with ExitStack() as stack:
        if source.visits:
            partitions = stack.enter_context(with_visits(source, partitions, engine))
        if source.resolve:
            scratch = stack.enter_context(engine.workspace.scratch())
            tasks = [
                partial(stage_in_folder, share, source.population.encoding, scratch, number)
                for number, share in enumerate(workers.in_runs(partitions, engine.max_tasks))
            ]
            engine.run_tasks(tasks, source.is_python_bound)
            partitions = source.resolve(batches_in(scratch))
        yield partitions + added


def _write_part(
    spec: TableSpec,
    population: Population,
    partitions: Sequence[Partition],
    folders: Mapping[str, AnyPath],
    file_name: str,
) -> RowCounts:
    row_counts = RowCounts()
    with ExitStack() as stack:
        writers = {
            name: stack.enter_context(parquet_writer(folders[name] / file_name, schema))
            for name, schema in outputs_of(spec).items()
        }
        if "patient_id" in spec.repetitive and not spec.merge:
            writers[KEPT] = stack.enter_context(in_patient_order(writers[KEPT]))
        for name, table in cleaned(spec, population, partitions, row_counts):
            workers.raise_if_cancelled()
            writers[name](table)
    return row_counts
