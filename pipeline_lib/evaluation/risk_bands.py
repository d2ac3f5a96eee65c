"""Predicted beside observed risk, in bands from the lowest risks to the highest."""

from typing import NamedTuple

import numpy as np
from scipy.stats import beta

from pipeline_lib.evaluation.bootstrap import Interval
from pipeline_lib.evaluation.metrics import RiskScores
from pipeline_lib.privacy import SMALL_COUNT

# Not tenths of the members, of which the last would hold every risk that leads to a decision.
EDGES = np.array([0, 0.25, 0.5, 1, 2, 3, 5, 7.5, 10, 15, 20, 30, 40, 50, 60, 70, 80, 90, 100]) / 100


class Band(NamedTuple):
    start: float
    to: float
    predicted: float
    observed: float
    interval: Interval  # of what is observed


def risk_bands(scores: RiskScores) -> list[Band]:
    """Neighbours are joined until each has over ten cases, and as many others."""
    scores = scores.take(np.flatnonzero(scores.weights > 0))
    places = EDGES[1:-1].searchsorted(scores.risks, "right")
    starts, waiting = list[int](), np.zeros(2, int)
    for place in np.unique(places)[::-1]:
        waiting += np.bincount(scores.labels[places == place], minlength=2)
        if waiting.min() > SMALL_COUNT:
            starts, waiting = [place, *starts], np.zeros(2, int)
    bands = np.searchsorted(starts[1:], places, "right")
    return [_band(scores.take(bands == at), places[bands == at]) for at in np.unique(bands)]


def _band(scores: RiskScores, places: np.ndarray) -> Band:
    weights, labels = scores.weights, scores.labels
    rate = float(np.average(labels, weights=weights))
    # Jeffreys's interval, for as many unweighted members as would give the same variance.
    variance = (weights * (labels - rate)) @ (weights * (labels - rate)) / weights.sum() ** 2
    size = rate * (1 - rate) / variance if variance else len(labels)
    low, high = beta.ppf([0.025, 0.975], rate * size + 0.5, (1 - rate) * size + 0.5)
    predicted = float(np.average(scores.risks, weights=weights))
    return Band(EDGES[places.min()], EDGES[places.max() + 1], predicted, rate, (low, high))
