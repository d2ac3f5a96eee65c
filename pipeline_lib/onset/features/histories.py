"""What the onset models read."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

FLAT_BLOCK = 50_000  # patients. Making their rows takes several times the memory of the result.


@dataclass(frozen=True)
class Histories:
    """`bags` has a row for each slice of each patient, oldest first, and a column for each token.

    Sex, race and age bin are tokens too, counted once in every slice.
    """

    bags: sparse.csr_array
    slices: int
    ages: np.ndarray
    unknown_shares: np.ndarray  # of each patient's counts, the share outside the vocabulary

    def __len__(self) -> int:
        return len(self.ages)

    def take(self, rows: np.ndarray) -> "Histories":
        bag_rows = (rows[:, None] * self.slices + np.arange(self.slices)).ravel()
        return Histories(
            self.bags[bag_rows], self.slices, self.ages[rows], self.unknown_shares[rows]
        )

    def totals(self, slice_weights: np.ndarray | None = None) -> sparse.csr_array:
        """A row for each patient: the slices added up."""
        weights = np.ones(self.slices) if slice_weights is None else slice_weights
        adding = sparse.csr_array(
            (
                np.tile(weights.astype(np.float32), len(self)),
                np.arange(self.bags.shape[0]),
                np.arange(len(self) + 1) * self.slices,
            ),
            shape=(len(self), self.bags.shape[0]),
        )
        totals = adding @ self.bags
        totals.sort_indices()
        return totals

    @cached_property
    def flat(self) -> sparse.csr_matrix:
        """A row for each patient, for the models that have no sense of time.

        Its columns: each token's count, the same weighted towards recent slices, the volume of
        each slice, and age.
        """
        if len(self) <= FLAT_BLOCK:
            return self._flat_block()
        starts = range(0, len(self), FLAT_BLOCK)
        blocks = (np.arange(start, min(start + FLAT_BLOCK, len(self))) for start in starts)
        return sparse.vstack([self.take(rows)._flat_block() for rows in blocks], "csr")

    def _flat_block(self) -> sparse.csr_matrix:
        totals = self.totals().log1p()
        recent = self.totals(0.5 ** np.arange(self.slices)[::-1]).log1p()
        volumes = np.log1p(self.bags.sum(axis=1)).reshape(len(self), self.slices) - 2
        dense = sparse.csr_array(np.column_stack([volumes, (self.ages - 55) / 10]))
        flat = sparse.hstack([totals, recent, dense], "csr", np.float32)
        # Built from its parts, it gets the 32-bit indices that scikit-learn's trees insist on.
        return sparse.csr_matrix((flat.data, flat.indices, flat.indptr), flat.shape)
