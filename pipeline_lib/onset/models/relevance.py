"""How clearly each flat feature goes with the outcome, by itself."""

import numpy as np
from scipy import sparse

from pipeline_lib.training.learner import mean_of_one

# A feature whose association is so many standard errors has a relevance of a half.
HALF_AT = 4


def relevance(features: sparse.csr_matrix, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """From 0 to 1, by a score test. Trees pass over idle features, and a network needs telling."""
    weights = mean_of_one(weights)
    residuals = (labels - np.average(labels, weights=weights)) * weights
    means, squares = weights @ features / len(weights), residuals**2
    variances = (
        squares @ features.power(2) - 2 * means * (squares @ features) + means**2 * squares.sum()
    )
    # The 1 keeps a feature that few non-cases have from looking certain.
    chi_squared = (residuals @ features) ** 2 / (variances + 1)
    return chi_squared / (chi_squared + HALF_AT**2)
