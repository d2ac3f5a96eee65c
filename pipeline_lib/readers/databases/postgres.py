"""PostgreSQL, through ADBC. libpq takes the password from PGPASSWORD or a password file."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

import pyarrow as pa

from pipeline_lib.errors import InputError
from pipeline_lib.readers.databases.base import Database, quoted
from pipeline_lib.runtime.digests import Stored

# With `row_security` off, a policy that would hide rows is an error.
_SESSION = ["transaction_read_only = on", "DateStyle = ISO", "row_security = off"]
# A partition's rows are read through its parent.
_TABLES = """
SELECT nspname::text, relname::text FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace
WHERE relkind IN ('r', 'v', 'm', 'p', 'f') AND NOT relispartition
AND nspname !~ '^pg_' AND nspname <> 'information_schema'
"""


@dataclass(frozen=True)
class Postgres(Database):
    address: str

    DEFAULT_SCHEMA = "public"

    def __str__(self) -> str:
        return self.address

    @contextmanager
    def result(self, sql: str) -> Iterator[Any]:
        if not find_spec("adbc_driver_postgresql"):
            raise InputError('PostgreSQL needs its driver: pip install ".[postgres]"')
        from adbc_driver_postgresql import dbapi

        try:
            with dbapi.connect(self.address) as connection, connection.cursor() as cursor:
                for setting in _SESSION:
                    cursor.execute(f"SET {setting}")
                cursor.execute(sql)
                yield cursor
        except dbapi.Error as error:
            cause = str(error).partition("\n")[0].rpartition("[libpq] ")[2]
            raise InputError(" ".join(cause.split())) from None

    def tables(self) -> list[tuple[str, ...]]:
        with self.result(_TABLES) as rows:
            return rows.fetchall()

    def columns(self, relation: str) -> list[str]:
        with self.result(f"SELECT * FROM {relation} LIMIT 0") as rows:
            return [column[0] for column in rows.description]

    def batches(self, relation: str, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        """As text, since the driver gives bytes for a type that it does not know."""
        cells = ", ".join(f"{name}::text AS {name}" for name in map(quoted, columns))
        with self.result(f"SELECT {cells} FROM {relation}") as rows:
            yield from rows.fetch_record_batch()

    def stored(self, relation: str) -> list[Stored]:
        return [_Rows(self, relation)]


@dataclass(frozen=True)
class _Rows:
    database: Postgres
    relation: str

    def __str__(self) -> str:
        return f"{self.relation} in {self.database}"

    def digest(self) -> str:
        """The server hashes every row, since it keeps no sure sign of a change."""
        hashes = "sum(hashtextextended(ROW(each_row.*)::text, 0))"
        rows = f"(SELECT * FROM {self.relation}) AS each_row"
        try:
            with self.database.result(
                f"SELECT concat(count(*), ' ', {hashes}) FROM {rows}"
            ) as sums:
                return f"{sums.fetchone()[0]} {self.database.columns(self.relation)}"
        except InputError as error:
            raise InputError(f"{self.database}: {error}") from None
