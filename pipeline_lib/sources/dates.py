"""Dates as people write them. A date is taken as written, whatever time or offset follows it."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from datetime import date, datetime, timedelta
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from pipeline_lib.errors import InputError
from pipeline_lib.sources.values import as_text, map_distinct

# The `date_format` of day numbers such as 43164. Other programs count from other days.
SPREADSHEET = "excel"
_TIME = r"([T_ ]+|日 *)([上下]午)? *[0-9]{1,2}[:时].*|T[0-9]{4}.*"
_YEAR_FIRST = re.compile(
    r"(\d{4})\s*[-/.年]\s*(\d\d?)\s*[-/.月]\s*(\d\d?)\s*[日号Z]?([+-]\d\d:\d\d)?"
)
_COMPACT = re.compile(r"(\d{4})(\d\d)(\d\d)(\d{4}|\d{6}|\.0)?")
_YEAR_LAST = re.compile(r"(\d\d?)[-/.](\d\d?)[-/.](\d{4})")
_YEAR_OR_MONTH = re.compile(r"(\d{4})(?:[-/年](\d\d?)月?|\.0)?")
_WITH_MONTH_NAMES = ("%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d%b%Y")


def _without_times(cells: pa.Array) -> pa.Array:
    # Cutting times off first leaves a few thousand distinct values for Python to parse.
    encoded = pc.dictionary_encode(cells)
    days = pc.replace_substring_regex(as_text(encoded.dictionary), _TIME, "")
    return days.take(encoded.indices)


class DateReader:
    """Reads the dates of one file. `all_dates` rereads them, to tell 03/04 from 04/03."""

    def __init__(self, stated: str | None, all_dates: Callable[[], Iterable[pa.Array]]) -> None:
        self.stated = stated
        self.all_dates = all_dates

    def __call__(self, cells: pa.Array, partial: bool = False) -> pa.Array:
        """With `partial`, a year or a month alone means its first day."""
        if pa.types.is_timestamp(cells.type):
            return (pc.local_timestamp(cells) if cells.type.tz else cells).cast(pa.date32())
        if pa.types.is_date(cells.type):
            return cells.cast(pa.date32())
        texts = cells if self.stated and re.search("%[HIT]", self.stated) else _without_times(cells)
        return map_distinct(texts, lambda text: self._parse(text, partial), pa.date32())

    def _parse(self, text: str, partial: bool) -> date | None:
        text = unicodedata.normalize("NFKC", text)
        if self.stated == SPREADSHEET and (match := re.fullmatch(r"(\d{1,6})([.,]\d+)?", text)):
            return date(1899, 12, 30) + timedelta(int(match[1]))
        if self.stated and (day := _by_format(text, self.stated)):
            return day
        if match := _YEAR_FIRST.fullmatch(text) or _COMPACT.fullmatch(text):
            parts = match.group(1, 2, 3)
        elif match := _YEAR_LAST.fullmatch(text):
            if self.stated:
                return None
            parts = match.group(3, 2, 1) if self._day_first else match.group(3, 1, 2)
        elif partial and (match := _YEAR_OR_MONTH.fullmatch(text)):
            parts = match[1], match[2] or "1", "1"
        else:
            words = re.sub(r"[-/,.\s]+", " ", text.partition(":")[0])
            return next(filter(None, (_by_format(words, form) for form in _WITH_MONTH_NAMES)), None)
        try:
            return date(*map(int, parts))
        except ValueError:
            return None

    @cached_property
    def _day_first(self) -> bool:
        orders, example = set(), ""
        for cells in self.all_dates():
            for text in pc.unique(_without_times(cells)).drop_null().to_pylist():
                if match := _YEAR_LAST.fullmatch(unicodedata.normalize("NFKC", text)):
                    example = text
                    first_is_day, second_is_day = int(match[1]) > 12, int(match[2]) > 12
                    if first_is_day != second_is_day:
                        orders.add(first_is_day)
        if len(orders) != 1:
            cause = "come in both orders" if orders else "are ambiguous, with no day above 12"
            raise InputError(
                f"dates such as {example} {cause}. State `date_format` for the population: "
                '"%d/%m/%Y" for day first, or "%m/%d/%Y" for month first.'
            )
        return orders.pop()


def _by_format(text: str, form: str) -> date | None:
    try:
        return datetime.strptime(text, form).date()
    except ValueError:
        return None
