"""Excel workbooks. Every worksheet that has the columns is read, and every other accounted for."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np
import pyarrow as pa

from pipeline_lib.errors import InputError
from pipeline_lib.readers.cell_formats import as_shown
from pipeline_lib.readers.dates import DateReader
from pipeline_lib.readers.reader import HEADER_WITHIN_LINES, FileReader, Rows
from pipeline_lib.readers.worksheets import Line, Worksheets

BATCH_CELLS = 400_000
Lines = list[list[str]]


class WorkbookReader(FileReader):
    def _read_headers(self) -> list[str]:
        sheets = Worksheets(self.file.read_bytes())
        chosen = self.column_spec.worksheets or sheets.titles
        if absent := [title for title in chosen if title not in sheets.titles]:
            raise InputError(f"it has no worksheet '{absent[0]}', only {', '.join(sheets.titles)}.")
        tops = {title: _top(sheets.lines(title)) for title in chosen}
        headers = {title: max(top, key=self.column_spec.count) for title, top in tops.items()}
        best = max(
            headers.values(), key=lambda h: (self.column_spec.fits(h), self.column_spec.count(h))
        )
        self._use_headers(best)
        self.tables = {}
        for title in sheets.titles:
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
        sheets = Worksheets(self.file.read_bytes())
        for title, (header_line, headers) in self.tables.items():
            self._use_headers(headers)
            lines = enumerate(sheets.lines(title), 1)
            _, header = next(islice(lines, header_line - 1, None), (0, []))
            skipped = header, [""] * len(header)
            records = ((row, line) for row, line in lines if line not in skipped)
            while batch := dict(islice(records, BATCH_CELLS // max(len(header), 1))):
                columns = {at: _shown(line[at] for line in batch.values()) for at in self.used}
                rows = self._rows(np.array(list(batch), np.int64), columns)
                yield replace(rows, worksheet=title * (len(self.tables) > 1))


def _top(lines: Iterator[Line]) -> Lines:
    return [list(map(as_shown, line)) for line in islice(lines, HEADER_WITHIN_LINES)] or [[]]


def _shown(values: Iterator[object]) -> pa.Array:
    return pa.array([one if type(one) is str else as_shown(one) for one in values], pa.string())


def _may_be_a_date(cell: str) -> bool:
    dates = DateReader("%d/%m/%Y", list)(pa.array([cell]))
    return bool(dates[0].is_valid or re.fullmatch(r"\d\d?[-/.]\w{1,3}[-/.]\d{2,4}\b.*", cell))
