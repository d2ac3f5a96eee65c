"""Writes scores to the file that the user named, all at once or not at all."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path, PurePath
from typing import Any

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from pipeline_lib.errors import InputError
from pipeline_lib.kinds.studies import Study
from pipeline_lib.readers.files import stored_files
from pipeline_lib.readers.listing import list_files
from pipeline_lib.readers.values import as_plain_text
from pipeline_lib.runtime.storage import AnyPath, as_path, replacing
from pipeline_lib.runtime.workspace import Workspace
from pipeline_lib.study.settings import GLUE, POSTGRES, is_location
from pipeline_lib.workflow.workbook import MAX_ROWS, write_workbook

SCORE_FILES = (".parquet", ".csv", ".xlsx", "")


def check_destination(out: AnyPath, study: Study, suffixes: tuple[str, ...] = SCORE_FILES) -> None:
    if out.is_dir():
        raise InputError(
            f"--out {out} is a folder. Name a file, such as {out / f'out{suffixes[0]}'}."
        )
    if out.suffix.lower() not in suffixes:
        raise InputError(f"--out {out}: this is written as {' or '.join(filter(None, suffixes))}.")
    target, locations = _real(out), list(_paths_in(study.model_dump(exclude={"scoring"})))
    among = any(
        f"{target}/".startswith(f"{source}/") or PurePath(target).match(source)
        for source in (_real(as_path(one)) for one in locations if not one.startswith(GLUE))
    )
    if among or (out.is_file() and target in map(_real, _files_at(locations))):
        raise InputError(f"--out {out} lies among the study's sources. Name another place.")


def _files_at(locations: list[str]) -> Iterator[AnyPath]:
    """A link or a deep glob reads files that lie elsewhere than its path says."""
    for location in locations:
        with suppress(InputError):  # another population's files need not be here
            for file in list_files([location]).files:
                yield from (one for one in stored_files(file) if isinstance(one, AnyPath))


def _real(where: AnyPath) -> str:
    return str(where.resolve() if isinstance(where, Path) else where)


def _paths_in(settings: Any) -> Iterator[str]:
    if isinstance(settings, dict | list):
        for value in settings.values() if isinstance(settings, dict) else settings:
            yield from _paths_in(value)
    elif is_location(settings) and not settings.startswith(POSTGRES):
        yield settings


def require_room(out: AnyPath | None, rows: int) -> None:
    if out and out.suffix.lower() == ".xlsx" and rows > MAX_ROWS:
        raise InputError(f"A worksheet holds {MAX_ROWS:,} rows. Use --top, or write .csv.")


def publish(
    scores: Iterable[pa.Table],
    schema: pa.Schema,
    out: AnyPath,
    workspace: Workspace,
    about: list[str],
) -> None:
    """Only a workbook has a place for the lines `about` the scores."""
    if out.suffix.lower() == ".xlsx":
        with replacing(out) as draft, workspace.local_scratch() as scratch:
            return write_workbook(draft, scores, schema, about, scratch)
    as_csv = out.suffix.lower() == ".csv"
    new_writer = pyarrow.csv.CSVWriter if as_csv else pq.ParquetWriter
    with replacing(out) as draft, new_writer(draft, schema) as writer:
        for table in scores:
            writer.write_table(as_plain_text(table) if as_csv else table)
