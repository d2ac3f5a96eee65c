"""Finds the files that a study names, and fingerprints them."""

import glob
import hashlib
import io
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa

from pipeline_lib.errors import InputError

COMPRESSED = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
JSON_LINES = (".jsonl", ".ndjson")
DELIMITED = (".csv", ".tsv", ".txt", ".psv")
PARQUET = (".parquet", ".pq")
_NOT_DATA = ("readme", "license", "licence", "thumbs.db", "desktop.ini")


def suffix_of(file: Path) -> str:
    """`.csv` for `Claims.CSV.gz`."""
    name = Path(file.name.lower())
    return Path(name.stem).suffix if name.suffix in COMPRESSED else name.suffix


def open_bytes(file: Path) -> pa.NativeFile:
    return pa.input_stream(file, compression=COMPRESSED.get(file.suffix.lower()))


def open_text(file: Path, encoding: str) -> io.TextIOWrapper:
    return io.TextIOWrapper(open_bytes(file), encoding)


def list_files(locations: Sequence[str]) -> list[Path]:
    """Every file at these locations, each a file, a folder or a glob. None may be empty."""
    found: set[Path] = set()
    for location in locations:
        files = [file for match in _matches(Path(location)) for file in _files_in(match)]
        if not files:
            cause = "holds no data files" if Path(location).exists() else "matches no file"
            raise InputError(f"{location} {cause}. Relative paths start at the study file.")
        found.update(files)
    return sorted(found)


def _matches(location: Path) -> list[Path]:
    if location.exists():
        return [location]
    # Only the part that does not exist is a pattern: a real folder may be called `export [1]`.
    root = next(parent for parent in location.parents if parent.exists())
    pattern = str(location.relative_to(root))
    return [root / name for name in glob.glob(pattern, root_dir=root, recursive=True)]  # noqa: PTH207


def _files_in(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    return [
        file
        for child in path.iterdir()
        if not child.name.lower().startswith((".", "_", "~$", *_NOT_DATA))
        for file in _files_in(child)
    ]


def digests(files: Sequence[Path]) -> list[str]:
    """By content, so that copying or touching a file rebuilds nothing and any edit does."""

    def digest(file: Path) -> str:
        with file.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()

    with ThreadPoolExecutor() as pool:
        return list(pool.map(digest, files))
