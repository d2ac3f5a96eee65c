"""The ingest stage: a source's files become one clean table in the workspace.

Workers read the files with pyarrow, not with the engine's readers, which swap columns between
files and mishandle encodings. They also write their own part, so the data is passed over once.
"""

import logging
from collections.abc import Sequence
from functools import partial

from pipeline_lib.engine import Engine
from pipeline_lib.privacy import shown
from pipeline_lib.sources.digests import digests
from pipeline_lib.sources.sieve import Shape
from pipeline_lib.sources.source import DROPPED, Piece, Source, Tally, cleaned
from pipeline_lib.storage import Place, parquet_writer, read_parquet, remove, write_parquet
from pipeline_lib.study.base import Population
from pipeline_lib.workers import check_in
from pipeline_lib.workspace import Summary, Table

log = logging.getLogger(__name__)
LOGIC = ["sources", "icd.py", "study/codes.py", "study/headings.py"]


def ingest(source: Source, engine: Engine) -> Table:
    merge = source.shape.merge

    def write(folder: Place) -> Summary:
        rows = folder.with_name("rows") if merge else folder
        dropped = folder.with_name("dropped")
        tasks = [
            partial(
                _write_part, source.shape, source.population, pieces, rows / name, dropped / name
            )
            for number, pieces in enumerate(_shares(source.pieces(), engine.most_tasks))
            for name in [f"part-{number:05}.parquet"]
        ]
        tally = Tally()
        for summary in engine.run_tasks(tasks, source.is_parsed_in_python):
            tally.add(summary)
        tally.require_usable(source, dropped)
        if not merge:
            return tally.summary()
        merged, facts = merge(read_parquet(rows))
        write_parquet(folder / "merged.parquet", merged)
        remove(rows)
        return tally.summary() | facts

    reading = source.population.model_dump(
        include={"format", "encoding", "date_format", "max_dropped"}
    )
    inputs = [digests(source.files, engine.workspace), source.settings, reading]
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


def _shares(pieces: list[Piece], most: int) -> list[list[Piece]]:
    """Runs of neighbours, so that thousands of small files do not become thousands of parts."""
    count = min(len(pieces), most)
    return [pieces[len(pieces) * n // count : len(pieces) * (n + 1) // count] for n in range(count)]


def _write_part(
    shape: Shape,
    population: Population,
    pieces: Sequence[Piece],
    kept_file: Place,
    dropped_file: Place,
) -> Summary:
    tally = Tally()
    with (
        parquet_writer(kept_file, shape.packed) as keep,
        parquet_writer(dropped_file, DROPPED) as drop,
    ):
        for kept, dropped in cleaned(shape, population, pieces, tally):
            check_in()
            keep(kept)
            drop(dropped)
    return tally.summary()
