"""Lengths of time, in calendar months and in days."""

from calendar import monthrange
from dataclasses import dataclass
from datetime import date, timedelta


def add_months(day: date, months: int) -> date:
    """Clamped to the month's end, as Spark's add_months is."""
    year, month = divmod(day.year * 12 + day.month - 1 + months, 12)
    return date(year, month + 1, min(day.day, monthrange(year, month + 1)[1]))


@dataclass(frozen=True)
class Span:
    months: int = 0
    days: int = 0

    def __add__(self, other: "Span") -> "Span":
        return Span(self.months + other.months, self.days + other.days)

    def __neg__(self) -> "Span":
        return Span(-self.months, -self.days)

    def __bool__(self) -> bool:
        return bool(self.months or self.days)

    def __str__(self) -> str:
        count, unit = (self.days, "day") if self.days else (self.months, "month")
        return f"{count} {unit}" + ("" if count == 1 else "s")

    def after(self, day: date) -> date:
        return add_months(day + timedelta(self.days), self.months)

    @property
    def in_months(self) -> float:
        """Roughly."""
        return self.months + self.days / 30.44
