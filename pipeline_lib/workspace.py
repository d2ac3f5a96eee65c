"""The folder that holds all patient-level data, and how tables are published in it.

A stage writes into a folder of its own and then writes a manifest that points to it. Readers go
by manifests alone, so a table is whole or absent.
"""

import hashlib
import json
import logging
import shutil
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from filelock import FileLock
from pydantic_core import to_jsonable_python

from pipeline_lib.errors import InputError

FORMAT_VERSION = 1
log = logging.getLogger(__name__)
Summary = dict[str, Any]


def fingerprint(*parts: Any) -> str:
    text = json.dumps(to_jsonable_python(parts), sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:20]


@cache
def source_code(name: str) -> str:
    """A digest of one of our files or folders, so that a change of logic reruns its stages."""
    item = files("pipeline_lib").joinpath(name)
    if item.is_file():
        return hashlib.sha256(item.read_bytes()).hexdigest()
    children = sorted(child.name for child in item.iterdir() if child.name.endswith(".py"))
    return fingerprint([source_code(f"{name}/{child}") for child in children])


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a draft that takes the place of `path` only if the block ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_json(path: Path, value: Any) -> None:
    with replacing(path) as draft:
        draft.write_text(json.dumps(to_jsonable_python(value), ensure_ascii=False), "utf-8")


def read_json(path: Path) -> Any:
    return json.loads(path.read_text("utf-8"))


def parquet_files(folder: Path) -> list[Path]:
    return sorted(folder.glob("[!._]*.parquet"))


@dataclass(frozen=True)
class Table:
    """A published table. `path` is a folder of Parquet files."""

    name: str
    fingerprint: str
    path: Path
    rows: int
    summary: Summary

    def read(self, columns: list[str] | None = None, **options: Any) -> pa.Table:
        return pq.read_table(self.path, columns=columns, partitioning=None, **options)


class Workspace:
    def __init__(self, root: str | Path) -> None:
        if "://" in str(root):
            raise InputError(f"{root}: the workspace must be a local folder.")
        self.root = Path(root).expanduser().resolve()

    def folder(self, *parts: str) -> Path:
        folder = self.root.joinpath(*parts)
        folder.mkdir(parents=True, exist_ok=True)
        if parts and not (self.root / parts[0] / ".gitignore").exists():
            # Workspaces tend to lie in a checkout, and patient data must not be committed.
            (self.root / parts[0] / ".gitignore").write_text("*\n")
        return folder

    def lock(self, name: str) -> FileLock:
        return FileLock(self.folder("locks") / f"{name}.lock")

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(dir=self.folder("scratch")) as folder:
            yield Path(folder)

    def find(self, name: str, key: str) -> Table | None:
        """The table published under this fingerprint, if all of its files are still there."""
        path = self.root / "tables" / name / key / "manifest.json"
        if not path.exists():
            return None
        manifest = read_json(path)
        if manifest["format_version"] > FORMAT_VERSION:
            raise InputError(f"{path} was written by a newer Cohortline. Upgrade to read it.")
        folder = path.parent / manifest["folder"]
        if _sizes(folder) != manifest["files"]:
            return None
        return Table(name, key, folder, manifest["rows"], manifest["summary"])

    def stage(
        self, name: str, inputs: Any, logic: Sequence[str], write: Callable[[Path], Summary]
    ) -> Table:
        """Publishes what `write` puts in the folder it is given, unless that is already done.

        `write` may keep by-products, such as dropped rows, beside that folder.
        """
        key = fingerprint(name, inputs, [source_code(part) for part in logic])
        with self.lock(f"{name}-{key}"):
            if table := self.find(name, key):
                return table
            started = time.monotonic()
            home = self.folder("tables", name) / key
            shutil.rmtree(home, ignore_errors=True)  # what a killed attempt left
            folder = home / uuid.uuid4().hex[:8] / "data"
            folder.parent.mkdir(parents=True)
            summary = write(folder)
            if not parquet_files(folder):
                raise InputError(
                    f"The {name} stage ended without writing to {folder}. On a cluster, every "
                    "worker must see the workspace at this same path."
                )
            rows = sum(pq.read_metadata(file).num_rows for file in parquet_files(folder))
            manifest = {
                "format_version": FORMAT_VERSION,
                "folder": folder.relative_to(home).as_posix(),
                "files": _sizes(folder),
                "rows": rows,
                "summary": summary,
            }
            write_json(home / "manifest.json", manifest)
            log.info("  %s: %s rows in %.1f s", name, f"{rows:,}", time.monotonic() - started)
            return Table(name, key, folder, rows, to_jsonable_python(summary))


def _sizes(folder: Path) -> dict[str, int]:
    return {file.name: file.stat().st_size for file in parquet_files(folder)}
