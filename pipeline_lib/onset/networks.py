"""The onset networks as learners."""

import torch
from torch import nn

from pipeline_lib.onset.features import Histories
from pipeline_lib.onset.savehr import Bags, Savehr
from pipeline_lib.training.network import NetworkLearner


class SavehrLearner(NetworkLearner):
    def new_network(self) -> nn.Module:
        shape = {"embedding_size", "attention_size", "hops", "hidden_size", "dropout"}
        return Savehr(len(self.encoder.tokens), **self.settings.model_dump(include=shape))

    def batches(self, inputs: Histories, device: torch.device) -> Bags:
        bags = inputs.bags
        return Bags(bags.indptr, bags.indices, bags.data, inputs.slices, device)
