"""Turns the scores of one or more models into probabilities.

For one model this is Platt scaling (two classes) or temperature scaling (more). For several it is
also the ensemble: a weighted sum of their logits. Where a record may have several labels, each is a
yes or no, with a bias of its own.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_softmax, softmax

from pipeline_lib.training.label_sets import has_several, indicators

# Keeps the weights finite where the held-out examples can be separated perfectly.
_RIDGE = 0.05
# A model with no signal is flattened, but never turned upside down.
_MIN_WEIGHT = 1e-3
# Holds the other members back from an anchor. It tells only where the cases are few.
_ANCHOR_RIDGE = 10
# Draws a rare label's bias towards that of the others.
_LABEL_RIDGE = 1
# Members are much alike, so a step may gain little while the risks are still far off.
_EXACT = {"ftol": 0, "gtol": 1e-6}


@dataclass(frozen=True)
class Calibration:
    weights: list[float]
    bias: float = 0.0  # on the second of two classes
    label_biases: list[float] | None = None

    def logits(self, members: Sequence[np.ndarray]) -> np.ndarray:
        logits = np.tensordot(self.weights, np.asarray(members, np.float64), 1)
        logits[:, 1] += self.bias
        return logits + (self.label_biases or 0)

    def probabilities(self, members: Sequence[np.ndarray]) -> np.ndarray:
        logits = self.logits(members)
        return expit(logits) if self.label_biases else softmax(logits, axis=1)


def calibrate(
    members: Sequence[np.ndarray],
    labels: np.ndarray,
    weights: np.ndarray | None = None,
    anchors: Sequence[bool] = (),
) -> Calibration:
    """`members` holds each model's logits for examples that it was not fitted on.

    If some are `anchors`, the rest have to earn their weight against those.
    """
    stacked = np.asarray(members, np.float64)
    if has_several(labels):
        return _calibrate_each(stacked, indicators(labels, stacked.shape[2]).toarray())
    weights = np.ones(len(labels)) if weights is None else weights
    rows, even = np.arange(len(labels)), np.full(len(members), 1 / len(members))
    is_held_back = ~np.array(anchors) if any(anchors) else np.zeros(len(members), bool)
    ridge, start = np.where(is_held_back, _ANCHOR_RIDGE, _RIDGE), np.where(is_held_back, 0, even)

    def loss_and_gradient(x: np.ndarray) -> tuple[float, np.ndarray]:
        log_p = log_softmax(Calibration(list(x[:-1]), x[-1]).logits(list(stacked)), axis=1)
        residual = np.exp(log_p)
        residual[rows, labels] -= 1
        residual *= weights[:, None]
        pull = x[:-1] - start
        loss = -log_p[rows, labels] @ weights + ridge * pull @ pull / 2
        return loss, np.append(
            np.tensordot(stacked, residual, 2) + ridge * pull, residual[:, 1].sum()
        )

    bias = (None, None) if stacked.shape[2] == 2 else (0, 0)
    bounds = [(_MIN_WEIGHT, None)] * len(members) + [bias]
    x = minimize(loss_and_gradient, np.append(even, 0), jac=True, bounds=bounds, options=_EXACT).x
    return Calibration(x[:-1].tolist(), float(x[-1]))


def _calibrate_each(stacked: np.ndarray, truth: np.ndarray) -> Calibration:
    count = len(stacked)
    even = np.full(count, 1 / count)

    def loss_and_gradient(x: np.ndarray) -> tuple[float, np.ndarray]:
        weights, biases = x[:count], x[count:]
        logits = np.tensordot(weights, stacked, 1) + biases
        residual, pull, spread = expit(logits) - truth, weights - even, biases - biases.mean()
        loss = np.logaddexp(0, logits).sum() - np.vdot(logits, truth)
        return loss + (_RIDGE * pull @ pull + _LABEL_RIDGE * spread @ spread) / 2, np.append(
            np.tensordot(stacked, residual, 2) + _RIDGE * pull,
            residual.sum(axis=0) + _LABEL_RIDGE * spread,
        )

    start = np.append(even, np.zeros(truth.shape[1]))
    bounds = [(_MIN_WEIGHT, None)] * count + [(None, None)] * truth.shape[1]
    x = minimize(loss_and_gradient, start, jac=True, bounds=bounds, options={"ftol": 1e-10}).x
    return Calibration(x[:count].tolist(), label_biases=x[count:].tolist())
