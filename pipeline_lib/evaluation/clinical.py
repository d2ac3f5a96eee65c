"""What a risk model would do in use, and checks on how it could mislead."""

import numpy as np
from scipy.special import expit
from scipy.stats import rankdata

from pipeline_lib.evaluation.metrics import RiskScores, log_odds, logistic_line


def risk_scores(
    labels: np.ndarray, risks: np.ndarray, weights: np.ndarray | None = None
) -> RiskScores:
    return RiskScores(labels, np.column_stack([1 - risks, risks]), weights)


def flagged_at(scores: RiskScores, limits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How many cases, and how many others, have a risk at or above each limit."""
    order = np.argsort(-scores.risks, kind="stable")
    reached = (-scores.risks[order]).searchsorted(-limits, "right")
    cases, others = (
        np.append(0, (scores.weights * (scores.labels == label))[order].cumsum())[reached]
        for label in (1, 0)
    )
    return cases, others


def net_benefit(scores: RiskScores, thresholds: np.ndarray) -> np.ndarray:
    """Vickers and Elkin's: cases found, less false alarms at the threshold's odds, per patient."""
    cases, others = flagged_at(scores, thresholds)
    return (cases - others * thresholds / (1 - thresholds)) / scores.weights.sum()


def in_top(
    scores: RiskScores, share: float, counts: np.ndarray | None = None
) -> tuple[float, float, float]:
    """The cases seen among the highest risks, their share of those (PPV), and of all cases.

    A tie at the edge is shared out, so that the order of the rows cannot matter. In a sample,
    each row stands for its `counts` of members.
    """
    counts = np.ones(len(scores.risks)) if counts is None else counts
    size, order = max(1, round(share * counts.sum())), np.argsort(-scores.risks)
    edge = scores.risks[order[counts[order].cumsum()[:-1].searchsorted(size)]]
    above, tied = scores.risks > edge, scores.risks == edge
    inside = above + tied * (size - counts @ above) / (counts @ tied)
    cases = scores.weights * scores.labels
    found, flagged = float(inside @ cases), float(inside @ scores.weights)
    return float(inside @ scores.labels), found / (flagged or 1), found / cases.sum()


def recalibration(scores: RiskScores, halves: np.ndarray) -> tuple[np.ndarray, RiskScores] | None:
    """The intercept and slope, and the scores when each half is corrected by the other's fit.

    None unless that lowers both the Brier score and the log loss.
    """
    labels, weights = scores.labels, scores.weights
    x, corrected = log_odds(scores.risks), np.empty(len(labels))
    for half in (halves, ~halves):
        if (fit := logistic_line(labels[~half], x[~half], weights[~half])) is None:
            return None
        corrected[half] = expit(fit[0][0] + fit[0][1] * x[half])
    whole, after = logistic_line(labels, x, weights), risk_scores(labels, corrected, weights)
    old, new = scores.metrics(), after.metrics()
    helps = all((new[name] or 0) < (old[name] or 0) for name in ("brier", "log_loss"))
    return (whole[0], after) if whole and whole[0][1] > 0 and helps else None


def auroc_alone(
    labels: np.ndarray, values: np.ndarray, weights: np.ndarray, halves: np.ndarray
) -> float:
    """Of one variable: the better of taking it as it is, and of learning its shape.

    For the shape, the rate in each of some bins is learnt on one half of the patients and tested
    on the other.
    """

    def auroc(risks: np.ndarray, among: np.ndarray | bool = True) -> float:
        return risk_scores(labels, risks, weights * among).metrics()["auroc"] or 0.5

    edges = np.quantile(values, np.linspace(0, 1, 2 + min(20, labels.sum() // 20)))
    bins, shaped = np.unique(edges).searchsorted(values), []
    for half in (halves, ~halves):
        cases, sizes = (np.bincount(bins, weights * ~half * counted) for counted in (labels, 1))
        shaped.append(auroc(((cases + labels.mean()) / (sizes + 1))[bins], half))
    rising = auroc(rankdata(values) / (len(values) + 1))
    return max(rising, 1 - rising, sum(shaped) / 2)
