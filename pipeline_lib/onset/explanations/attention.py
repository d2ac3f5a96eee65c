"""SAVEHR's attention, averaged over its folds, and the paper's pairwise heatmaps."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from pipeline_lib.onset.features.vocabulary import Histories

if TYPE_CHECKING:
    from pipeline_lib.serving.predictor import Predictor


@dataclass(frozen=True)
class Heatmaps:
    tokens: np.ndarray  # those shown, most attended first
    pairs: np.ndarray  # [slices, tokens, tokens], the mean over patients
    patients: np.ndarray  # the same shape: how many have both features in that slice
    slice_weights: np.ndarray  # [patients, slices]


def heatmaps(predictor: "Predictor", inputs: Histories, size: int = 12) -> Heatmaps | None:
    """H[t, i, j] = alpha[t] * mean over hops h of A[t, h, i] * A[t, h, j].

    That is the chance of picking slice t by its weight, then a hop, and then features i and j in
    two draws from that hop's attention. It is symmetric, and sums to 1 for each patient. None if
    the model has no SAVEHR in it.
    """
    learners = [one for fold in predictor.learners for one in fold if hasattr(one, "attention")]
    if not learners or not len(inputs):
        return None
    readings, bags = [learner.attention(inputs) for learner in learners], inputs.bags
    mass = sum(np.bincount(bags.indices, r.features.mean(axis=1), bags.shape[1]) for r in readings)
    tokens = np.argsort(-mass, kind="stable")[: min(size, np.count_nonzero(mass))]

    def dense(values: np.ndarray) -> np.ndarray:
        matrix = sparse.csr_array((values, bags.indices, bags.indptr), shape=bags.shape)
        return matrix[:, tokens].toarray().reshape(len(inputs), inputs.slices, len(tokens))

    pairs = [
        np.einsum("pt,pti,ptj->tij", reading.slices, attention, attention) / len(inputs)
        for reading in readings
        for attention in map(dense, reading.features.T)
    ]
    present = dense(np.ones(bags.nnz))
    together = np.einsum("pti,ptj->tij", present, present)
    return Heatmaps(
        tokens, np.mean(pairs, axis=0), together, np.mean([r.slices for r in readings], axis=0)
    )
