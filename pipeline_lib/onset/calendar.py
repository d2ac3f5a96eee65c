"""Month arithmetic, the span in which a population's records are complete, and index dates."""

from calendar import monthrange
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import pairwise

from pipeline_lib.errors import InputError
from pipeline_lib.study.onset import OnsetStudy

DAY = timedelta(days=1)
MONTH = timedelta(days=31)
# Wide, because anonymised records are often shifted into the future.
REAL_YEARS = range(1901, 2999)


def add_months(day: date, months: int) -> date:
    """Clamped to the month's end, as Spark's add_months is."""
    year, month = divmod(day.year * 12 + day.month - 1 + months, 12)
    return date(year, month + 1, min(day.day, monthrange(year, month + 1)[1]))


@dataclass(frozen=True)
class Coverage:
    start: date
    end: date
    last_plausible: date  # later events are strays, and nobody's last encounter
    hidden_from: date | None  # the first day with events that the as-of date hides
    stray_events: int
    slack: timedelta  # how far a window may overhang: sparse data says little about its own ends

    def require(self, start: date, end: date, what: str) -> None:
        if max(self.start - start, end - DAY - self.end) > self.slack:
            raise InputError(
                f"{what} needs records from {start} to {end - DAY}, but they cover {self.start} to "
                f"{self.end}. Choose another date or shorter windows, or state `coverage` if the "
                "records are complete for longer."
            )


def find_coverage(
    events_by_day: Mapping[str, int], stated: tuple[date, date] | None, as_of: date | None
) -> Coverage:
    everything = {date.fromisoformat(day): count for day, count in events_by_day.items()}
    hidden = [day for day in everything if as_of and day >= as_of]
    counts = {day: count for day, count in everything.items() if not as_of or day < as_of}
    real = {day: count for day, count in counts.items() if day.year in REAL_YEARS}
    if not real:
        raise InputError(f"No event has a plausible date before {as_of or REAL_YEARS.stop}.")
    days = _without_strays(real)
    start, end = stated or (days[0], days[-1])
    if as_of:
        end = min(end, as_of - DAY)
    return Coverage(
        start,
        end,
        last_plausible=max(end, days[-1]),
        hidden_from=min(hidden, default=None),
        stray_events=sum(counts.values()) - sum(counts[day] for day in days),
        slack=MONTH if stated else max(MONTH, 5 * (end - start) / len(days)),
    )


def _without_strays(counts: Mapping[date, int]) -> list[date]:
    """Cuts off either end where it is a few events beyond a long gap, or a thin trickle."""
    days, total = sorted(counts), sum(counts.values())
    first, last, before = days[0], days[-1], 0
    for day, following in pairwise(days):
        before += counts[day]
        # Each year of silence discredits up to 1% of the events, and any silence at most 25%.
        years = (following - day).days // 365
        few = min(years, 25) * total / 100
        if before <= few:
            first = following
        elif total - before <= few:
            last = min(last, day)
    days = [day for day in days if first <= day <= last]

    events: Counter[date] = Counter()
    active_days = Counter(day.replace(day=1) for day in days)
    for day in days:
        events[day.replace(day=1)] += counts[day]
    # The size of the month in which an average event falls.
    typical = sum(count * count for count in events.values()) / events.total()
    busy = [month for month in events if events[month] >= typical / 100 or active_days[month] > 10]
    return [day for day in days if busy[0] <= day.replace(day=1) <= busy[-1]]


def index_dates(study: OnsetStudy, coverage: Coverage) -> list[date]:
    """As stated, or else the latest date whose outcome can be followed and confirmed."""
    if study.design.dates:
        return sorted(set(study.design.dates))
    months = study.windows.prediction_months + study.outcome.confirm.within_months
    latest = add_months(coverage.end + DAY, -months)
    while add_months(latest + DAY, months) <= coverage.end + DAY:
        latest += DAY
    return [latest]


def require_windows(study: OnsetStudy, coverage: Coverage, day: date, labelled: bool) -> None:
    """Features or labels from outside the coverage would be silently incomplete."""
    confirm, windows = study.outcome.confirm, study.windows
    follow_up = windows.prediction_months + (confirm.within_months if confirm.encounters > 1 else 0)
    coverage.require(
        add_months(day, -windows.observation_months),
        add_months(day, follow_up if labelled else 0),
        f"The {'index' if labelled else 'as-of'} date {day}",
    )
