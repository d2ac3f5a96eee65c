"""Dates as people write them. A date is taken as written, whatever time or offset follows it."""

import re
import unicodedata
from calendar import monthrange
from collections.abc import Callable, Iterable
from datetime import date, datetime
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from pipeline_lib.errors import InputError
from pipeline_lib.readers.values import as_text, map_distinct

# The `date_format`s of dates that are numbers: the day of 0, and how many make a day.
COUNTED = {
    "excel": (date(1899, 12, 30), 1),
    "epoch_seconds": (date(1970, 1, 1), 86_400),
    "epoch_milliseconds": (date(1970, 1, 1), 86_400_000),
}
# Wide, because anonymised records are often shifted into the future.
REAL_YEARS = range(1901, 2999)
PLACEHOLDERS_FROM = date(REAL_YEARS.stop, 1, 1)  # such as 9999-12-31
STATE_THE_ORDER = (
    'State `date_format` for the population: "%d/%m/%Y" for day first, or "%m/%d/%Y" for month '
    "first."
)
_NUMBER = r"^-?[0-9]+([.,][0-9]+)?([eE]\+?[0-9]+)?$"
_TIME = r"([T_ ]+|日 *)([上下]午)? *[0-9]{1,2}[:时].*|T[0-9]{4}.*"
_YEAR_FIRST = re.compile(
    r"(\d{4})\s*[-/.年]\s*(\d\d?)\s*[-/.月]\s*(\d\d?)\s*[日号Z]?([+-]\d\d:\d\d)?"
)
_COMPACT = re.compile(r"(\d{4})(\d\d)(\d\d)(\d{4}|\d{6}|\.0)?")
_YEAR_LAST = re.compile(r"(\d\d?)[-/.](\d\d?)[-/.](\d{4})")
_YEAR_OR_MONTH = re.compile(r"(\d{4})(?:[-/年](\d\d?)月?(?:[-/]00)?|年|\.0)?")
_WITH_MONTH_NAMES = ("%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d%b%Y")


def _without_times(cells: pa.Array) -> pa.Array:
    # Cutting times off first leaves a few thousand distinct values for Python to parse.
    encoded = pc.dictionary_encode(cells)
    days = pc.replace_substring_regex(as_text(encoded.dictionary), _TIME, "")
    return days.take(encoded.indices)


class DateReader:
    """Reads the dates of one file, or of a part of one.

    `all_dates` rereads them, to tell 03/04 from 04/03. If none tells, `further_dates` may.
    """

    def __init__(
        self,
        stated: str | None,
        all_dates: Callable[[], Iterable[pa.Array]],
        further_dates: Callable[[], Iterable[pa.Array]] = list,
    ) -> None:
        self.stated = stated
        self.all_dates = all_dates
        self.further_dates = further_dates

    def __call__(self, cells: pa.Array, partial: bool = False, past: bool = True) -> pa.Array:
        """With `partial`, a year or a month alone means its first day.

        With `past`, a year of two digits is the latest such year that has begun.
        """
        if pa.types.is_timestamp(cells.type):
            return (pc.local_timestamp(cells) if cells.type.tz else cells).cast(pa.date32())
        if pa.types.is_date(cells.type):
            return cells.cast(pa.date32())
        if self.stated in COUNTED:
            cells = _counted_days(as_text(cells), *COUNTED[self.stated])
        texts = cells if self.stated and re.search("%[HIT]", self.stated) else _without_times(cells)
        return map_distinct(texts, lambda text: self._parse(text, partial, past), pa.date32())

    def _parse(self, text: str, partial: bool, past: bool) -> date | None:
        text = unicodedata.normalize("NFKC", text)
        if self.stated and (day := _by_format(text, self.stated)):
            too_late = past and has_short_years(self.stated) and day.year > date.today().year
            return day.replace(year=day.year - 100) if too_late else day
        if match := _YEAR_FIRST.fullmatch(text) or _COMPACT.fullmatch(text):
            parts = match.group(1, 2, 3)
        elif match := _YEAR_LAST.fullmatch(text):
            if self.stated:
                return None
            parts = match.group(3, 2, 1) if self._day_first else match.group(3, 1, 2)
        elif period := period_of(text):
            return period[0] if partial else None
        else:
            words = re.sub(r"[-/,.\s]+", " ", text.partition(":")[0])
            return next(filter(None, (_by_format(words, form) for form in _WITH_MONTH_NAMES)), None)
        try:
            return date(*map(int, parts))
        except ValueError:
            return None

    @property
    def settled_order(self) -> bool | None:
        """Whether the day was found to come first. None if that never had to be settled."""
        return vars(self).get("_day_first")

    @cached_property
    def _day_first(self) -> bool:
        orders, example = _orders_in(self.all_dates())
        for cells in () if orders else self.further_dates():
            if orders := _orders_in([cells])[0]:
                break
        if len(orders) != 1:
            cause = "come in both orders" if orders else "are ambiguous, with no day above 12"
            raise InputError(f"dates such as {example} {cause}. {STATE_THE_ORDER}")
        return orders.pop()


def _orders_in(columns: Iterable[pa.Array]) -> tuple[set[bool], str]:
    """Whether the day comes first, by each date that tells, and an example."""
    orders, example = set(), ""
    for cells in columns:
        for text in pc.unique(_without_times(cells)).drop_null().to_pylist():
            if match := _YEAR_LAST.fullmatch(unicodedata.normalize("NFKC", text)):
                example = text
                first_is_day, second_is_day = int(match[1]) > 12, int(match[2]) > 12
                if first_is_day != second_is_day:
                    orders.add(first_is_day)
    return orders, example


def has_short_years(date_format: str | None) -> bool:
    return bool(re.search("%[yD]", date_format or ""))


def period_of(text: str) -> tuple[date, date] | None:
    """The first and the last day of a year or a month that is written without a day."""
    match = _YEAR_OR_MONTH.fullmatch(unicodedata.normalize("NFKC", text))
    if not match or not int(match[1]) or int(match[2] or 0) > 12:
        return None
    year, month = int(match[1]), int(match[2] or 0)
    return date(year, month or 1, 1), date(year, month or 12, monthrange(year, month or 12)[1])


def _counted_days(texts: pa.Array, origin: date, per_day: int) -> pa.Array:
    """Numbers become ISO dates. A year alone and all other text stay as they are."""
    counts = pc.and_not(
        pc.match_substring_regex(texts, _NUMBER),
        pc.match_substring_regex(texts, r"^(19|20)[0-9]{2}$"),
    )
    numbers = pc.replace_substring(pc.if_else(counts, texts, None), ",", ".").cast(pa.float64())
    days = pc.add(pc.floor(pc.divide(numbers, per_day)), (origin - date(1970, 1, 1)).days)
    days = pc.if_else(pc.less(pc.abs(days), 3e6), days, None)
    return pc.coalesce(days.cast(pa.int32()).cast(pa.date32()).cast(pa.string()), texts)


def _by_format(text: str, form: str) -> date | None:
    try:
        return datetime.strptime(text, form).date()
    except ValueError:
        return None
