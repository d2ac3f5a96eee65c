"""How much each n-gram, and the opening of a text, tell about the label."""

import numpy as np
from scipy import sparse

PRIOR_TEXTS = 5  # that smooth an n-gram's labels
# In nats. An n-gram is trusted with its share of this, so a long text's noise adds up to no more.
TRUST_IN_A_TEXT = 4
LEAST_EVIDENCE, MOST_EMPHASIS = 0.05, 8


class TermEvidence:
    """By label and n-gram, the log of how much likelier the n-gram makes the label.

    A text is judged by the others alone, or any rare n-gram would seem to tell its label.
    """

    def __init__(self, counts: sparse.csr_matrix, truth: sparse.csc_array) -> None:
        self.counts, self.truth = counts, truth
        self.together = together = sparse.coo_array(truth.T @ counts.sign())
        shares = (truth.sum(axis=0) / truth.sum())[together.row]
        others = together.sum(axis=0)[together.col] - 1
        chances = (together.data - 1 + PRIOR_TEXTS * shares) / (others + PRIOR_TEXTS)
        self.logs = sparse.coo_array((np.log(chances / shares), together.coords), together.shape)

    def weights(self) -> np.ndarray:
        """The geometric mean of each n-gram's IDF and its evidence for the texts that have it."""
        counts, together = self.counts, self.together
        idf = 1 + np.log((1 + counts.shape[0]) / (1 + counts.getnnz(axis=0)))
        evidence = (together * self.logs).sum(axis=0).clip(0) / (together.sum(axis=0) + PRIOR_TEXTS)
        trust = TRUST_IN_A_TEXT * counts.shape[0] / counts.nnz
        return np.sqrt(idf * (evidence + trust)).astype(np.float32)

    def emphasis(self, opening: sparse.csr_matrix) -> float:
        """How many times as much an n-gram of the opening says for its label as a later one."""
        early, late = (
            max((self.logs * uses).sum() / max(uses.sum(), 1), LEAST_EVIDENCE)
            for uses in (self.truth.T @ opening, self.truth.T @ (self.counts - opening))
        )
        return float(np.clip(early / late, 1, MOST_EMPHASIS))
