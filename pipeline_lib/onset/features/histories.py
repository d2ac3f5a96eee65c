"""What the onset models read."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

FLAT_BLOCK = 50_000  # patients. Making their rows takes several times the memory of the result.


@dataclass(frozen=True)
class Histories:
    """`bags` has a row for each slice of each patient, oldest first, and a column for each token.

    Sex, race and age bin are tokens too, counted once in every slice. `static` has a row for each
    patient: exact age, the codes from before the window, and the statistics of each measurement.
    """

    bags: sparse.csr_array
    slices: int
    static: sparse.csr_array
    unknown_shares: np.ndarray  # of each patient's counts, the share outside the vocabulary
    unknown_results: np.ndarray  # and how many of their tests are
    derive: Callable[["Histories"], sparse.csr_array]  # the last columns of `flat`

    def __len__(self) -> int:
        return len(self.unknown_shares)

    def take(self, rows: np.ndarray) -> "Histories":
        bag_rows = (rows[:, None] * self.slices + np.arange(self.slices)).ravel()
        unknown = self.unknown_shares[rows], self.unknown_results[rows]
        part = Histories(self.bags[bag_rows], self.slices, self.static[rows], *unknown, self.derive)
        if "flat" in vars(self):
            vars(part)["flat"] = self.flat[rows]
        return part

    def keep_flat(self) -> None:
        """Makes `flat` now, so that what is taken from these need not make its own."""
        _ = self.flat

    def followed_by(self, other: "Histories") -> "Histories":
        return Histories(
            sparse.vstack([self.bags, other.bags], "csr"),
            self.slices,
            sparse.vstack([self.static, other.static], "csr"),
            np.append(self.unknown_shares, other.unknown_shares),
            np.append(self.unknown_results, other.unknown_results),
            self.derive,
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
        each slice, `static`, and what the vocabulary derives from those.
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
        parts = [totals, recent, sparse.csr_array(volumes), self.static, self.derive(self)]
        flat = sparse.hstack(parts, "csr", np.float32)
        # Built from its parts, it gets the 32-bit indices that scikit-learn's trees insist on.
        return sparse.csr_matrix((flat.data, flat.indices, flat.indptr), flat.shape)
