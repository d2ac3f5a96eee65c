"""Opens a file of rows with the reader for its format."""

import csv
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile

import pyarrow as pa
from python_calamine import CalamineError

from pipeline_lib.errors import InputError, RowError
from pipeline_lib.readers.columns import ColumnSpec
from pipeline_lib.readers.databases.reader import DatabaseReader
from pipeline_lib.readers.delimited import BLOCK_BYTES, DelimitedReader
from pipeline_lib.readers.delta import DeltaReader
from pipeline_lib.readers.files import (
    DELIMITED,
    DELTA_LOG,
    IN_DATABASE,
    JSON_LINES,
    PARQUET,
    File,
    suffix_of,
)
from pipeline_lib.readers.json_lines import JsonLinesReader
from pipeline_lib.readers.parquet import ParquetReader
from pipeline_lib.readers.reader import FileReader
from pipeline_lib.readers.values import as_text
from pipeline_lib.readers.workbook import WorkbookReader

_UNREADABLE = (
    OSError,
    EOFError,
    pa.ArrowException,
    zlib.error,
    BadZipFile,
    ParseError,
    CalamineError,
)
READERS: dict[str, type[FileReader]] = {
    **dict.fromkeys(DELIMITED, DelimitedReader),
    **dict.fromkeys(PARQUET, ParquetReader),
    **dict.fromkeys(JSON_LINES, JsonLinesReader),
    ".xlsx": WorkbookReader,
}


def open_reader(file: File, column_spec: ColumnSpec, encoding: str) -> FileReader:
    reader = (READERS | {DELTA_LOG: DeltaReader, IN_DATABASE: DatabaseReader}).get(suffix_of(file))
    if reader is None:
        raise InputError(
            f"{file}: cannot read this kind of file. Use one of {', '.join(READERS)}, "
            "or name the data files with a glob such as *.csv."
        )
    with reading(file, encoding):
        return reader(file, column_spec, encoding)


def has_columns(column_spec: ColumnSpec, encoding: str, file: File) -> bool:
    try:
        return column_spec.count(open_reader(file, column_spec, encoding).headers) > 1
    except InputError:
        return False


def column_batches(
    files: Sequence[File], column_spec: ColumnSpec, encoding: str, as_written: bool = False
) -> Iterator[pa.Table]:
    """The rows of a look-up table, as text unless `as_written`."""
    for file in files:
        reader = open_reader(file, column_spec, encoding)
        with reading(file, encoding):
            for rows in (rows for part in range(reader.parts) for rows in reader.read(part)):
                cells = [rows[name] if as_written else as_text(rows[name]) for name in rows.cells]
                yield pa.table(cells, list(rows.cells))


def read_columns(
    files: Sequence[File], column_spec: ColumnSpec, encoding: str, as_written: bool = False
) -> pa.Table:
    tables = list(column_batches(files, column_spec, encoding, as_written))
    empty = pa.table(dict.fromkeys(column_spec.headers, pa.array([], pa.string())))
    return pa.concat_tables(tables or [empty])


@contextmanager
def reading(file: File | str, encoding: str) -> Iterator[None]:
    """Puts the file's name on our complaints about it, and turns the libraries' into such."""
    try:
        yield
    except InputError as error:
        if not file:  # several, each of which names itself
            raise
        raise InputError(f"{file}{',' if isinstance(error, RowError) else ':'} {error}") from None
    except UnicodeError:
        raise InputError(
            f"{file} is not {encoding} text. Save it as UTF-8, or state its `encoding` in the "
            "study file, such as gb18030, cp1252 or utf-16."
        ) from None
    except csv.Error:
        raise InputError(
            f"{file} has a row of over {BLOCK_BYTES >> 20} MiB or a very long cell in a broken "
            "row. Look for a quotation mark that never closes."
        ) from None
    except _UNREADABLE as error:
        raise InputError(f"{file} cannot be read: {str(error).splitlines()[0]}") from None
