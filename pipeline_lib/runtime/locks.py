"""Locks between the processes that share a workspace."""

import socket
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from pipeline_lib.runtime.lease import Lease
from pipeline_lib.runtime.s3 import S3Path
from pipeline_lib.runtime.storage import AnyPath


@dataclass(frozen=True)
class Locks:
    root: AnyPath  # of the workspace
    folder: Path  # on this host

    @property
    def domain(self) -> str:
        """Processes with the same value here can see each other's `local` locks."""
        if isinstance(self.root, S3Path):
            return f"{self.root} {socket.gethostname()}"
        return str(self.root)

    def local(self, name: str) -> FileLock:
        """Freed when its process dies."""
        return FileLock(self.folder / f"{name}.lock")

    def is_held(self, name: str) -> bool:
        with suppress(Timeout), self.local(name).acquire(blocking=False):
            return False
        return True

    def exclusive(self, name: str) -> AbstractContextManager:
        """For short work. It holds between hosts on S3 too."""
        if isinstance(self.root, S3Path):
            return Lease(self.root / f"locks/{name}")
        return self.local(name)
