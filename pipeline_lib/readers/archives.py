"""A zip file as a folder. Unlike `zipfile.Path`, these paths can be sent to a worker."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import PurePosixPath
from typing import IO, NamedTuple
from zipfile import BadZipFile, ZipFile, ZipInfo

import pyarrow as pa

from pipeline_lib.errors import InputError
from pipeline_lib.runtime.digests import stamp
from pipeline_lib.runtime.storage import AnyPath, open_file

# Parquet files and workbooks are not read from front to back, and so are unpacked into memory.
MAX_IN_MEMORY = 2 << 30


@dataclass(frozen=True)
class ZipPath:
    archive: AnyPath
    member: str = ""

    def __str__(self) -> str:
        return f"{self.archive}/{self.member}".rstrip("/")

    def __truediv__(self, name: str) -> "ZipPath":
        return ZipPath(self.archive, f"{self.member}/{name}".strip("/"))

    @property
    def name(self) -> str:
        return PurePosixPath(str(self)).name

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.member).suffix

    @property
    def _contents(self) -> "_Contents":
        return _open(self.archive, stamp(self.archive))

    def is_file(self) -> bool:
        return self.member in self._contents.files

    def is_dir(self) -> bool:
        return not self.member or self.member in self._contents.folders

    def entries(self) -> dict["ZipPath", bool]:
        """Each child, and whether it is a folder."""
        folders = self._contents.folders
        return {
            ZipPath(self.archive, name): name in folders for name in folders.get(self.member, ())
        }

    def _stream(self) -> IO[bytes]:
        contents = self._contents
        try:
            return contents.archive.open(contents.files[self.member])
        except RuntimeError:
            raise InputError(
                "it has a password, or a rare kind of compression. Unpack the archive first."
            ) from None

    def stream(self) -> pa.NativeFile:
        return pa.PythonFile(self._stream(), "r")

    def read_bytes(self) -> bytes:
        if self._contents.files[self.member].file_size > MAX_IN_MEMORY:
            raise InputError(f"it is over {MAX_IN_MEMORY >> 30} GiB. Unpack the archive first.")
        with self._stream() as stream:
            return stream.read()


class _Contents(NamedTuple):
    archive: ZipFile
    files: dict[str, ZipInfo]
    folders: dict[str, set[str]]  # the children of each


@lru_cache(maxsize=8)
def _open(file: AnyPath, stamp: str) -> _Contents:
    """Kept open, so that an archive of many files has its directory read once."""
    try:
        archive = ZipFile(open_file(file))
    except (BadZipFile, OSError) as error:
        raise InputError(f"{file} cannot be read as a zip file: {error}") from None
    # Windows may write backslashes.
    named = [(one.filename.replace("\\", "/"), one) for one in archive.infolist()]
    named = [(str(PurePosixPath(name.lstrip("/"))), one) for name, one in named if name[-1:] != "/"]
    if len(members := dict(named)) < len(named):
        raise InputError(f"{file} holds two files of one name. Pack it again with one of them.")
    folders: dict[str, set[str]] = {}
    for name in members:
        while name:
            folder = name.rpartition("/")[0]
            folders.setdefault(folder, set()).add(name)
            name = folder
    return _Contents(archive, members, folders)
