"""How much each n-gram, and the opening of a text, tell about the label."""

import numpy as np
from scipy import sparse

PRIOR_TEXTS = 5  # that smooth an n-gram's labels
# In nats. An n-gram is trusted with its share of this, so a long text's noise adds up to no more.
TRUST_IN_A_TEXT = 4
LEAST_EVIDENCE, MOST_EMPHASIS = 0.05, 8


def _evidence(together: sparse.coo_array, truth: sparse.csc_array) -> sparse.coo_array:
    """By label and n-gram, the log of how much likelier the n-gram makes the label.

    A text is judged by the others alone, or any rare n-gram would seem to tell its label.
    """
    shares = (truth.sum(axis=0) / truth.sum())[together.row]
    others = together.sum(axis=0)[together.col] - 1
    chances = (together.data - 1 + PRIOR_TEXTS * shares) / (others + PRIOR_TEXTS)
    return sparse.coo_array((np.log(chances / shares), together.coords), together.shape)


def term_weights(counts: sparse.csr_matrix, truth: sparse.csc_array) -> np.ndarray:
    """The geometric mean of each n-gram's IDF and of its evidence for the texts that have it."""
    idf = 1 + np.log((1 + counts.shape[0]) / (1 + counts.getnnz(axis=0)))
    together = sparse.coo_array(truth.T @ counts.sign())
    total = (together * _evidence(together, truth)).sum(axis=0)
    evidence = total.clip(0) / (together.sum(axis=0) + PRIOR_TEXTS)
    trust = TRUST_IN_A_TEXT * counts.shape[0] / counts.nnz
    return np.sqrt(idf * (evidence + trust)).astype(np.float32)


def emphasis(
    opening: sparse.csr_matrix, counts: sparse.csr_matrix, truth: sparse.csc_array
) -> float:
    """How many times as much an n-gram of the opening says for its label as a later one does."""
    evidence = _evidence(sparse.coo_array(truth.T @ counts.sign()), truth)
    early, late = (
        max((evidence * uses).sum() / max(uses.sum(), 1), LEAST_EVIDENCE)
        for uses in (truth.T @ opening, truth.T @ (counts - opening))
    )
    return float(np.clip(early / late, 1, MOST_EMPHASIS))
