"""Excel workbooks. Every worksheet that has the columns is read."""

import io
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import islice
from typing import Any
from zipfile import ZipFile

from pipeline_lib.errors import InputError
from pipeline_lib.sources.sheet import HEADER_WITHIN_LINES, Rows, Sheet

MAX_UNPACKED = 2 << 30


class WorkbookSheet(Sheet):
    @contextmanager
    def _worksheets(self) -> Iterator[list[Iterator[list[str]]]]:
        import openpyxl

        content = io.BytesIO(self.file.read_bytes())
        with ZipFile(content) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED:
                raise InputError(f"it unpacks to over {MAX_UNPACKED >> 30} GiB. Save it as CSV.")
        with closing(openpyxl.load_workbook(content, read_only=True, data_only=True)) as book:
            yield [_lines(sheet) for sheet in book.worksheets]

    def _read_headers(self) -> list[str]:
        with self._worksheets() as sheets:
            tops = [list(islice(lines, HEADER_WITHIN_LINES)) or [[]] for lines in sheets]
        headers = [max(top, key=self.wanted.count) for top in tops]
        best = max(headers, key=self.wanted.count)
        self.tables = [
            (number, top.index(header) + 1, header)
            for number, (top, header) in enumerate(zip(tops, headers, strict=True))
            if self.wanted.count(header) == self.wanted.count(best)
        ]
        return best

    def read(self, part: int) -> Iterator[Rows]:
        with self._worksheets() as sheets:
            for number, header_line, headers in self.tables:
                self._use_headers(headers)
                lines = islice(enumerate(sheets[number], 1), header_line, None)
                yield from self._in_batches(
                    (row, cells) for row, cells in lines if any(cells) and cells != headers
                )


def _lines(sheet: Any) -> Iterator[list[str]]:
    sheet.reset_dimensions()  # some writers state a size that is too small
    for row in sheet.iter_rows():
        yield [_as_shown(cell) for cell in row]


def _as_shown(cell: Any) -> str:
    value = cell.value
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        value = int(value)
    if type(value) is int and set(cell.number_format) == {"0"}:
        return str(value).zfill(len(cell.number_format))  # 7 shown as 007
    return "" if value is None or cell.data_type == "e" else str(value)
