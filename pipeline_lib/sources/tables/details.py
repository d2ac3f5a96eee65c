"""The optional columns of an event: its value, unit, setting, end and description."""

import math
import re
import unicodedata
from collections.abc import Mapping
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from pipeline_lib.readers.dates import REAL_YEARS
from pipeline_lib.readers.values import as_line, encoded_text, map_distinct, to_mask, value_counts
from pipeline_lib.sources.validation import RowValidator
from pipeline_lib.terminology.care_settings import UNKNOWN_SETTING, read_setting

DETAILS = {
    "value": "double",
    "unit": "str",
    "setting": "str",
    "end_date": "date32",
    "description": "str",
}
# In a raw table: the setting of the rows that state none.
DEFAULT_SETTING = "default_setting"
# As a raw setting: the row points to a visit that the export lacks.
MISSING_VISIT = "missing visit"
MAX_SPELLINGS = 20  # of unknown settings, that a batch reports
_MEASUREMENT = re.compile(
    r"(?P<sign>[<>]=?|[≤≥=])?\s*(?P<number>[-+]?(\d[\d,]*\.?\d*|\.\d+)([eE][-+]?\d+)?)"
    r"\s*(?P<unit>(%|[^\W\d]).*)?"
)
# Thousands that cannot be taken for decimals: 1.250,5 and 1 250.
_CONTINENTAL = re.compile(r"(?<![\d.,])\d{1,3}((\.\d{3})+,\d+|( \d{3})+(,\d+)?)(?!\d)")
_VALUE = pa.struct({"value": pa.float64(), "unit": pa.string()})


def read_details(
    validator: RowValidator, meanings: Mapping[str, str | None]
) -> dict[str, pa.Array]:
    """Those that the raw table has. A cell that cannot be read is blank, and drops no row."""
    cells = {name: _flat(validator[name]) for name in DETAILS if name in validator.raw.column_names}
    details = {name: _encoded(cells[name]) for name in cells.keys() & {"unit", "description"}}
    if "value" in cells:
        details["value"], units = _values(cells["value"])
        if units is not None and units.null_count < len(units):
            details["unit"] = _encoded(pc.coalesce(as_line(validator["unit"]), units))
    if "end_date" in cells:
        details["end_date"] = _end_dates(validator, cells["end_date"])
    if DEFAULT_SETTING in validator.raw.column_names:
        cells["setting"] = pc.coalesce(as_line(validator["setting"]), validator[DEFAULT_SETTING])
    if "setting" in cells:
        details["setting"] = _settings(validator, cells["setting"], meanings)
    return details


def read_value(text: str) -> dict[str, float | str | None] | None:
    """`>60` lies just above 60, so that it meets `min: 60` and fails `max: 60`."""
    text = unicodedata.normalize("NFKC", text).replace("−", "-")
    text = _CONTINENTAL.sub(lambda found: re.sub(r"[. ]", "", found[0]).replace(",", "."), text)
    if not (match := _MEASUREMENT.fullmatch(text)):
        return None
    number = match["number"]
    if re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", number):
        return None  # a thousand and more, or one and a bit
    if re.fullmatch(r"[-+]?\d+,\d+([eE].*)?", number):
        number = number.replace(",", ".")
    elif "," in number and not re.fullmatch(r"[-+]?\d{1,3}(,\d{3})+(\.\d*)?", number):
        return None
    if not math.isfinite(value := float(number.replace(",", ""))):
        return None
    towards = {"<": -math.inf, ">": math.inf}.get(match["sign"], value)
    return {"value": math.nextafter(value, towards), "unit": match["unit"]}


def _flat(cells: pa.Array) -> pa.Array:
    return as_line(cells) if pa.types.is_nested(cells.type) else cells


def _encoded(cells: pa.Array) -> pa.Array:
    encoded = pc.dictionary_encode(cells)
    return encoded_text(as_line(encoded.dictionary), encoded.indices)


def _values(cells: pa.Array) -> tuple[pa.Array, pa.Array | None]:
    """Also the unit that a text has after its number."""
    if pa.types.is_float32(cells.type):
        # By way of its digits, or 5.7 would become 5.6999998 and fail `min: 5.7`.
        encoded = pc.dictionary_encode(cells)
        cells = encoded.dictionary.cast(pa.string()).cast(pa.float64()).take(encoded.indices)
    if pa.types.is_floating(cells.type) or pa.types.is_integer(cells.type):
        values = cells.cast(pa.float64(), safe=False)
        return pc.if_else(pc.is_finite(values), values, None), None
    values, units = map_distinct(cells, read_value, _VALUE).flatten()
    return values, units


def _end_dates(validator: RowValidator, cells: pa.Array) -> pa.Array:
    days = validator.dates(cells, past=False)
    if days.null_count > cells.null_count:
        unread = to_mask(days.is_null()) & to_mask(as_line(cells).is_valid())
        validator.unread["end_date"]["unreadable"] += int(unread.sum())
    # Some exports write 1900-01-01 for "none".
    return pc.if_else(pc.less(pc.year(days), REAL_YEARS.start), None, days)


def _settings(
    validator: RowValidator, cells: pa.Array, meanings: Mapping[str, str | None]
) -> pa.Array:
    cells = pc.dictionary_encode(cells)
    settings = map_distinct(cells.dictionary, partial(read_setting, meanings=meanings), pa.string())
    unknown = pc.equal(settings, UNKNOWN_SETTING)
    if unknown.true_count:
        written = value_counts(as_line(cells.filter(unknown.take(cells.indices))))
        for text in sorted(written, key=written.__getitem__)[-MAX_SPELLINGS:]:
            validator.unread["setting"][text] += written[text]
    return encoded_text(pc.if_else(unknown, None, settings), cells.indices)
