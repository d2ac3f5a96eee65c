"""Metrics as fractions. Each takes a weight for every row, so the bootstrap uses the same code."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.special import expit, logit

Metrics = dict[str, float | None]
LOWER_IS_BETTER = {"log_loss", "brier"}
# A feature or a phrase that moves the log odds by less is noise, and is offered as no reason.
MIN_EFFECT = math.log(1.2)
TINY = 1e-12


class Scores(ABC):
    """A model's probabilities beside the truth."""

    def __init__(
        self, labels: np.ndarray, probabilities: np.ndarray, weights: np.ndarray | None = None
    ) -> None:
        self.labels = labels
        self.probabilities = probabilities
        self.weights = np.ones(len(labels)) if weights is None else weights

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(self.labels[rows], self.probabilities[rows], self.weights[rows])

    @abstractmethod
    def weighted(self, weights: np.ndarray) -> Mapping[str, float]: ...

    def resampled(self, times_drawn: np.ndarray) -> Mapping[str, float]:
        return self.weighted(times_drawn * self.weights)

    @abstractmethod
    def chance(self) -> tuple[str, float]:
        """A metric, and what a model that knows nothing scores on it."""

    def thresholds(self) -> dict[str, Any]:
        """What a model keeps of its held-out scores, beside its calibration."""
        return {}

    def _log_loss(self) -> float:
        known = np.flatnonzero(self.labels < self.probabilities.shape[1])
        losses = -np.log(self.probabilities[known, self.labels[known]].clip(TINY))
        return losses @ self.weights[known] / self.weights[known].sum()

    def metrics(self) -> Metrics:
        """One that the data cannot support is None: not estimable."""
        with np.errstate(divide="ignore", invalid="ignore"):
            values = {**self.weighted(self.weights), "log_loss": self._log_loss()}
        return {
            name: float(value) if math.isfinite(value) else None for name, value in values.items()
        }


def log_odds(risks: np.ndarray) -> np.ndarray:
    return logit(risks.clip(TINY, 1 - TINY))


def logistic_line(
    labels: np.ndarray, x: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray] | None:
    """The intercept and slope of a logistic fit, and the influence on them of each row's weight."""
    cases, others = (x[(labels == label) & (weights > 0)] for label in (1, 0))
    if (
        not len(cases)
        or not len(others)
        or cases.min() >= others.max()
        or cases.max() <= others.min()
    ):
        return None  # constant scores have no slope, and separated ones an infinite slope
    design = np.column_stack([np.ones(len(x)), x])
    line = np.array([logit(np.average(labels, weights=weights)), 0])
    for _ in range(200):
        fitted = expit(design @ line)
        curvature = design.T @ (design * (weights * fitted * (1 - fitted))[:, None])
        influence = (design * (labels - fitted)[:, None]) @ np.linalg.pinv(curvature)
        step = weights @ influence
        reach = np.abs(design @ step).max()
        line += step / max(1, reach / 2)  # Newton's method overshoots from far away
        if reach < 1e-8:
            break
    return line, influence


class RiskScores(Scores):
    @property
    def risks(self) -> np.ndarray:
        return self.probabilities[:, 1]

    def chance(self) -> tuple[str, float]:
        return "auroc", 0.5

    @cached_property
    def _cells(self) -> tuple[np.ndarray, int]:
        """Each row's label and place among the cases' risks: odd if tied with one, else even."""
        levels = np.unique(self.risks[self.labels == 1])
        places = levels.searchsorted(self.risks, "left") + levels.searchsorted(self.risks, "right")
        return 2 * places + self.labels, 2 * (2 * len(levels) + 1)

    @cached_property
    def _terms(self) -> np.ndarray:
        """What is summed over rows: risks, squared errors, and shares of the calibration slope."""
        fit = logistic_line(self.labels, log_odds(self.risks), self.weights)
        self._slope = fit[0][1] if fit else math.nan
        influence = fit[1][:, 1] if fit else np.zeros(len(self.labels))
        return np.stack([self.risks, (self.risks - self.labels) ** 2, influence])

    def weighted(self, weights: np.ndarray) -> Mapping[str, float]:
        cells, size = self._cells
        others, cases = np.bincount(cells, weights, size).reshape(-1, 2)[::-1].T
        found, flagged = cases.cumsum(), (cases + others).cumsum()
        expected, squared_error, slope_shift = self._terms @ weights
        observed, total = found[-1], flagged[-1]
        precision = np.divide(found, flagged, out=np.zeros(len(found)), where=flagged > 0)
        return {
            "auroc": others @ (found - cases / 2) / (observed * others.sum()),
            "auprc": cases @ precision / observed if others.sum() else math.nan,
            "prevalence": observed / total,
            "brier": squared_error / total,
            # For a resample this is one Newton step from the full sample's fit.
            "calibration_slope": self._slope + slope_shift,
            "observed_expected": observed / expected,
        }
