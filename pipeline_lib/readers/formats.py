"""Opens a file of rows with the reader for its format."""

import csv
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from pipeline_lib.errors import InputError
from pipeline_lib.readers.columns import ColumnSpec
from pipeline_lib.readers.delimited import BLOCK_BYTES, DelimitedReader
from pipeline_lib.readers.delta import DeltaReader
from pipeline_lib.readers.files import (
    DELIMITED,
    DELTA_LOG,
    JSON_LINES,
    PARQUET,
    File,
    open_seekable,
    suffix_of,
)
from pipeline_lib.readers.json_lines import JsonLinesReader
from pipeline_lib.readers.reader import FileReader, Rows
from pipeline_lib.readers.values import as_text
from pipeline_lib.readers.workbook import WorkbookReader

BATCH_CELLS = 4 << 20
PART_ROWS = 4_000_000
_LIBRARY_ERRORS = (
    UnicodeError,
    OSError,
    EOFError,
    pa.ArrowException,
    csv.Error,
    zlib.error,
    BadZipFile,
    ParseError,
)


class ParquetReader(FileReader):
    def _read_headers(self) -> list[str]:
        with pq.ParquetFile(open_seekable(self.file)) as parquet:
            groups = range(parquet.num_row_groups)
            sizes = [parquet.metadata.row_group(group).num_rows for group in groups]
            self.first_rows = np.cumsum([0, *sizes])[:-1]
            self.part_of_group = np.unique(self.first_rows // PART_ROWS, return_inverse=True)[1]
            self.repetitive = _repetitive(parquet.metadata)
            return parquet.schema_arrow.names

    @property
    def parts(self) -> int:
        return int(self.part_of_group.max(initial=0)) + 1

    def read(self, part: int) -> Iterator[Rows]:
        groups = np.flatnonzero(self.part_of_group == part).tolist()
        if not groups:
            return
        names = [self.headers[at] for at in self.used]
        first = self.first_rows[groups[0]] + 1
        # Milliseconds, because Spark's INT96 timestamps overflow nanoseconds past the year 2262.
        with pq.ParquetFile(
            open_seekable(self.file),
            coerce_int96_timestamp_unit="ms",
            read_dictionary=self.repetitive,
        ) as parquet:
            size = BATCH_CELLS // len(names)
            batches = parquet.iter_batches(size, groups, names, use_threads=False)
            yield from self._of_batches(batches, first)


def _repetitive(metadata: pq.FileMetaData) -> list[str]:
    """The text columns that are stored as numbers into a dictionary, and are best read so."""
    if not metadata.num_row_groups:
        return []
    return [
        column.path_in_schema
        for column in map(metadata.row_group(0).column, range(metadata.num_columns))
        if column.physical_type == "BYTE_ARRAY"
        and column.total_uncompressed_size < 4 * column.num_values
        and "." not in column.path_in_schema
    ]


READERS: dict[str, type[FileReader]] = {
    **dict.fromkeys(DELIMITED, DelimitedReader),
    **dict.fromkeys(PARQUET, ParquetReader),
    **dict.fromkeys(JSON_LINES, JsonLinesReader),
    ".xlsx": WorkbookReader,
}


def open_reader(file: File, column_spec: ColumnSpec, encoding: str) -> FileReader:
    reader = (READERS | {DELTA_LOG: DeltaReader}).get(suffix_of(file))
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


def read_columns(
    files: Sequence[File], column_spec: ColumnSpec, encoding: str, as_written: bool = False
) -> pa.Table:
    """A look-up table in memory, as text unless `as_written`."""
    tables = []
    for file in files:
        reader = open_reader(file, column_spec, encoding)
        with reading(file, encoding):
            for rows in (rows for part in range(reader.parts) for rows in reader.read(part)):
                cells = [rows[name] if as_written else as_text(rows[name]) for name in rows.cells]
                tables.append(pa.table(cells, list(rows.cells)))
    empty = pa.table(dict.fromkeys(column_spec.headers, pa.array([], pa.string())))
    return pa.concat_tables(tables or [empty])


@contextmanager
def reading(file: File | str, encoding: str) -> Iterator[None]:
    """Puts the file's name on our complaints about it, and turns the libraries' into such."""
    try:
        yield
    except InputError as error:
        joint = ", " if str(error).startswith(("row ", "line ")) else ": "
        raise InputError(f"{file}{joint}{error}") from None
    except _LIBRARY_ERRORS as error:
        if "AWS Error" in str(error):
            raise
        if isinstance(error, UnicodeError) or "invalid UTF8" in str(error):
            cause = (
                f"is not {encoding} text. Save it as UTF-8, or state its `encoding` in the study "
                "file, such as gb18030, cp1252 or utf-16."
            )
        elif "straddl" in str(error) or "field limit" in str(error):
            cause = (
                f"has a row of over {BLOCK_BYTES >> 20} MiB or a very long cell in a broken row. "
                "Look for a quotation mark that never closes."
            )
        else:
            cause = f"cannot be read: {str(error).splitlines()[0]}"
        raise InputError(f"{file} {cause}") from None
