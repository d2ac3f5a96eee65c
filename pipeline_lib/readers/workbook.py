"""Excel workbooks. Every worksheet that has the columns is read, and every other accounted for."""

import io
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from itertools import islice
from typing import Any
from zipfile import ZipFile

import pyarrow as pa

from pipeline_lib.errors import InputError
from pipeline_lib.readers.cell_formats import as_shown
from pipeline_lib.readers.dates import DateReader
from pipeline_lib.readers.reader import HEADER_WITHIN_LINES, FileReader, Rows

MAX_UNPACKED = 2 << 30
_MERGED = re.compile(rb"""mergeCell\s+ref=["']([A-Z]+)(\d+):[A-Z]+(\d+)["']""")
Lines = list[list[str]]


class WorkbookReader(FileReader):
    @contextmanager
    def _worksheets(self) -> Iterator[dict[str, Any]]:
        import openpyxl

        content = io.BytesIO(self.file.read_bytes())
        with ZipFile(content) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED:
                raise InputError(f"it unpacks to over {MAX_UNPACKED >> 30} GiB. Save it as CSV.")
            if "[Content_Types].xml" not in archive.namelist():
                raise InputError("it is a zip file, and no workbook. Call it .zip.")
        with closing(openpyxl.load_workbook(content, read_only=True, data_only=True)) as book:
            yield {sheet.title: sheet for sheet in book.worksheets}

    def _read_headers(self) -> list[str]:
        with self._worksheets() as sheets:
            chosen = self.column_spec.worksheets or list(sheets)
            if absent := [title for title in chosen if title not in sheets]:
                raise InputError(f"it has no worksheet '{absent[0]}', only {', '.join(sheets)}.")
            tops = {t: list(islice(_lines(sheets[t]), HEADER_WITHIN_LINES)) or [[]] for t in chosen}
        headers = {title: max(top, key=self.column_spec.count) for title, top in tops.items()}
        best = max(
            headers.values(), key=lambda h: (self.column_spec.fits(h), self.column_spec.count(h))
        )
        self._use_headers(best)
        self.tables = {}
        for title in sheets:
            if title not in chosen:
                self._leave_out(title, "not among `worksheets`")
            elif self._has_the_columns(headers[title], best):
                self.tables[title] = tops[title].index(headers[title]) + 1, headers[title]
            elif any(other.fits(line) for other in self.column_spec.others for line in tops[title]):
                continue
            elif self.column_spec.worksheets or self._looks_like_records(tops[title], best):
                raise InputError(
                    f"the worksheet '{title}' looks like data, but lacks the header of the others "
                    f"({', '.join(best[at] for at in self.used[:40])}). Give it that header, or "
                    "list the sheets to read under `worksheets`."
                )
            else:
                self._leave_out(title, "without the columns")
        return best

    def _leave_out(self, title: str, reason: str) -> None:
        self.left_out[f"{self.file}, worksheet {title}"] = reason

    def _has_the_columns(self, header: list[str], best: list[str]) -> bool:
        if self.column_spec.everything or not self.column_spec.fits(best):
            return self.column_spec.count(header) == self.column_spec.count(best)
        return self.column_spec.fits(header)

    def _looks_like_records(self, top: Lines, best: list[str]) -> bool:
        """A cover sheet or a legend has fewer columns, or no dates."""
        if max(map(self.column_spec.count, top)) > 1 and len(self.column_spec.headers) > 2:
            return True
        rows = [cells for line in top if (cells := list(filter(None, line)))]
        alike = [cells for cells in rows if len(cells) >= self.column_spec.count(best)]
        if any(name.endswith("date") for name in self.column_spec.headers):
            alike = [cells for cells in alike if any(map(_may_be_a_date, cells))]
        return len(alike) >= max(len(rows) / 2, 1)

    def read(self, part: int) -> Iterator[Rows]:
        with self._worksheets() as sheets:
            for title, (header_line, headers) in self.tables.items():
                self._use_headers(headers)
                lines = islice(_unmerged(sheets[title]), header_line, None)
                for rows in self._in_batches(
                    (row, cells) for row, cells in lines if any(cells) and cells != headers
                ):
                    yield replace(rows, worksheet=title * (len(self.tables) > 1))


def _may_be_a_date(cell: str) -> bool:
    dates = DateReader("%d/%m/%Y", list)(pa.array([cell]))
    return bool(dates[0].is_valid or re.fullmatch(r"\d\d?[-/.]\w{1,3}[-/.]\d{2,4}\b.*", cell))


def _lines(sheet: Any) -> Iterator[list[str]]:
    sheet.reset_dimensions()  # some writers state a size that is too small
    for row in sheet.iter_rows():
        yield [as_shown(cell) for cell in row]


def _unmerged(sheet: Any) -> Iterator[tuple[int, list[str]]]:
    """Numbered lines. A cell that is merged over several rows stands in each of them."""
    merges, standing = _merges(sheet), {}
    for row, cells in enumerate(_lines(sheet), 1):
        for column, last_row in merges.get(row, ()):
            standing[column] = last_row, cells[column] if column < len(cells) else ""
        for column, (last_row, text) in standing.items():
            if row <= last_row:
                cells += [""] * (column + 1 - len(cells))
                cells[column] = text
        yield row, cells


def _merges(sheet: Any) -> dict[int, set[tuple[int, int]]]:
    """By first row, the column and the last row. openpyxl skips them when it streams a sheet."""
    from openpyxl.utils import column_index_from_string

    found, overlap = defaultdict(set), b""
    with sheet._get_source() as xml:
        while block := xml.read(1 << 20):
            for letters, first, last in _MERGED.findall(overlap + block):
                found[int(first)].add((column_index_from_string(letters.decode()) - 1, int(last)))
            overlap = block[-100:]
    return found
