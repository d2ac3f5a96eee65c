"""A database as a folder, with its default schema's tables in it and other schemas below."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NoReturn

from pipeline_lib.errors import InputError
from pipeline_lib.readers.databases.base import Database, quoted
from pipeline_lib.readers.databases.embedded import DuckDb, Sqlite
from pipeline_lib.readers.databases.postgres import Postgres

_ON_SERVER = re.compile(r"(postgres(?:ql)?://[^/]*/[^/]+)(.*)", re.DOTALL)
MAX_NAMES = 40


@dataclass(frozen=True)
class DatabasePath:
    database: Database
    names: tuple[str, ...]
    # The SQL name of each of the database's tables, by its schema and its own name.
    tables: Mapping[tuple[str, ...], str] = field(compare=False)
    query: str | None = None  # whose result stands in for a table

    suffix = ""

    def __str__(self) -> str:
        path = "/".join([str(self.database), *self.names])
        return f"the `query` of {path}" if self.query else path

    def __truediv__(self, name: str) -> "DatabasePath":
        return replace(self, names=(*self.names, name))

    @property
    def name(self) -> str:
        return self.names[-1] if self.names else ""

    @property
    def relation(self) -> str:
        if self.query:
            # The line break ends a comment.
            return f"({self.query.rstrip().rstrip(';')}\n) AS result"
        return self.tables[self._with_schema]

    @property
    def _with_schema(self) -> tuple[str, ...]:
        return self.names if len(self.names) > 1 else (self.database.DEFAULT_SCHEMA, *self.names)

    def is_file(self) -> bool:
        return self._with_schema in self.tables

    def is_dir(self) -> bool:
        is_schema = any(self.names == (schema,) for schema, _ in self.tables)
        return not self.names or (is_schema and not self.is_file())

    def entries(self) -> dict["DatabasePath", bool]:
        """The tables of one schema. Another's have to be named."""
        schema = self.name or self.database.DEFAULT_SCHEMA
        return {self / name: False for own, name in self.tables if own == schema}

    def read_bytes(self) -> NoReturn:
        raise InputError(f"{self} is in a database, where a file is needed.")

    stream = read_bytes

    def not_found(self) -> InputError:
        names = sorted("/".join(table) for table in self.tables)
        listed = ", ".join(names[:MAX_NAMES]) + " and more" * (len(names) > MAX_NAMES)
        return InputError(f"{self} names no table. The database has: {listed or 'none'}.")


def in_database(location: str) -> DatabasePath | None:
    database: Database
    if found := _ON_SERVER.fullmatch(location):
        database, rest = Postgres(found[1]), found[2]
    else:
        # A folder on the way may be called `warehouse.db` too, as Hive's are.
        ends = re.finditer(r"(?i)\.(duckdb|ddb|sqlite3?|db)(?=/|$)", location)
        files = (Path(location[: ending.end()]) for ending in ends)
        if not (file := next(filter(Path.is_file, files), None)):
            return None
        with file.open("rb") as stream:  # either kind may be called .db
            database = Sqlite(file) if stream.read(6) == b"SQLite" else DuckDb(file)
        rest = location.removeprefix(str(file))
    try:
        tables = {names[-2:]: ".".join(map(quoted, names)) for names in database.tables()}
    except InputError as error:
        raise InputError(f"{database}: {error}") from None
    return DatabasePath(database, tuple(filter(None, rest.split("/"))), tables)
