"""A workbook's sheets as lines of cells, with what merging and number formats make of them."""

import io
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import Any
from xml.etree.ElementTree import iterparse
from zipfile import ZipFile

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum

from pipeline_lib.errors import InputError
from pipeline_lib.readers.cell_formats import as_shown, changes_numbers

MAX_UNPACKED = 2 << 30
Line = list[Any]


class Worksheets:
    """calamine reads the values. It keeps no number formats, so openpyxl finds those."""

    def __init__(self, content: bytes) -> None:
        self.content = content
        with ZipFile(io.BytesIO(content)) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED:
                raise InputError(f"it unpacks to over {MAX_UNPACKED >> 30} GiB. Save it as CSV.")
            if "[Content_Types].xml" not in archive.namelist():
                raise InputError("it is a zip file, and no workbook. Call it .zip.")
        self.book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        sheets = self.book.sheets_metadata
        self.titles = [sheet.name for sheet in sheets if sheet.typ == SheetTypeEnum.WorkSheet]

    def lines(self, title: str) -> Iterator[Line]:
        """From the first row on, and from the first column that holds anything."""
        try:
            sheet = self.book.get_sheet_by_name(title, load_merged_cells=True)
        except CalamineError as error:
            if "Cell limit" not in str(error):
                raise
            raise InputError(
                f"the worksheet '{title}' reaches too far ({error}). Delete any stray cell that "
                "lies beyond its table, or save it as CSV."
            ) from None
        lines: Iterator[Line] = sheet.iter_rows()
        first_column = (sheet.start or (0, 0))[1]
        if self._formats:
            lines = _formatted(lines, self._formatted_cells(title), first_column)
        return _unmerged(lines, sheet, first_column) if sheet.merged_cell_ranges else lines

    @cached_property
    def _package(self) -> Any:
        from openpyxl.reader.excel import ExcelReader
        from openpyxl.styles.stylesheet import apply_stylesheet

        package = ExcelReader(io.BytesIO(self.content), read_only=True, keep_links=False)
        package.read_manifest()
        package.read_workbook()
        apply_stylesheet(package.archive, package.wb)
        return package

    @cached_property
    def _formats(self) -> dict[str, str]:
        """Those that change a number's text, by the number of their style."""
        from openpyxl.styles.numbers import BUILTIN_FORMATS, BUILTIN_FORMATS_MAX_SIZE

        book = self._package.wb
        known = BUILTIN_FORMATS | dict(enumerate(book._number_formats, BUILTIN_FORMATS_MAX_SIZE))
        formats = (known.get(style.numFmtId, "") for style in book._cell_styles)
        return {str(style): form for style, form in enumerate(formats) if changes_numbers(form)}

    def _formatted_cells(self, title: str) -> Iterator[tuple[int, dict[int, str]]]:
        """Each row's number, and its formats by column. A row or a cell may leave out its place."""
        from openpyxl.utils import column_index_from_string

        files = {sheet.name: link.target for sheet, link in self._package.parser.find_sheets()}
        row = 0
        with self._package.archive.open(files[title]) as xml:
            for _, element in iterparse(xml):
                if not element.tag.endswith("}row"):
                    continue
                row, column, formats = int(element.get("r", row + 1)), 0, {}
                for cell in element:
                    letters = cell.get("r", "").rstrip("0123456789")
                    column = column_index_from_string(letters) if letters else column + 1
                    if form := self._formats.get(cell.get("s", "0")):
                        formats[column - 1] = form
                element.clear()
                yield row, formats


def _formatted(
    lines: Iterator[Line], rows: Iterator[tuple[int, dict[int, str]]], first_column: int
) -> Iterator[Line]:
    row, formats = 0, dict[int, str]()
    for number, line in enumerate(lines, 1):
        while row < number:
            row, formats = next(rows, (number, {}))
        for column, form in formats.items() if row == number else ():
            if 0 <= (at := column - first_column) < len(line):
                line[at] = as_shown(line[at], form)
        yield line


def _unmerged(lines: Iterator[Line], sheet: CalamineSheet, first_column: int) -> Iterator[Line]:
    """A cell that is merged over several rows stands in each of them."""
    merges, standing = defaultdict(list), {}
    for (first_row, column), (last_row, _) in sheet.merged_cell_ranges:
        if 0 <= column - first_column < sheet.width:
            merges[first_row].append((column - first_column, last_row))
    for row, line in enumerate(lines):
        for at, last_row in merges.get(row, ()):
            standing[at] = last_row, line[at]
        for at, (last_row, value) in standing.items():
            if row <= last_row:
                line[at] = value
        yield line
