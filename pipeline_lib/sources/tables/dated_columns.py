"""A table of the user's own columns. Each filled cell becomes a row: a number, or a category."""

import unicodedata
from collections.abc import Sequence
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from pipeline_lib.readers.columns import ColumnSpec
from pipeline_lib.readers.reader import Rows
from pipeline_lib.readers.values import as_line, map_distinct, to_mask
from pipeline_lib.sources.source import Source, file_source, listed_files
from pipeline_lib.sources.tables.details import read_value
from pipeline_lib.sources.validation import RowValidator, TableSpec, conformed, schema
from pipeline_lib.study.base import Population
from pipeline_lib.study.coded_records import DatedColumnFiles

DATED_COLUMNS = "dated_columns"
# An accountant's (0.5) or 0.5-, and 1,250, which may be a thousand or one. None is a category.
_DOUBTFUL_NUMBER = r"^(\([0-9.,]+\)|[0-9.,]+-|[-+]?[1-9][0-9]{0,2},[0-9]{3})$"
_CELL = pa.struct({"value": pa.float64(), "unit": pa.string(), "category": pa.string()})
_SCHEMA = schema(
    patient_id="str", date="date32", name="str", value="double", unit="str", category="str"
)


def raw_name(column: str) -> str:
    """In a raw table, whose own columns the user's must not collide with."""
    return f"column/{column}"


def dated_columns_spec(names: Sequence[str]) -> TableSpec:
    return TableSpec(DATED_COLUMNS, _SCHEMA, partial(_clean, names))


def dated_columns_source(
    files: DatedColumnFiles, names: Sequence[str], population: Population
) -> Source:
    headers = files.headers() | {raw_name(name): name for name in names}
    column_spec = ColumnSpec(headers, worksheets=files.worksheets)
    to_raw = partial(_raw, list(headers))
    group = listed_files(DATED_COLUMNS, files.path, files, column_spec, to_raw, population.encoding)
    settings = [files.model_dump(exclude={"path", "tables"}), names]
    return file_source(dated_columns_spec(names), [group], population, settings)


def _raw(names: Sequence[str], rows: Rows) -> pa.Table:
    return rows.table(**{name: rows[name] for name in names})


def _clean(names: Sequence[str], validator: RowValidator) -> pa.Table:
    keys = {"patient_id": validator.identifier("patient_id"), "date": validator.date("date")}
    texts = {name: as_line(validator[raw_name(name)]) for name in names}
    for name in names:
        doubtful = to_mask(pc.match_substring_regex(texts[name], _DOUBTFUL_NUMBER))
        if doubtful.any():
            validator.drop(doubtful, f"unreadable number in {name}")
    parts = []
    for name in names:
        cells = map_distinct(texts[name], _read_cell, _CELL)
        read = dict(zip(_CELL.names, cells.flatten(), strict=True))
        rows = validator.table(**keys, name=pa.repeat(name, len(cells)), **read)
        is_filled = pc.field("value").is_valid() | pc.field("category").is_valid()
        parts.append(conformed(rows.filter(is_filled), _SCHEMA))
    return pa.concat_tables(parts)


def _read_cell(text: str) -> dict[str, float | str | None]:
    """`70 kg` and `12%` are numbers, and the stage `3a` is a category."""
    number = read_value(text)
    if number and (number["unit"] in (None, "%") or text.endswith(f" {number['unit']}")):
        return number
    return {"category": unicodedata.normalize("NFKC", text).casefold()}
