"""A study's `select`: SQL over a table's files and others, whose result is read like a file."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import reduce
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pipeline_lib.errors import InputError, RowError
from pipeline_lib.readers.columns import ColumnSpec
from pipeline_lib.readers.databases.embedded import SEALED
from pipeline_lib.readers.files import File
from pipeline_lib.readers.formats import open_reader, reading
from pipeline_lib.readers.reader import BATCH_ROWS, FileReader, Rows
from pipeline_lib.readers.values import as_line
from pipeline_lib.text import plain

_FILTERS = r"(?i)\b(where|group\s+by|distinct|qualify|pivot|semi|anti|except|intersect)\b"


def named_in(sql: str, column_spec: ColumnSpec) -> ColumnSpec:
    """To open a query's files: the header is the line with most of the query's words."""
    words = [quoted or bare for quoted, bare in re.findall(r'"([^"]+)"|([^\W\d]\w*)', sql)]
    named = [
        text for name, text in column_spec.headers.items() if name not in column_spec.incidental
    ]
    headers = {plain(word): word for word in [*words, *named]}
    return ColumnSpec(
        headers, everything=True, worksheets=column_spec.worksheets, others=column_spec.others
    )


class QueryReader(FileReader):
    """The first of the `tables` is the one whose rows are at stake."""

    def __init__(
        self, sql: str, tables: Mapping[str, Sequence[File]], column_spec: ColumnSpec, encoding: str
    ) -> None:
        self.sql = sql
        self.inputs = {
            name: [open_reader(file, named_in(sql, column_spec), encoding) for file in files]
            for name, files in tables.items()
        }
        first = next(iter(tables.values()))[0]
        with reading(self.name_for(first), encoding):
            super().__init__(first, column_spec, encoding)
        for readers in self.inputs.values():
            self.left_out |= {k: v for reader in readers for k, v in reader.left_out.items()}

    @staticmethod
    def name_for(file: File) -> str:
        return f"the `select` over {file}"

    @property
    def name(self) -> str:
        return self.name_for(self.file)

    @contextmanager
    def _result(self, tables: Mapping[str, pa.Table]) -> Iterator[Any]:
        import duckdb

        try:
            with duckdb.connect(config=SEALED) as database:
                database.execute("SET TimeZone = 'UTC'; SET lock_configuration = true")
                kinds = [statement.type for statement in database.extract_statements(self.sql)]
                if kinds != [duckdb.StatementType.SELECT]:
                    raise InputError("write one SELECT statement.")
                for name, table in tables.items():
                    database.register(name, table)
                yield database.sql(self.sql)
        except duckdb.Error as error:
            cause = " ".join(str(error).partition("\n\nLINE")[0].split())
            raise InputError(
                f"{cause} (Its tables are {', '.join(tables)}, and every column is text.)"
            ) from None

    def _columns(self, readers: Sequence[FileReader]) -> list[str]:
        """Those that the query can be asking for, as the first file spells them."""
        spelt = {plain(name): name for reader in readers[::-1] for name in reader.positions}
        everything = re.search(r"(?i)\*|\b(columns|natural)\b|^\s*from\b", self.sql)
        used = [n for n in spelt.values() if everything or n.casefold() in self.sql.casefold()]
        for reader in readers:
            have = set(map(plain, reader.positions))
            for name in used:
                if plain(name) not in have and reader.column_spec.count([name]):
                    raise InputError(f"{reader.file} has no column '{name}', as other files have.")
        return used or list(spelt.values())[:1]

    def _read_headers(self) -> list[str]:
        empty = {name: _table([], self._columns(readers)) for name, readers in self.inputs.items()}
        with self._result(empty) as result:
            return result.columns

    def read(self, part: int) -> Iterator[Rows]:
        tables = {
            name: _table(readers, self._columns(readers)) for name, readers in self.inputs.items()
        }
        count = 0
        with self._result(tables) as result:
            for rows in self._of_batches(result.to_arrow_reader(BATCH_ROWS)):
                count += len(rows)
                yield rows
        name, table = next(iter(tables.items()))
        if count < len(table) and not re.search(_FILTERS, self.sql):
            raise InputError(
                f"it gives {count:,} rows from the {len(table):,} of {name}. Write LEFT JOIN, so "
                "that rows without a match are counted as dropped, or leave them out with WHERE."
            )


def _table(readers: Sequence[FileReader], columns: list[str]) -> pa.Table:
    """The files' rows as text, without the blank ones."""
    parts = [pa.table(dict.fromkeys(columns, pa.array([], pa.string())))]
    for reader in readers:
        with reading(reader.file, reader.encoding):
            for rows in (rows for part in range(reader.parts) for rows in reader.read(part)):
                if rows.problem:
                    raise RowError(f"row {rows.numbers[0]}: {rows.problem}.")
                own = {plain(name): name for name in rows.cells}
                cells = [as_line(rows[own.get(plain(name), "")]) for name in columns]
                filled = reduce(pc.or_, [column.is_valid() for column in cells])
                parts.append(pa.table(cells, columns).filter(filled))
    return pa.concat_tables(parts)
