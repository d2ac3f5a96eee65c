"""The span in which a population's records are complete, and the index dates that fit in it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import groupby, pairwise

import numpy as np

from pipeline_lib.errors import InputError
from pipeline_lib.onset.cohorts import thin_months
from pipeline_lib.onset.study import OnsetStudy
from pipeline_lib.readers.dates import REAL_YEARS
from pipeline_lib.runtime.tables import Summary
from pipeline_lib.study.coded_records import OnsetPopulation
from pipeline_lib.study.spans import Span, add_months
from pipeline_lib.terminology.codes import DIAGNOSES

DAY = timedelta(days=1)
MONTH = timedelta(days=31)
# A month at an end of the records with fewer days than this says nothing by itself.
DAYS_TO_JUDGE = 10
# Among fewer, one patient on dialysis makes most of a month's events.
PATIENTS_TO_JUDGE = 50


@dataclass(frozen=True)
class Coverage:
    start: date
    end: date
    last_plausible: date  # later events are outliers, and nobody's last encounter
    hidden_from: date | None  # the first day with events that the as-of date hides
    outlying_events: int
    slack: timedelta  # how far a window may overhang: sparse data says little about its own ends
    thin: tuple[date, ...] = ()  # the first day of each month that is incomplete

    def fault(self, start: date, end: date, what: str) -> str | None:
        """Why features or labels from this window would be silently incomplete."""
        needs = f"{what} needs records from {start} to {end - DAY}"
        if thin := [month for month in self.thin if start.replace(day=1) <= month < end]:
            return (
                f"{needs}, but far too few events lie in {_in_words(thin)}. Look for missing files "
                "or late claims, or choose another date. If those months are complete as they "
                "are, list them under the population's `quiet_months`."
            )
        if max(self.start - start, end - DAY - self.end) > self.slack:
            return (
                f"{needs}, but they cover {self.start} to {self.end}. Choose another date or "
                "shorter windows, or state `coverage` if the records are complete for longer."
            )
        return None

    @property
    def months(self) -> list[str]:
        """The first and the last. A day could be one patient's."""
        return [f"{day:%Y-%m}" for day in (self.start, self.end)]

    @property
    def thin_spans(self) -> list[tuple[date, date]]:
        """The first day of each run of thin months, and the day after it."""
        return [(run[0], add_months(run[-1], 1)) for run in _runs(self.thin)]

    def __str__(self) -> str:
        count = self.outlying_events
        outliers = f", apart from {count:,} outlying dates" if count else ""
        thin = f"; too few events in {_in_words(self.thin)}" if self.thin else ""
        return f"{self.start} to {self.end}{outliers}{thin}"


def _runs(months: Sequence[date]) -> list[list[date]]:
    runs = groupby(enumerate(months), lambda pair: add_months(pair[1], -pair[0]))
    return [[month for _, month in run] for _, run in runs]


def _in_words(months: Sequence[date]) -> str:
    """Each month, but only the ends of a run of over a year."""
    named = [[f"{month:%Y-%m}" for month in run] for run in _runs(months)]
    return ", ".join(", ".join(r) if len(r) <= 12 else f"{r[0]} to {r[-1]}" for r in named)


def coverage_of(
    population: OnsetPopulation, events: Summary, patients: int, as_of: date | None
) -> Coverage:
    months = events["months"] if patients >= PATIENTS_TO_JUDGE else None
    quiet = population.quiet_months or []
    return find_coverage(events["days"], population.coverage, as_of, months, quiet)


