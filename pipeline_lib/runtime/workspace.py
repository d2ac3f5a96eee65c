"""The folders that hold all patient-level data."""

import getpass
import stat
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path

from pipeline_lib.errors import InputError
from pipeline_lib.runtime import storage
from pipeline_lib.runtime.fingerprints import fingerprint
from pipeline_lib.runtime.locks import Locks
from pipeline_lib.runtime.storage import AnyPath, read_cached_json, write_json

FORMAT_VERSION = 1
STAMP = "cohortline.json"
PARTS = ["tables", "fits", "retrains", "latest", "scores", "explanations", "demo"]
PARTS += ["mlflow.db", "mlartifacts", "scratch", "temporary", "digests", "locks", "busy"]


def _make_private(part: Path) -> None:
    with suppress(PermissionError):  # it is another user's, who has let this one in
        mode = storage.private_mode(part.parent)
        part.chmod(mode if part.is_dir() else mode & 0o666)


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
    def locks(self) -> Locks:
        return Locks(self.root, self.local_folder("locks"))

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Keeps `clean` away."""
        marker = self.folder("busy") / uuid.uuid4().hex
        with self.locks.local(marker.name):
            with self.locks.exclusive("clean"):
                write_json(marker, {"domain": self.locks.domain, "since": time.time()})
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
