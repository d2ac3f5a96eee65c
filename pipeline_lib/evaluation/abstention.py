"""How sure a model must be for its answers to reach a precision."""

import math

import numpy as np

PER_CENTS = range(50, 100)
_Z = 1.645  # a one-sided 95% bound, or half of all new samples would fall short


def least_confidences(confidence: np.ndarray, is_right: np.ndarray) -> dict[str, float | None]:
    """For each precision in per cent, from held-out answers. None if too few reach it."""
    levels, level_of = np.unique(-confidence, return_inverse=True)
    answered = np.bincount(level_of, minlength=len(levels)).cumsum()
    right = np.bincount(level_of, is_right, len(levels)).cumsum()
    # Wilson's score interval.
    spread = _Z * np.sqrt(right * (answered - right) / answered + _Z**2 / 4)
    lower = (right + _Z**2 / 2 - spread) / (answered + _Z**2)
    reaching = {str(target): levels[lower >= target / 100] for target in PER_CENTS}
    return {key: -float(own[-1]) if len(own) else None for key, own in reaching.items()}


def least_confidence(fitted: dict[str, float | None], precision: float) -> float:
    least = fitted[str(math.ceil(round(precision * 100, 6)))]
    return math.inf if least is None else least
