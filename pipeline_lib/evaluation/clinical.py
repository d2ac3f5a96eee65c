"""What a risk model would do in use, and checks on how it could mislead."""

import numpy as np
from scipy.special import expit
from scipy.stats import rankdata

from pipeline_lib.evaluation.metrics import RiskScores, log_odds, logistic_line


def risk_scores(labels: np.ndarray, risks: np.ndarray) -> RiskScores:
    return RiskScores(labels, np.column_stack([1 - risks, risks]))


def flagged_at(
    labels: np.ndarray, risks: np.ndarray, limits: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """How many cases, and how many others, have a risk at or above each limit."""
    cases, others = (np.sort(risks[labels == label]) for label in (1, 0))
    return len(cases) - cases.searchsorted(limits), len(others) - others.searchsorted(limits)


def net_benefit(labels: np.ndarray, risks: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """Vickers and Elkin's: cases found, less false alarms at the threshold's odds, per patient."""
    cases, others = flagged_at(labels, risks, thresholds)
    return (cases - others * thresholds / (1 - thresholds)) / len(labels)


def in_top(labels: np.ndarray, risks: np.ndarray, share: float) -> tuple[float, float, float]:
    """The cases among the highest risks, their share of those (PPV), and of all cases.

    A tie at the edge is shared out, so that the order of the rows cannot matter.
    """
    size = max(1, round(share * len(risks)))
    edge = np.sort(risks)[-size]
    above, tied = risks > edge, risks == edge
    cases = float(labels[above].sum() + labels[tied].mean() * (size - above.sum()))
    return cases, cases / size, cases / labels.sum()


def recalibration(
    labels: np.ndarray, risks: np.ndarray, halves: np.ndarray
) -> tuple[np.ndarray, RiskScores] | None:
    """The intercept and slope, and the scores when each half is corrected by the other's fit."""
    x, corrected = log_odds(risks), np.empty(len(risks))
    for half in (halves, ~halves):
        if (fit := logistic_line(labels[~half], x[~half])) is None:
            return None
        corrected[half] = expit(fit[0][0] + fit[0][1] * x[half])
    whole = logistic_line(labels, x)
    return (whole[0], risk_scores(labels, corrected)) if whole else None


def auroc_alone(labels: np.ndarray, values: np.ndarray, halves: np.ndarray) -> float:
    """Of one variable: the better of taking it as it is, and of learning its shape.

    For the shape, the rate in each of some bins is learnt on one half of the patients and tested
    on the other.
    """
    edges = np.quantile(values, np.linspace(0, 1, 2 + min(20, labels.sum() // 20)))
    bins, shaped = np.unique(edges).searchsorted(values), []
    for half in (halves, ~halves):
        cases, sizes = (np.bincount(bins[~half], w, bins.max() + 1) for w in (labels[~half], None))
        rates = (cases + labels.mean()) / (sizes + 1)
        shaped.append(risk_scores(labels[half], rates[bins[half]]).metrics()["auroc"] or 0.5)
    rising = risk_scores(labels, rankdata(values) / (len(values) + 1)).metrics()["auroc"] or 0.5
    return max(rising, 1 - rising, sum(shaped) / 2)
