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

from pipeline_lib import workers
from pipeline_lib.engine import Engine
from pipeline_lib.privacy import shown
from pipeline_lib.sources.archives import ZipPath
from pipeline_lib.sources.cleaning import (
    DROPPED,
    KEPT,
    Cleaned,
    cleaned,
    outputs_of,
    require_usable,
)
from pipeline_lib.sources.digests import Snapshot
from pipeline_lib.sources.files import stored_files
from pipeline_lib.sources.sieve import Shape
from pipeline_lib.sources.source import Piece, Source
from pipeline_lib.sources.spool import batches_in, spool_to_folder
from pipeline_lib.sources.tally import Tally
from pipeline_lib.storage import Place, open_dataset, parquet_writer, read_parquet, write_parquet
from pipeline_lib.study.base import Population
from pipeline_lib.workspace import Summary, Table

log = logging.getLogger(__name__)
MOST_NAMES = 60


def ingest(source: Source, engine: Engine) -> Table:
    shape, population = source.shape, source.population

    def write(folder: Place) -> Summary:
        folders = _folders(shape, folder)
        with _pieces_to_clean(source, engine) as pieces:
            tasks = [
                partial(_write_part, shape, population, share, folders, f"part-{number:05}.parquet")
                for number, share in enumerate(_shares(pieces, engine.most_tasks))
            ]
            replies = engine.run_tasks(tasks, source.is_parsed_in_python and not source.resolve)
        snapshot.require_unchanged()
        tally = Tally()
        for reply in replies:
            tally.add(reply)
        require_usable(source, tally, folders[DROPPED])
        if not shape.merge:
            return tally.summary()
        merged, facts = shape.merge(read_parquet(folders[KEPT]))
        write_parquet(folder / "merged.parquet", merged)
        return tally.summary() | facts

    reading = population.model_dump(include={"format", "encoding", "date_format", "max_dropped"})
    stored = list(dict.fromkeys(one for file in source.files for one in stored_files(file)))
    snapshot = Snapshot(stored, engine.workspace)
    files = [
        [isinstance(file, ZipPath) and file.member, *map(snapshot.digests.get, stored_files(file))]
        for file in source.files
    ]
    table = engine.workspace.stage(shape.name, [files, source.settings, reading], write)
    log.info("  %s", quality_line(table.name, table.summary))
    if table.summary["dropped"]:
        log.info("    dropped rows: %s", table.path.with_name(DROPPED))
    for line in left_out_lines({**source.left_out, **table.summary["left_out"]}):
        log.info("    %s", line)
    return table


def _folders(shape: Shape, data: Place) -> dict[str, Place]:
    beside = {name: data.with_name(name) for name in outputs_of(shape)}
    return beside if shape.merge else beside | {KEPT: data}


def as_cleaned(table: Table, shape: Shape) -> Cleaned:
    outputs = {name: open_dataset(folder) for name, folder in _folders(shape, table.path).items()}
    return Cleaned(table.summary, outputs)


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


def left_out_lines(left_out: Mapping[str, str]) -> list[str]:
    """A line for each reason, with the folder that its names share given once."""
    by_reason = defaultdict(list)
    for name, reason in sorted(left_out.items()):
        by_reason[reason].append(name)
    lines = []
    for reason, names in by_reason.items():
        folder = commonprefix(names).rpartition("/")[0]  # noqa: RUF071 - names may be s3://
        short = ", ".join(name.removeprefix(f"{folder}/") for name in names[:MOST_NAMES])
        more = f" and {len(names) - MOST_NAMES:,} more" if len(names) > MOST_NAMES else ""
        lines.append(f"left out ({reason}): {short}{more}" + f" in {folder}" * bool(folder))
    return lines


def _shares(pieces: list[Piece], most: int) -> list[list[Piece]]:
    """Runs of neighbours, so that thousands of small files do not become thousands of parts."""
    count = min(len(pieces), most)
    return [pieces[len(pieces) * n // count : len(pieces) * (n + 1) // count] for n in range(count)]


@contextmanager
def _pieces_to_clean(source: Source, engine: Engine) -> Iterator[list[Piece]]:
    if not source.resolve:
        yield source.pieces()
        return
    with engine.workspace.scratch() as scratch:
        tasks = [
            partial(spool_to_folder, share, source.population.encoding, scratch, number)
            for number, share in enumerate(_shares(source.pieces(), engine.most_tasks))
        ]
        engine.run_tasks(tasks, source.is_parsed_in_python)
        yield source.resolve(batches_in(scratch))


def _write_part(
    shape: Shape,
    population: Population,
    pieces: Sequence[Piece],
    folders: Mapping[str, Place],
    file_name: str,
) -> Summary:
    tally = Tally()
    with ExitStack() as stack:
        writers = {
            name: stack.enter_context(parquet_writer(folders[name] / file_name, schema))
            for name, schema in outputs_of(shape).items()
        }
        for name, table in cleaned(shape, population, pieces, tally):
            workers.check_in()
            writers[name](table)
    return vars(tally)
