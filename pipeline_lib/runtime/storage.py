"""Files that are local or on S3. Whatever is written here appears whole or not at all."""

import json
import os
import shutil
import stat
import tempfile
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.fs
import pyarrow.parquet as pq
from pyarrow.dataset import Dataset, dataset
from pydantic_core import to_jsonable_python

from pipeline_lib.errors import InputError
from pipeline_lib.runtime.s3 import S3Path, ca_bundle, lasting_keys, object_store_options

AnyPath = Path | S3Path
# One array holds at most 2 GiB of text, so a batch of long notes has to end by its bytes.
BATCH_BYTES = 128 << 20


def as_path(text: str | AnyPath) -> AnyPath:
    scheme, _, rest = str(text).partition("://")
    if not rest:
        return Path(str(text)).expanduser().absolute()
    if scheme not in ("s3", "s3a"):
        raise InputError(f"{text}: paths must be local or start with s3://.")
    bucket, _, key = rest.partition("/")
    return S3Path(bucket, key.strip("/"))


def for_arrow(where: AnyPath) -> tuple[str, pyarrow.fs.FileSystem]:
    if isinstance(where, S3Path):
        from pipeline_lib.runtime.s3_reading import FILESYSTEM

        return f"{where.bucket}/{where.key}", FILESYSTEM
    return str(where), pyarrow.fs.LocalFileSystem()


def storage_options(where: AnyPath) -> dict[str, str] | None:
    """For the Delta library."""
    if not isinstance(where, S3Path):
        return None
    bundle = {"certificate_path": path} if (path := ca_bundle()) else {}
    return object_store_options(where.bucket) | lasting_keys() | bundle


def open_file(file: AnyPath) -> pa.NativeFile:
    path, filesystem = for_arrow(file)
    return filesystem.open_input_file(path)


def sizes(folder: AnyPath) -> dict[str, int]:
    """Of every file below, by its relative name."""
    if isinstance(folder, S3Path):
        return folder.sizes()
    files = (file for file in folder.rglob("*") if file.is_file())
    return {file.relative_to(folder).as_posix(): file.stat().st_size for file in files}


def children(folder: AnyPath) -> list[AnyPath]:
    return sorted(folder.iterdir(), key=str) if folder.is_dir() else []


def remove(where: AnyPath) -> None:
    if isinstance(where, S3Path):
        for name in where.sizes():
            (where / name).unlink()
    elif where.is_dir():
        shutil.rmtree(where)


def private_mode(parent: Path) -> int:
    """For the owner alone, but a folder with the setgid bit is meant to be its group's."""
    return 0o2770 if parent.stat().st_mode & stat.S_ISGID else 0o700


@contextmanager
def replacing(file: AnyPath) -> Iterator[Path]:
    """Yields a local draft that takes the file's place only if the block ends well."""
    if isinstance(file, S3Path):
        with tempfile.TemporaryDirectory() as folder:
            yield Path(folder, "draft")
            file.upload(Path(folder, "draft"))
        return
    file.parent.mkdir(parents=True, exist_ok=True)
    draft = file.with_name(f".{file.name}.{uuid.uuid4().hex[:8]}")
    try:
        draft.touch(0o600)
        yield draft
        # Or a power cut could leave the new name with nothing in it.
        with draft.open("rb") as written:
            os.fsync(written.fileno())
        draft.chmod(file.stat().st_mode if file.is_file() else private_mode(file.parent) & 0o666)
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)


def write(file: AnyPath, content: bytes) -> None:
    if isinstance(file, S3Path):
        file.write_bytes(content)
        return
    with replacing(file) as draft:
        draft.write_bytes(content)


def copy_folder(source: AnyPath, target: AnyPath) -> None:
    for name in sizes(source):
        if not Path(name).name.startswith("."):
            write(target / name, (source / name).read_bytes())


def write_json(file: AnyPath, value: Any) -> None:
    write(file, json.dumps(to_jsonable_python(value), ensure_ascii=False).encode())


def read_json(file: AnyPath) -> Any:
    return json.loads(file.read_bytes())


def read_cached_json(file: AnyPath) -> Any:
    """None if it is absent or damaged. For what can be made again."""
    try:
        return read_json(file) if file.is_file() else None
    except ValueError:
        return None


def is_intact(file: Path) -> bool:
    """Whether a Parquet file has its first bytes and its footer. A crash may leave zeros."""
    try:
        with file.open("rb") as stream:
            return stream.read(4) == b"PAR1" and bool(pq.read_metadata(stream))
    except (OSError, pa.ArrowException):
        return False


def parquet_sizes(folder: AnyPath) -> dict[str, int]:
    found = sorted(sizes(folder).items())
    return {name: size for name, size in found if name.endswith(".parquet") and name[0] not in "._"}


def parquet_files(folder: AnyPath) -> list[AnyPath]:
    return [folder / name for name in parquet_sizes(folder)]


def row_groups(folder: AnyPath) -> list[tuple[AnyPath, int, int]]:
    """The file, the number and the rows of each."""
    return [
        (file, group, metadata.row_group(group).num_rows)
        for file in parquet_files(folder)
        for metadata in [pq.read_metadata(open_file(file))]
        for group in range(metadata.num_row_groups)
    ]


def count_rows_in(folder: AnyPath) -> int:
    with ThreadPoolExecutor(16) as pool:
        footers = pool.map(lambda file: pq.read_metadata(open_file(file)), parquet_files(folder))
        return sum(footer.num_rows for footer in footers)


def parquet_schema(folder: AnyPath) -> pa.Schema:
    """With plain strings, where Sail has written views."""
    stored = pq.read_schema(open_file(parquet_files(folder)[0]))
    return pa.schema((f.name, "str" if f.type == pa.string_view() else f.type) for f in stored)


def open_dataset(folder: AnyPath, schema: pa.Schema | None = None) -> Dataset:
    path, filesystem = for_arrow(folder)
    return dataset(path, schema, filesystem=filesystem)


def read_parquet(folder: AnyPath, columns: list[str] | None = None, **options: Any) -> pa.Table:
    path, filesystem = for_arrow(folder)
    return pq.read_table(path, columns=columns, filesystem=filesystem, partitioning=None, **options)


@contextmanager
def parquet_writer(
    file: AnyPath, schema: pa.Schema, min_rows: int = 100_000
) -> Iterator[Callable[[pa.Table], None]]:
    """Yields a function that takes rows. They are buffered until a row group has `min_rows`."""
    waiting: list[pa.Table] = []
    rows = size = 0

    def flush() -> None:
        nonlocal rows, size
        if waiting:
            writer.write_table(pa.concat_tables(waiting).combine_chunks())
        waiting.clear()
        rows = size = 0

    def add(table: pa.Table) -> None:
        nonlocal rows, size
        if len(table):
            waiting.append(table)
            rows, size = rows + len(table), size + table.get_total_buffer_size()
        if rows >= min_rows or size > BATCH_BYTES:
            flush()

    # Without Arrow's own schema, a dictionary column reads back as plain values.
    options = {"store_schema": False, "write_batch_size": 1 << 16}
    with replacing(file) as draft, pq.ParquetWriter(draft, schema, **options) as writer:
        yield add
        flush()


def write_parquet(file: AnyPath, table: pa.Table) -> None:
    with replacing(file) as draft:
        pq.write_table(table, draft)
