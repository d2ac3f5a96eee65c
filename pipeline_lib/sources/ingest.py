"""The ingest stage: a source's files become one clean table in the workspace.

Workers read the files with pyarrow, not with the engine's readers, which swap columns between
files and mishandle encodings. They also write their own part, so the data is passed over once.
"""

import logging
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

import pyarrow.parquet as pq

from pipeline_lib.engine import Engine
from pipeline_lib.privacy import shown
from pipeline_lib.sources.files import digests
from pipeline_lib.sources.source import DROPPED, Piece, Source, Tally
from pipeline_lib.storage import Place, remove, replacing
from pipeline_lib.workspace import Summary, Table

log = logging.getLogger(__name__)
LOGIC = ["sources", "icd.py", "study/codes.py", "study/headings.py"]
Merge = Callable[[Engine, Place, Place], Summary]


def ingest(source: Source, engine: Engine, merge: Merge | None = None) -> Table:
    """`merge`, if given, turns the folder of clean rows into the table's folder."""

    def write(folder: Place) -> Summary:
        rows = folder.with_name("rows") if merge else folder
        dropped = folder.with_name("dropped")
        tasks = [
            partial(_write_piece, source, piece, rows / name, dropped / name)
            for number, piece in enumerate(source.pieces())
            for name in [f"part-{number:05}.parquet"]
        ]
        tally = Tally()
        for summary in engine.run_tasks(tasks):
            tally.add(summary)
        tally.require_usable(source, dropped)
        if not merge:
            return tally.summary()
        merged = merge(engine, rows, folder)
        remove(rows)
        return tally.summary() | merged

    reading = source.population.model_dump(
        include={"format", "encoding", "date_format", "max_dropped"}
    )
    inputs = [digests(source.files), source.settings, reading]
    table = engine.workspace.stage(source.shape.name, inputs, LOGIC, write)
    log.info("  %s", quality_line(table.name, table.summary))
    if table.summary["dropped"]:
        log.info("    dropped rows: %s", table.path.with_name("dropped"))
    return table


def quality_line(name: str, summary: Summary) -> str:
    dropped = ", ".join(f"{rows:,} {reason}" for reason, rows in summary["dropped"].items())
    conflicts = summary.get("conflicts", {})
    disputed = ", ".join(
        f"{shown(count)} on {column}" for column, count in conflicts.items() if count
    )
    return (
        f"{name}: read {summary['read']:,} rows, kept {summary['kept']:,}"
        + (f"; dropped {dropped}" if dropped else "")
        + (f"; patients whose rows disagree: {disputed}" if disputed else "")
    )


def _write_piece(source: Source, piece: Piece, kept_file: Place, dropped_file: Place) -> Summary:
    tally = Tally()
    with ExitStack() as stack:
        # Drafts, so that a retried or speculative task cannot leave half a file.
        kept_writer, dropped_writer = (
            stack.enter_context(pq.ParquetWriter(stack.enter_context(replacing(file)), schema))
            for file, schema in [(kept_file, source.shape.schema), (dropped_file, DROPPED)]
        )
        for kept, dropped in source.cleaned(piece, tally):
            kept_writer.write_table(kept)
            if len(dropped):
                dropped_writer.write_table(dropped)
    return tally.summary()
