"""Turns the scores of one or more models into probabilities.

For one model this is Platt scaling (two classes) or temperature scaling (more). For several it is
also the ensemble: a weighted sum of their logits.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

# Keeps the weights finite where the held-out examples can be separated perfectly.
_RIDGE = 0.05
# A model with no signal is flattened, but never turned upside down.
_MIN_WEIGHT = 1e-3
# Holds the other members back from an anchor. It tells only where the cases are few.
_ANCHOR_RIDGE = 10


@dataclass(frozen=True)
class Calibration:
    weights: list[float]
    bias: float = 0.0  # on the second of two classes

    def logits(self, members: Sequence[np.ndarray]) -> np.ndarray:
        logits = np.tensordot(self.weights, np.asarray(members, np.float64), 1)
        logits[:, 1] += self.bias
        return logits

    def probabilities(self, members: Sequence[np.ndarray]) -> np.ndarray:
        return softmax(self.logits(members), axis=1)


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
    # Members are much alike, so a step may gain little while the risks are still far off.
    exact = {"ftol": 0, "gtol": 1e-6}
    x = minimize(loss_and_gradient, np.append(even, 0), jac=True, bounds=bounds, options=exact).x
    return Calibration(x[:-1].tolist(), float(x[-1]))
