"""Metrics as fractions. One that the data cannot support is None: not estimable."""

import numpy as np
from scipy.special import logit
from sklearn import metrics
from sklearn.linear_model import LogisticRegression

Metrics = dict[str, float | None]
LOWER_IS_BETTER = {"log_loss", "brier"}
_TINY = 1e-12


def risk_metrics(labels: np.ndarray, probabilities: np.ndarray) -> Metrics:
    names = ["auroc", "auprc", "prevalence", "brier", "calibration_slope", "observed_expected"]
    result: Metrics = dict.fromkeys(names) | {"log_loss": _log_loss(labels, probabilities)}
    if not len(labels):
        return result
    risk = probabilities[:, 1]
    result["prevalence"] = float(labels.mean())
    result["brier"] = float(np.mean((risk - labels) ** 2))
    result["observed_expected"] = float(labels.sum() / risk.sum())
    if 0 < labels.sum() < len(labels):
        result["auroc"] = float(metrics.roc_auc_score(labels, risk))
        result["auprc"] = float(metrics.average_precision_score(labels, risk))
        result["calibration_slope"] = _calibration_slope(labels, risk)
    return result


def _calibration_slope(labels: np.ndarray, risk: np.ndarray) -> float | None:
    log_odds = logit(risk.clip(_TINY, 1 - _TINY))
    cases, others = log_odds[labels == 1], log_odds[labels == 0]
    if cases.min() >= others.max() or cases.max() <= others.min():
        return None  # constant risks have no slope, and separated ones an infinite slope
    standard = (log_odds - log_odds.mean()) / log_odds.std()
    fitted = LogisticRegression(C=1e12, tol=1e-8).fit(standard[:, None], labels)
    return float(fitted.coef_[0, 0] / log_odds.std())


def label_metrics(labels: np.ndarray, probabilities: np.ndarray) -> Metrics:
    """Averaged over the labels that occur. A label that training never saw counts as missed."""
    names = ["accuracy", "macro_f1", "weighted_f1", "weighted_precision"]
    result: Metrics = dict.fromkeys(names) | {"log_loss": _log_loss(labels, probabilities)}
    if not len(labels):
        return result
    predicted = probabilities.argmax(axis=1)
    precision, _, f1, support = metrics.precision_recall_fscore_support(
        labels, predicted, labels=np.unique(labels), zero_division=0
    )
    return result | {
        "accuracy": float(np.mean(predicted == labels)),
        "macro_f1": float(f1.mean()),
        "weighted_f1": float(np.average(f1, weights=support)),
        "weighted_precision": float(np.average(precision, weights=support)),
    }


def _log_loss(labels: np.ndarray, probabilities: np.ndarray) -> float | None:
    known = np.flatnonzero(labels < probabilities.shape[1])
    if not len(known):
        return None
    return float(-np.log(probabilities[known, labels[known]].clip(_TINY)).mean())
