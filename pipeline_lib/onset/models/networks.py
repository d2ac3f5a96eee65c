"""The onset networks as learners."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

from pipeline_lib.onset.features.vocabulary import Histories
from pipeline_lib.onset.models.savehr import Savehr
from pipeline_lib.onset.models.slice_networks import Mlp, SliceNetwork
from pipeline_lib.training.bags import Bags
from pipeline_lib.training.loop import best_device
from pipeline_lib.training.network import NetworkLearner

SHAPE = {"embedding_size", "attention_size", "hops", "hidden_size", "dropout"}


@dataclass(frozen=True)
class Attention:
    features: np.ndarray  # [entries of the bags, hops]; a hop sums to 1 in each bag
    slices: np.ndarray  # [patients, slices]


class SliceLearner(NetworkLearner):
    def new_network(self) -> nn.Module:
        sizes = len(self.encoder.tokens), self.encoder.demographics
        return SliceNetwork(self.settings.model, *sizes, **self.settings.model_dump(include=SHAPE))

    def batches(self, inputs: Histories, device: torch.device) -> Bags:
        bags = inputs.bags
        return Bags(bags.indptr, bags.indices, bags.data, inputs.slices, device)


class SavehrLearner(SliceLearner):
    def new_network(self) -> nn.Module:
        return Savehr(len(self.encoder.tokens), **self.settings.model_dump(include=SHAPE))

    def attention(self, inputs: Histories) -> Attention:
        assert isinstance(self.network, Savehr)
        device = best_device()
        rows = torch.arange(len(inputs), device=device)
        batch = self.batches(inputs, device).take(rows, (inputs.bags.nnz,))
        return Attention(*(part.cpu().numpy() for part in self.network.eval().attention(*batch)))


class MlpLearner(NetworkLearner):
    def new_network(self) -> nn.Module:
        return Mlp(self.encoder.flat_width, self.settings.hidden_size, self.settings.dropout)

    def batches(self, inputs: Histories, device: torch.device) -> Bags:
        flat = inputs.flat
        return Bags(flat.indptr, flat.indices, flat.data, 1, device)
