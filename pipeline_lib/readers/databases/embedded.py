"""Databases that are one local file: DuckDB and SQLite."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from pipeline_lib.errors import InputError
from pipeline_lib.readers.databases.base import Database, quoted
from pipeline_lib.runtime.digests import Stored, digest

BATCH_ROWS = 50_000
# A query sees only what it is handed, and puts no patient's row into a temporary folder.
SEALED: dict[str, Any] = {
    "enable_external_access": False,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "temp_directory": "",
}


@dataclass(frozen=True)
class _Log:
    """Known by its bytes alone, since a reader can change its times."""

    file: Path

    def __str__(self) -> str:
        return str(self.file)

    def digest(self) -> str:
        return digest(self.file) if self.file.is_file() else ""


@dataclass(frozen=True)
class _InFile(Database):
    file: Path

    DEFAULT_SCHEMA = "main"

    def __str__(self) -> str:
        return str(self.file)

    def stored(self, relation: str) -> list[Stored]:
        """The latest changes may still lie in the write-ahead log."""
        logs = (Path(f"{self.file.resolve()}{ending}") for ending in (".wal", "-wal"))
        return [self.file, *(_Log(log) for log in logs if log.is_file() and log.stat().st_size)]


class DuckDb(_InFile):
    @contextmanager
    def _result(self, sql: str) -> Iterator[Any]:
        import duckdb

        try:
            with duckdb.connect(self.file, read_only=True, config=SEALED) as database:
                database.execute("SET TimeZone = 'UTC'")
                yield database.sql(sql)
        except duckdb.Error as error:
            raise InputError(" ".join(str(error).partition("\n\nLINE")[0].split())) from None

    def tables(self) -> list[tuple[str, ...]]:
        """With the catalog, or the schema `cdm` in cdm.duckdb would be ambiguous."""
        names = "table_catalog, table_schema, table_name"
        with self._result(f"SELECT {names} FROM information_schema.tables") as rows:
            return rows.fetchall()

    def columns(self, relation: str) -> list[str]:
        with self._result(f"SELECT * FROM {relation}") as rows:
            return rows.columns

    def batches(self, relation: str, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        with self._result(f"SELECT {', '.join(map(quoted, columns))} FROM {relation}") as rows:
            yield from rows.to_arrow_reader(BATCH_ROWS)


class Sqlite(_InFile):
    @contextmanager
    def _result(self, sql: str) -> Iterator[sqlite3.Cursor]:
        try:
            with closing(sqlite3.connect(f"{self.file.as_uri()}?mode=ro", uri=True)) as database:
                database.execute("PRAGMA temp_store = MEMORY")
                yield database.execute(sql)
        except sqlite3.Error as error:
            # A failure to decode quotes the cell.
            raise InputError(str(error).partition(" with text ")[0]) from None

    def tables(self) -> list[tuple[str, ...]]:
        listing = "SELECT 'main', name FROM sqlite_master WHERE type IN ('table', 'view')"
        with self._result(f"{listing} AND name NOT GLOB 'sqlite_*'") as rows:
            return rows.fetchall()

    def columns(self, relation: str) -> list[str]:
        with self._result(f"SELECT * FROM {relation} LIMIT 0") as rows:
            return [column[0] for column in rows.description]

    def batches(self, relation: str, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        """As text, since one column may hold several types. R stores an id as the real 7.0."""
        cells = (
            f"CAST(iif(typeof({name}) = 'real' AND {name} = CAST({name} AS INTEGER), "
            f"CAST({name} AS INTEGER), {name}) AS TEXT)"
            for name in map(quoted, columns)
        )
        with self._result(f"SELECT {', '.join(cells)} FROM {relation}") as rows:
            while some := rows.fetchmany(BATCH_ROWS):
                arrays = [pa.array(column, pa.string()) for column in zip(*some, strict=True)]
                yield pa.record_batch(arrays, list(columns))
