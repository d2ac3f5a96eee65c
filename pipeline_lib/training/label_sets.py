"""Several labels for each example: a row of class numbers, filled up with NO_LABEL."""

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from scipy import sparse

NO_LABEL = -1


def has_several(labels: np.ndarray) -> bool:
    return labels.ndim == 2


def indicators(labels: np.ndarray, classes: int) -> "sparse.csr_array":
    """A row for each example, and a column for each of the first so many classes.

    `labels` may also have one for each example.
    """
    from scipy import sparse

    sets = labels if has_several(labels) else labels[:, None]
    rows, places = np.nonzero((sets != NO_LABEL) & (sets < classes))
    entries = np.ones(len(rows), np.float32), (rows, sets[rows, places])
    return sparse.csr_array(entries, shape=(len(labels), classes))


def given(probabilities: np.ndarray) -> np.ndarray:
    """Each label of even odds or better, or else the likeliest if the record should have some."""
    chosen = probabilities >= 0.5
    chosen[np.arange(len(chosen)), probabilities.argmax(axis=1)] = probabilities.sum(axis=1) >= 0.5
    return chosen


def emphasis_of(sets: np.ndarray, of_classes: np.ndarray) -> np.ndarray:
    """For each example, the greatest among its labels. One with none gets the least of all."""
    return np.where(sets == NO_LABEL, of_classes.min(), of_classes[sets]).max(axis=1)
