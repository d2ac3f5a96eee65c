"""A workbook's cell as the text that it shows."""

import re
from datetime import date
from decimal import Decimal
from functools import lru_cache
from typing import Any

# A spreadsheet keeps 15 digits of a number.
ROUNDED_FROM = 1e15
_TOKEN = re.compile(r'"[^"]*"|\[[^\]]*\]|[\\_*].|.')


def changes_numbers(number_format: str) -> bool:
    before, places, after = _layout(number_format)
    return bool(places or after or any(before) or before.count(None) > 1)


@lru_cache(maxsize=100_000, typed=True)
def as_shown(value: Any, number_format: str = "") -> str:
    if type(value) is date:
        return f"{value} 00:00:00"  # by which an id or a code that became a date is known
    if type(value) not in (int, float):
        return str(value)
    if abs(value) >= ROUNDED_FROM:
        return f"{value:.14E}"
    # A format's zeros and text are kept, but it may not round: those digits are part of the code.
    whole, _, decimals = f"{Decimal(f'{abs(value):.15g}'):f}".partition(".")
    before, places, after = _layout(number_format)
    decimals = decimals.ljust(places, "0")
    return "-" * (value < 0) + _filled(before, whole) + "." * bool(decimals) + decimals + after


@lru_cache(maxsize=1000)
def _layout(number_format: str) -> tuple[tuple[str | None, ...], int, str]:
    """Up to the point, texts and None for each digit; the decimal places; the text after them."""
    tokens = _TOKEN.findall(number_format.partition(";")[0])
    if "0" not in tokens or {"%", "/", "+", "@"}.intersection(tokens):
        return (None,), 0, ""

    def text(token: str) -> str:
        return "" if token[0] in "[_*#?,0" else token.strip('"').removeprefix("\\")

    point = tokens.index(".") if "." in tokens else len(tokens)
    before = [None if token == "0" else text(token) for token in tokens[:point]]
    after = tokens[point + 1 :]
    return (*before, *[None] * (None not in before)), after.count("0"), "".join(map(text, after))


def _filled(layout: tuple[str | None, ...], digits: str) -> str:
    """7 as 007, and 45484 as 4548-4. The first place takes the digits that have none."""
    digits = digits.zfill(places := layout.count(None))
    first = len(digits) - places + 1
    each = iter([digits[:first], *digits[first:]])
    return "".join(next(each) if part is None else part for part in layout)
