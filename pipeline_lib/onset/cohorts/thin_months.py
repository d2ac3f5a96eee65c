"""Finds months that hold too few events to be complete: holes, a taper, or a cliff at an end.

Each test compares a month with its neighbours and with the same month of other years, so that
growth, decline and seasons pass. It also asks that the shortfall be beyond the usual noise, so that
small and bunched records pass.
"""

import numpy as np

YEAR = 12
# Shares of the expected number of events.
HOLE, CLIFF, START_CLIFF = 0.6, 0.25, 0.1
TAPERING, TAPERED = 0.9, 0.75
# Claims arrive within this many months. A slower decline is taken to be the population's own.
LONGEST_TAPER = 6
STANDARD_ERRORS = 5
MIN_EVENTS = 25  # in a month, for it to be judged


def incomplete(rates: np.ndarray) -> np.ndarray:
    """From the events of each month, scaled to months of one length."""
    thin = holes(rates)
    thin[min(_cliff(rates, thin, CLIFF), _taper(rates, thin)) :] = True
    return thin


def before_the_start(rates: np.ndarray) -> int:
    """How many months hold only a trickle, before the records abruptly begin."""
    backwards = rates[::-1]
    return len(rates) - _cliff(backwards, holes(backwards), START_CLIFF)


def holes(rates: np.ndarray) -> np.ndarray:
    """From both ends, since a shrinking population never gets back to where it was."""
    return _holes(rates) | _holes(rates[::-1])[::-1]


def _holes(rates: np.ndarray) -> np.ndarray:
    thin = np.zeros(len(rates), bool)
    for month in range(1, len(rates)):
        before, level, end = _dip(rates, thin, month)
        if thin[month] or end in (month, len(rates)):
            continue
        after, dip = rates[end : end + YEAR], np.arange(month, end)
        level = min(level, np.quantile(after, 0.75))
        expected = np.array([_in_season(rates, at, level, dip) for at in dip.tolist()])
        low = rates[dip] < HOLE * expected
        neighbours = np.append(before, after[after >= HOLE * level])
        if _beyond_noise(rates[dip][low], expected[low], neighbours):
            thin[dip[low]] = True
    return thin


def _dip(rates: np.ndarray, thin: np.ndarray, month: int) -> tuple[np.ndarray, float, int]:
    """The complete months before this one, their lower quartile, and the next month near that."""
    before = rates[:month][~thin[:month]][-YEAR:]
    level = np.sort(before)[len(before) // 4] if len(before) else 0
    if rates[month] >= HOLE * level:
        return before, level, month
    recovered = np.flatnonzero(rates[month:] >= HOLE * level)
    return before, level, month + int(recovered[0]) if len(recovered) else len(rates)


def _in_season(rates: np.ndarray, month: int, level: float, dip: np.ndarray) -> float:
    others = [month + years * YEAR for years in (-2, -1, 1, 2)]
    others = [at for at in others if 0 <= at < len(rates) and not dip[0] <= at <= dip[-1]]
    # With no other year to go by, a season may be half as busy as the rest.
    return min(level, float(np.median(rates[others]))) if others else level / 2


def _cliff(rates: np.ndarray, thin: np.ndarray, share: float) -> int:
    """The month from which the events fall to next to nothing and never recover."""
    for month in range(3, len(rates)):
        before, level, end = _dip(rates, thin, month)
        if end < len(rates):
            continue
        dip = np.arange(month, end)
        first = dip[:LONGEST_TAPER]
        expected = np.array([_in_season(rates, at, level, dip) for at in first.tolist()])
        fallen = np.median(rates[first]) < share * np.median(expected)
        stays_low = np.quantile(rates[dip], 0.8) < 2 * share * level
        if fallen and stays_low and _beyond_noise(rates[first], expected, before):
            return month
    return len(rates)


def _taper(rates: np.ndarray, thin: np.ndarray) -> int:
    """The month from which the last ones fall short, and by more than in earlier years."""
    for start in range(max(len(rates) - LONGEST_TAPER, 3), len(rates)):
        before, last = rates[:start][~thin[:start]][-YEAR:], rates[start:]
        earlier = [
            np.where(thin[at : at + len(last)], 1, rates[at : at + len(last)] / level)
            for at in (start - YEAR, start - 2 * YEAR)
            if at > 0 and (level := np.median(rates[max(at - 6, 0) : at]))
        ]
        # One year's rise may have been a new site, and no season.
        season = np.min(earlier + [np.ones(len(last))] * (len(earlier) < 2), axis=0)
        expected = np.median(before[-6:]) * season
        clearly = TAPERED if earlier else HOLE
        tapers = (last < TAPERING * expected).all() and last[-1] < clearly * expected[-1]
        if tapers and _beyond_noise(last, expected, before):
            return start
    return len(rates)


def _beyond_noise(observed: np.ndarray, expected: np.ndarray, neighbours: np.ndarray) -> bool:
    """On square roots, where a count's noise does not depend on its size."""
    if not len(observed) or expected.mean() < MIN_EVENTS:
        return False
    steps = np.abs(np.diff(np.sqrt(neighbours)))
    # The median step of normal noise is 0.95 deviations. The floor allows four events to a visit.
    deviation = max(float(np.median(steps)) / 0.95, 1)
    shortfall = (np.sqrt(expected) - np.sqrt(observed)).sum() / np.sqrt(len(observed))
    return bool(shortfall > STANDARD_ERRORS * deviation)