def find_coverage(
    events_by_day: Mapping[str, int],
    stated: tuple[date, date] | None,
    as_of: date | None,
    months_by_system: Mapping[str, Mapping[str, int]] | None = None,
    quiet: Sequence[str] = (),
) -> Coverage:
    everything = {date.fromisoformat(day): count for day, count in events_by_day.items()}
    hidden = [day for day in everything if as_of and day >= as_of]
    counts = {day: count for day, count in everything.items() if not as_of or day < as_of}
    real = {day: count for day, count in counts.items() if day.year in REAL_YEARS}
    if not real:
        raise InputError(f"No event has a plausible date before {as_of or REAL_YEARS.stop}.")
    days = _without_outliers(real)
    start, end = stated or (days[0], days[-1])
    if as_of:
        end = min(end, as_of - DAY)
    thin = []
    if months_by_system:
        # Later events take part, since they tell a hole or a season from the end of the records.
        dated = _without_outliers({d: n for d, n in everything.items() if d.year in REAL_YEARS})
        months = _thin(everything, months_by_system, *(stated or (dated[0], dated[-1])))
        thin = [month for month in months if f"{month:%Y-%m}" not in quiet]
    while not stated and end.replace(day=1) in thin and end.replace(day=1) > start:
        end = end.replace(day=1) - DAY
    while not stated and start.replace(day=1) in thin and add_months(start, 1) < end:
        start = add_months(start.replace(day=1), 1)
    return Coverage(
        start,
        end,
        last_plausible=max(end, days[-1]),
        hidden_from=min(hidden, default=None),
        outlying_events=sum(counts.values()) - sum(counts[day] for day in days),
        slack=MONTH if stated else max(MONTH, 5 * (end - start) / len(days)),
        thin=tuple(thin),
    )


def _thin(
    events_by_day: Mapping[date, int],
    months_by_system: Mapping[str, Mapping[str, int]],
    start: date,
    end: date,
) -> list[date]:
    """Judged on all events, on the diagnoses, and for holes on each large system as well."""
    span, month = np.array([start, end + DAY], "M8[D]"), np.timedelta64(1, "M")
    months = np.arange(np.datetime64(start, "M"), np.datetime64(end, "M") + month)
    lengths = np.diff(np.append(months, months[-1] + month).astype("M8[D]").clip(*span)).astype(int)
    judged, names = np.flatnonzero(lengths >= DAYS_TO_JUDGE), months.astype(str)
    if not len(judged):
        return []

    def rates(*series: Mapping[str, int]) -> np.ndarray:
        counts = [sum(one.get(name, 0) for one in series) for name in names[judged]]
        return np.array(counts) * 30.4 / lengths[judged]

    by_month: Counter[str] = Counter()
    for day, count in events_by_day.items():
        by_month[str(day)[:7]] += count * (start <= day <= end)
    everything = rates(by_month)
    thin = thin_months.incomplete(everything)
    thin[: thin_months.before_the_start(everything)] = True
    diagnoses = rates(*(months_by_system.get(system, {}) for system in DIAGNOSES))
    thin |= thin_months.incomplete(diagnoses)
    for system, series in months_by_system.items():
        if system not in DIAGNOSES and sum(series.values()) > by_month.total() / 10:
            thin |= thin_months.holes(rates(series))
    nearest = np.arange(len(months)).clip(judged[0], judged[-1]) - judged[0]
    return months[thin[nearest]].astype("M8[D]").tolist()


def _without_outliers(counts: Mapping[date, int]) -> list[date]:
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
    windows, outcome = study.windows, study.outcome
    # An outcome of one criterion keeps its date whether or not it needs confirming.
    is_plain = not (outcome.any or outcome.repeats or outcome.death)
    spare = Span(outcome.confirm.within_months) if is_plain else outcome.confirmation
    latest = _latest_date(coverage, windows.prediction + spare)
    # Short records leave no room for a confirmation, and the study may need none.
    choices = [latest, _latest_date(coverage, study.follow_up)]
    earliest = windows.observation.after(coverage.start - coverage.slack)
    return [next((day for day in choices if day >= earliest), latest)]


def _latest_date(coverage: Coverage, follow_up: Span) -> date:
    limit = coverage.end + DAY
    latest = (-follow_up).after(limit) - 4 * DAY  # months differ in length
    while follow_up.after(latest + DAY) <= limit:
        latest += DAY
    return latest


def uncovered(
    study: OnsetStudy, coverage: Coverage, days: Sequence[date], labelled: bool
) -> str | None:
    """The first fault of any of these days' windows."""
    faults = (
        coverage.fault(
            (-study.windows.observation).after(day),
            study.follow_up.after(day) if labelled else day,
            f"The {'index' if labelled else 'as-of'} date {day}",
        )
        for day in days
    )
    return next(filter(None, faults), None)
