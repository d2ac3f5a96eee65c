"""Fingerprints files by content, so that touching one rebuilds nothing and any edit does."""

import hashlib
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Protocol

from pipeline_lib.errors import InputError
from pipeline_lib.runtime.fingerprints import fingerprint
from pipeline_lib.runtime.storage import read_cached_json, write_json
from pipeline_lib.runtime.workspace import Workspace

# A file system's clock is coarse, so a second edit within this time may leave the same stamp.
SETTLED_SECONDS = 3


class Remote(Protocol):
    def digest(self) -> str: ...


Stored = Path | Remote


def digest(file: Stored) -> str:
    if not isinstance(file, Path):
        return file.digest()
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def stamp(file: Stored) -> str:
    """Changes with every edit, also one that puts the modification time back."""
    if not isinstance(file, Path):
        return file.digest()
    stat = file.stat()
    return f"{stat.st_ino} {stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}"


class Snapshot:
    """The digests of some files, and a way to tell that they still hold."""

    def __init__(self, files: Sequence[Stored], workspace: Workspace) -> None:
        local = {file: stamp(file) for file in files if isinstance(file, Path)}
        self.digests = dict(zip(files, _digests(files, workspace), strict=True))
        self._stamps = self.digests | local

    def require_unchanged(self) -> None:
        """Or rows of the new file would be kept for good under the old one's digest."""
        for file, before in self._stamps.items():
            if (isinstance(file, Path) and not file.is_file()) or stamp(file) != before:
                raise InputError(
                    f"{file} changed while it was being read. Run this again once it is complete."
                )


def _digests(files: Sequence[Stored], workspace: Workspace) -> list[str]:
    """A local file is read again only if its stamp has changed, as git does it."""
    local = [file for file in files if isinstance(file, Path)]
    memo = workspace.local_folder("digests") / f"{fingerprint(list(map(str, files[:1])))}.json"
    known = read_cached_json(memo) or {}
    started, keys = time.time(), {file: f"{file} {stamp(file)}" for file in local}
    found: dict[Stored, str] = {file: known[key] for file, key in keys.items() if key in known}
    if others := [file for file in files if file not in found]:
        with ThreadPoolExecutor() as pool:
            found.update(zip(others, pool.map(digest, others), strict=True))
        settled = [file for file in local if file.stat().st_ctime < started - SETTLED_SECONDS]
        if local:
            write_json(memo, {keys[file]: found[file] for file in settled})
    return [found[file] for file in files]
