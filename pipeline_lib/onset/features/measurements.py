"""From each member's results to features: the latest, the extremes, the trend and how long ago."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from pipeline_lib.privacy import SMALL_COUNT
from pipeline_lib.terminology.units import unit_key

STATISTICS = ["measured", "years ago", "latest", "mean", "lowest", "highest", "trend"]
# The statistics from here on say what the value is, and are 0 for a typical one.
FIRST_OF_VALUE = STATISTICS.index("latest")
HALF_LIFE_YEARS = 2  # of a result's weight in the mean and the trend
YEAR = 365.25


@dataclass(frozen=True)
class Measurement:
    """One test in one unit, or one of the user's columns, as it was in `train`."""

    code: str
    unit: str  # as it is most often written
    median: float
    spread: float  # 0 if its value is always the same, as a category's is
    lowest: float  # the limits of what is plausible
    highest: float


@dataclass(frozen=True)
class Summaries:
    """A row for each person and measurement that they have, ordered by both."""

    people: np.ndarray
    measurements: np.ndarray
    statistics: np.ndarray
    latest_values: np.ndarray
    days_before: np.ndarray
    unknown: np.ndarray  # by person: how many of their tests, or units, are not among ours

    def matrix(self, people: int, measurements: int) -> sparse.csr_array:
        width = len(STATISTICS)
        columns = self.measurements[:, None] * width + np.arange(width)
        ends = self.people.searchsorted(np.arange(people + 1)) * width
        parts = self.statistics.ravel(), columns.ravel(), ends
        matrix = sparse.csr_array(parts, shape=(people, measurements * width), copy=True)
        matrix.eliminate_zeros()
        return matrix


def _distinct(results: pa.Table) -> tuple[list[tuple[str, str]], np.ndarray]:
    """Each code and unit as they are written, and which of them each result has."""
    codes, units = (
        pc.dictionary_encode(results[name].cast(pa.string()).fill_null("").combine_chunks())
        for name in ("code", "unit")
    )
    width = len(units.dictionary)
    pairs = pc.dictionary_encode(
        codes.indices.to_numpy().astype(np.int64) * width + units.indices.to_numpy()
    )
    code_texts, unit_texts = codes.dictionary.to_pylist(), units.dictionary.to_pylist()
    written = [
        (code_texts[n // width], unit_texts[n % width]) for n in pairs.dictionary.to_pylist()
    ]
    return written, pairs.indices.to_numpy()


def _numbered(written: list[tuple[str, str]], known: Sequence[tuple[str, str]] = ()) -> np.ndarray:
    """One number for the spellings of one unit. The `known` come first."""
    numbers = {(code, unit_key(unit)): at for at, (code, unit) in enumerate(known)}
    for key in sorted((code, unit_key(unit)) for code, unit in written):
        numbers.setdefault(key, len(numbers))
    return np.array([numbers[code, unit_key(unit)] for code, unit in written], np.int64)


def fit_measurements(results: pa.Table, patients: np.ndarray, min_count: int) -> list[Measurement]:
    """`patients` numbers the patient of each person."""
    written, spelling = _distinct(results)
    number = _numbered(written)[spelling]
    values, holders = results["value"].to_numpy(), patients[results["row"].to_numpy()]
    order, found = np.argsort(number, kind="stable"), []
    for rows in np.split(order, np.flatnonzero(np.diff(number[order])) + 1):
        # Its median and limits go out with the model, and so must be of many patients.
        if len(rows) >= min_count and len(np.unique(holders[rows])) > SMALL_COUNT:
            uses = zip(*np.unique(spelling[rows], return_counts=True), strict=True)
            _, (code, unit) = max((count, written[at]) for at, count in uses)
            found.append(_fitted(code, unit, values[rows]))
    return found


def _fitted(code: str, unit: str, values: np.ndarray) -> Measurement:
    low, high = (
        np.quantile(values, 0.01, method="higher"),
        np.quantile(values, 0.99, method="lower"),
    )
    if low > 0:
        # On a ratio scale: an enzyme can be many times its usual value, and a pressure cannot.
        leeway = max((high / low) ** 2, 2)
        limits = low / leeway, high * leeway
    else:
        bound = 100 * max(-low, abs(high), 1)
        limits = -bound, bound
    values = np.sort(values[(values >= limits[0]) & (values <= limits[1])])
    first, median, third = np.quantile(values, [0.25, 0.5, 0.75])
    spread = (third - first) / 1.35 or (values.std() if values[0] < values[-1] else 0)
    return Measurement(code, unit, float(median), float(spread), *map(float, limits))


def summarise(measurements: Sequence[Measurement], results: pa.Table, people: int) -> Summaries:
    """An implausible result counts as never taken."""
    written, spelling = _distinct(results)
    number = _numbered(written, [(one.code, one.unit) for one in measurements])[spelling]
    person, days, values = (results[name].to_numpy() for name in ("row", "days_before", "value"))
    is_known = number < len(measurements)
    others = np.unique(person[~is_known].astype(np.int64) << 32 | number[~is_known])
    unknown = np.bincount(others >> 32, minlength=people)

    median, spread, lowest, highest = (
        np.array([getattr(one, name) for one in measurements])
        for name in ("median", "spread", "lowest", "highest")
    )
    kept = np.flatnonzero(is_known)
    kept = kept[(values[kept] >= lowest[number[kept]]) & (values[kept] <= highest[number[kept]])]
    series = person[kept].astype(np.int64) * len(measurements) + number[kept]
    order = np.lexsort([values[kept], series << 20 | days[kept]])  # the latest first
    person, number, days, values = (one[kept[order]] for one in (person, number, days, values))
    firsts = np.flatnonzero(np.diff(series[order], prepend=-1))
    # Linear near the median and logarithmic far from it, so that a long tail does not rule.
    scaled = np.arcsinh((values - median[number]) / np.where(spread, spread, np.inf)[number])
    statistics = _statistics(scaled, days / YEAR, firsts)
    return Summaries(
        person[firsts], number[firsts], statistics, values[firsts], days[firsts], unknown
    )


def _statistics(values: np.ndarray, years_ago: np.ndarray, firsts: np.ndarray) -> np.ndarray:
    """For runs of results that begin at `firsts`. The trend is a year's change."""
    lengths = np.diff(firsts, append=len(values))
    time = years_ago[firsts].repeat(lengths) - years_ago
    weights = 0.5 ** (-time / HALF_LIFE_YEARS)

    def total(terms: np.ndarray | int) -> np.ndarray:
        return np.add.reduceat(weights * terms, firsts)

    mean = total(values) / total(1)
    time = time - (total(time) / total(1)).repeat(lengths)
    columns = [
        np.ones(len(firsts)),
        np.log1p(years_ago[firsts]),
        values[firsts],
        mean,
        np.minimum.reduceat(values, firsts),
        np.maximum.reduceat(values, firsts),
        # The half shrinks the slope of results that lie close together in time.
        total(time * values) / (total(time**2) + 0.5),
    ]
    # A flat trend would be ±1e-17, by the processor's rounding, and a tree could split on that.
    return np.column_stack(columns).round(9).astype(np.float32)
