"""Scores as an Excel workbook that can be read and printed as it is."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pyarrow as pa
from xlsxwriter import Workbook

MAX_ROWS = 1_048_575
A4 = 9
_WIDTHS = {"rank": 6, "risk": 8, "patient_id": 18, "id": 18, "label": 24, "reasons": 110}
_FORMATS = {pa.float64(): "0.0%", pa.date32(): "yyyy-mm-dd", pa.string(): "@"}


def write_workbook(
    file: Path, scores: Iterable[pa.Table], schema: pa.Schema, about: list[str], scratch: Path
) -> None:
    with Workbook(str(file), {"constant_memory": True, "tmpdir": str(scratch)}) as book:

        def style(**more: Any) -> Any:
            return book.add_format({"valign": "top", "align": "left", "text_wrap": True} | more)

        sheet = book.add_worksheet("Scores")
        sheet.add_write_handler(str, _as_text)
        styles = [style(num_format=_FORMATS.get(field.type, "0")) for field in schema]
        for at, name in enumerate(schema.names):
            sheet.set_column(at, at, _WIDTHS.get(name, 16))
        sheet.write_row(0, 0, schema.names, style(bold=True, bottom=1))
        line = 0
        for line, row in enumerate((row for table in scores for row in table.to_pylist()), 1):
            if "reasons" in row:
                row["reasons"] = row["reasons"].replace("; ", "\n")
            for at, value in enumerate(row.values()):
                sheet.write(line, at, value, styles[at])
        sheet.autofilter(0, 0, line, len(schema) - 1)
        sheet.freeze_panes(1, 0)
        sheet.repeat_rows(0)
        sheet.set_landscape()
        sheet.set_paper(A4)
        sheet.fit_to_pages(1, 0)

        notes = book.add_worksheet("About")
        notes.set_column(0, 0, 110)
        for at, text in enumerate(about):
            notes.write_string(at, 0, text, style())


def _as_text(sheet: Any, *cell: Any) -> int:
    """`write` would make a formula or a link of some texts."""
    return sheet.write_string(*cell)
