"""The place that holds all patient-level data, and how tables are published in it.

A stage writes into a folder of its own and then writes a manifest that points to it. Readers go
by manifests alone, so a table is whole or absent, and nothing has to be renamed.
"""

import getpass
import hashlib
import json
import logging
import socket
import stat
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any

import pyarrow as pa
from filelock import FileLock, Timeout
from pydantic_core import to_jsonable_python

from pipeline_lib.errors import InputError
from pipeline_lib.runtime import storage
from pipeline_lib.runtime.s3 import S3Path
from pipeline_lib.runtime.storage import AnyPath, read_cached_json, write_json

FORMAT_VERSION = 1
STAMP = "cohortline.json"
PARTS = ["tables", "fits", "retrains", "latest", "scores", "explanations", "demo"]
PARTS += ["mlflow.db", "mlartifacts", "scratch", "temporary", "digests", "locks", "busy"]
log = logging.getLogger(__name__)
Summary = dict[str, Any]


def fingerprint(*parts: Any) -> str:
    text = json.dumps(to_jsonable_python(parts), sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:20]


@cache
def source_code() -> str:
    """A digest of all our files, so that after any change of logic nothing stale is used."""

    def digests(folder: Traversable) -> Iterator[tuple[str, Any]]:
        for item in folder.iterdir():
            if item.name.endswith((".py", ".yaml")):
                yield item.name, hashlib.sha256(item.read_bytes()).hexdigest()
            elif item.is_dir() and item.name != "__pycache__":
                yield item.name, dict(digests(item))

    return fingerprint(dict(digests(files("pipeline_lib"))))


def _make_private(part: Path) -> None:
    with suppress(PermissionError):  # it is another user's, who has let this one in
        mode = storage.private_mode(part.parent)
        part.chmod(mode if part.is_dir() else mode & 0o666)


@dataclass(frozen=True)
class Table:
    """A published table. `path` is a folder of Parquet files."""

    name: str
    fingerprint: str
    path: AnyPath
    rows: int
    summary: Summary

    def read(self, columns: list[str] | None = None, **options: Any) -> pa.Table:
        return storage.read_parquet(self.path, columns, **options)


class Workspace:
    def __init__(self, root: str | AnyPath) -> None:
        root = storage.as_path(root)
        self.root: AnyPath = root.resolve() if isinstance(root, Path) else root

    def exists(self) -> bool:
        return (self.root / STAMP).is_file()

    @cached_property
    def _opened(self) -> AnyPath:
        stamp = self.root / STAMP
        if (stamped := read_cached_json(stamp)) is None:
            # `clean` empties these folders, so they must not be somebody's own.
            taken = [
                n for n in ("tables", "fits", "scratch", "retrains") if (self.root / n).is_dir()
            ]
            if taken and not stamp.is_file():
                raise InputError(
                    f"{self.root} is no workspace, yet has a folder {taken[0]}. Name another."
                )
            if isinstance(self.root, Path) and not self.root.exists():
                self.root.mkdir(parents=True, exist_ok=True)
                _make_private(self.root)
            write_json(stamp, {"format_version": FORMAT_VERSION})
        elif stamped["format_version"] > FORMAT_VERSION:
            raise InputError(f"{self.root} was written by a newer Cohortline. Upgrade to use it.")
        # Not the root, which may be a folder of the user's with other things in it.
        for part in (self.root / name for name in PARTS):
            if isinstance(part, Path) and part.exists() and part.stat().st_mode & stat.S_IRWXO:
                _make_private(part)
        return self.root

    def folder(self, name: str) -> AnyPath:
        assert name in PARTS
        folder = self._opened / name
        if isinstance(folder, Path) and not folder.exists():
            folder.mkdir(exist_ok=True)
            _make_private(folder)
            # Workspaces tend to lie in a checkout, and patient data must not be committed.
            storage.write(folder / ".gitignore", b"*\n")
        return folder

    def local_folder(self, name: str) -> Path:
        """For what has to be on a disk. With a workspace on S3, that is this host's own."""
        if isinstance(self.root, Path):
            return Path(str(self.folder(name)))
        home = Path(
            tempfile.gettempdir(), f"cohortline-{getpass.getuser()}-{fingerprint(str(self.root))}"
        )
        home.mkdir(mode=0o700, exist_ok=True)
        (home / name).mkdir(exist_ok=True)
        return home / name

    @property
    def lock_domain(self) -> str:
        """Processes with the same value here can see each other's `lock`s."""
        return (
            str(self.root) if isinstance(self.root, Path) else f"{self.root} {socket.gethostname()}"
        )

    def lock(self, name: str) -> FileLock:
        """Freed when its process dies."""
        return FileLock(self.local_folder("locks") / f"{name}.lock")

    def is_locked(self, name: str) -> bool:
        with suppress(Timeout), self.lock(name).acquire(blocking=False):
            return False
        return True

    def exclusive(self, name: str) -> AbstractContextManager:
        """A lock for short work, which holds between hosts on S3 too."""
        if isinstance(self.root, S3Path):
            return (self.root / f"locks/{name}").lease()
        return self.lock(name)

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Keeps `clean` away."""
        marker = self.folder("busy") / uuid.uuid4().hex
        with self.lock(marker.name):
            with self.exclusive("clean"):
                write_json(marker, {"domain": self.lock_domain, "since": time.time()})
            try:
                yield
            finally:
                marker.unlink(missing_ok=True)

    @contextmanager
    def scratch(self) -> Iterator[AnyPath]:
        """A folder that the engine's workers can reach too."""
        folder = self.folder("scratch") / uuid.uuid4().hex
        try:
            yield folder
        finally:
            storage.remove(folder)

    @contextmanager
    def local_scratch(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(dir=self.local_folder("temporary")) as folder:
            yield Path(folder)

    def find(self, name: str, key: str) -> Table | None:
        """The table published under this fingerprint, if its files are all there and intact."""
        path = self.folder("tables") / f"{name}/{key}/manifest.json"
        if not (manifest := read_cached_json(path)):
            return None
        folder = path.parent / manifest["folder"]
        if storage.parquet_sizes(folder) != manifest["files"]:
            return None
        # With the by-products. An object on S3 is whole or absent.
        local = folder.parent.rglob("[!._]*.parquet") if isinstance(folder, Path) else []
        if not all(map(storage.is_intact, local)):
            return None
        return Table(name, key, folder, manifest["rows"], manifest["summary"])

    def stage(self, name: str, inputs: Any, write: Callable[[AnyPath], Summary]) -> Table:
        """Publishes what `write` puts in the folder it is given, unless that is already done.

        `write` may keep by-products, such as dropped rows, beside that folder.
        """
        key = fingerprint(name, inputs, source_code())
        with self.lock(f"{name}-{key}"):
            if table := self.find(name, key):
                return table
            started, home = time.monotonic(), self.folder("tables") / f"{name}/{key}"
            if isinstance(home, Path):
                storage.remove(home)  # a failed attempt; on S3 it may be another host's live one
            attempt = f"{uuid.uuid4().hex[:8]}/data"
            summary = write(folder := home / attempt)
            if not (written := storage.parquet_sizes(folder)):
                raise InputError(
                    f"The {name} stage ended without writing to {folder}. On a cluster, every "
                    "worker must see the workspace at this same path."
                )
            rows = sum(rows for *_, rows in storage.row_groups(folder))
            manifest = {"folder": attempt, "files": written, "rows": rows, "summary": summary}
            write_json(home / "manifest.json", manifest)
            log.info("  built %s in %.1f s", name, time.monotonic() - started)
            return Table(name, key, folder, rows, to_jsonable_python(summary))
