"""Finds the files that a study names."""

import io
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

import pyarrow as pa

from pipeline_lib.errors import InputError
from pipeline_lib.s3 import S3Path
from pipeline_lib.storage import Place, children, open_file, place, sizes

COMPRESSED = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
JSON_LINES = (".jsonl", ".ndjson")
DELIMITED = (".csv", ".tsv", ".txt", ".psv")
PARQUET = (".parquet", ".pq")
_NOT_DATA = (".", "_", "~$", "readme", "license", "licence", "thumbs.db", "desktop.ini")


def suffix_of(file: Place) -> str:
    """`.csv` for `Claims.CSV.gz`."""
    name = Path(file.name.lower())
    return Path(name.stem).suffix if name.suffix in COMPRESSED else name.suffix


def open_bytes(file: Place) -> pa.NativeFile:
    return pa.input_stream(open_file(file), compression=COMPRESSED.get(file.suffix.lower()))


def open_text(file: Place, encoding: str) -> io.TextIOWrapper:
    return io.TextIOWrapper(open_bytes(file), encoding)


def list_files(locations: Sequence[str]) -> list[Place]:
    """Every file at these locations, each a file, a folder or a glob. None may be empty."""
    found: set[Place] = set()
    for location in map(place, locations):
        files = _files_at(location)
        if not files:
            cause = "holds no data files" if location.is_dir() else "matches no file"
            raise InputError(f"{location} {cause}. Relative paths start at the study file.")
        found.update(files)
    return sorted(found, key=str)


def _files_at(location: Place) -> list[Place]:
    if location.is_file():
        return [location]
    if location.is_dir():
        names = sizes(location) if isinstance(location, S3Path) else None
        if names is not None:
            return [location / name for name in names if all(map(_is_data, name.split("/")))]
        return [f for child in children(location) if _is_data(child.name) for f in _files_at(child)]
    # Only the part that does not exist is a pattern: a real folder may be called `export [1]`.
    if not re.search(r"[*?\[]", str(location)):
        return []
    return [file for match in _matches(location) for file in _files_at(match)]


def _matches(pattern: Place) -> list[Place]:
    folders = [pattern.parent]
    if pattern.parent != pattern and not pattern.parent.is_dir():
        folders = _matches(pattern.parent)
    found = [child for folder in folders for child in children(folder) if _is_data(child.name)]
    if pattern.name == "**":
        below = [deeper for child in found if child.is_dir() for deeper in _matches(child / "**")]
        return folders + below
    return [child for child in found if fnmatchcase(child.name, pattern.name)]


def _is_data(name: str) -> bool:
    return not name.lower().startswith(_NOT_DATA)
