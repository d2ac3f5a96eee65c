"""SAVEHR's attention, averaged over its folds, and the paper's pairwise heatmaps."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from pipeline_lib.onset.features.histories import Histories
from pipeline_lib.onset.models.networks import SavehrSettings
from pipeline_lib.onset.predictor import OnsetPredictor
from pipeline_lib.training.learner import Learner


@dataclass(frozen=True)
class Attention:
    features: np.ndarray  # [entries of the bags, hops]; a hop sums to 1 in each bag
    slices: np.ndarray  # [patients, slices]


@dataclass(frozen=True)
class Heatmaps:
    tokens: np.ndarray  # those shown, most attended first
    pairs: np.ndarray  # [slices, tokens, tokens], the mean over patients
    patients: np.ndarray  # the same shape: how many have both features in that slice
    slice_weights: np.ndarray  # [patients, slices]


def heatmaps(predictor: OnsetPredictor, inputs: Histories, size: int = 40) -> Heatmaps | None:
    """H[t, i, j] = alpha[t] * mean over hops h of A[t, h, i] * A[t, h, j].

    That is the chance of picking slice t by its weight, then a hop, and then features i and j in
    two draws from that hop's attention. It is symmetric, and sums to 1 for each patient. None if
    the model has no SAVEHR in it.
    """
    models = [predictor.study.models[member] for member in predictor.members]
    members = [at for at, model in enumerate(models) if isinstance(model, SavehrSettings)]
    if not members or not len(inputs):
        return None
    readings = [_attention(fold[at], inputs) for fold in predictor.learners for at in members]
    bags = inputs.bags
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


def _attention(learner: Learner[Histories], inputs: Histories) -> Attention:
    import torch

    from pipeline_lib.onset.models.savehr import Savehr
    from pipeline_lib.training.bags import Bags
    from pipeline_lib.training.network import NetworkLearner

    assert isinstance(learner, NetworkLearner) and isinstance(learner.network, Savehr)
    device, bags = learner.network.output.bias.device, inputs.bags
    rows = torch.arange(len(inputs), device=device)
    batch = Bags(bags.indptr, bags.indices, bags.data, inputs.slices, device).take(
        rows, (bags.nnz,)
    )
    return Attention(*(part.cpu().numpy() for part in learner.network.eval().attention(*batch)))
