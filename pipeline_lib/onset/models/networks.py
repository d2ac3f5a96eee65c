"""The settings of the onset networks. Each network is in a file that needs only torch."""

from abc import abstractmethod
from functools import partial
from typing import TYPE_CHECKING, ClassVar

from pydantic import PositiveInt

from pipeline_lib.onset.features.histories import Histories
from pipeline_lib.onset.features.vocabulary import Vocabulary
from pipeline_lib.onset.models.base import OnsetModel
from pipeline_lib.study.models import NetworkSettings
from pipeline_lib.study.settings import Share
from pipeline_lib.training.learner import Learner

if TYPE_CHECKING:
    import torch
    from torch import nn

    from pipeline_lib.training.bags import Bags

SHAPE = {"embedding_size", "attention_size", "hops", "hidden_size", "dropout"}


class OnsetNetwork(NetworkSettings, OnsetModel):
    SPACE: ClassVar = {
        "hidden_size": [16, 32, 64],
        "dropout": [0.0, 0.1, 0.2, 0.4],
        "learning_rate": [0.002, 0.006, 0.015],
        "weight_decay": [0.0, 0.05, 0.3],
    }

    hidden_size: PositiveInt = 32
    dropout: Share = 0.1

    @abstractmethod
    def network(self, encoder: Vocabulary) -> "nn.Module": ...

    def batches(self, inputs: Histories, device: "torch.device") -> "Bags":
        from pipeline_lib.training.bags import Bags

        bags = inputs.bags
        return Bags(bags.indptr, bags.indices, bags.data, inputs.slices, device)

    def learner(self, encoder: Vocabulary) -> Learner[Histories]:
        from pipeline_lib.training.network import NetworkLearner

        return NetworkLearner(self, partial(self.network, encoder), self.batches)


class MlpSettings(OnsetNetwork):
    def network(self, encoder: Vocabulary) -> "nn.Module":
        from pipeline_lib.onset.models.slice_networks import Mlp

        return Mlp(len(encoder.feature_names), self.hidden_size, self.dropout)

    def batches(self, inputs: Histories, device: "torch.device") -> "Bags":
        from pipeline_lib.training.bags import Bags

        flat = inputs.flat
        return Bags(flat.indptr, flat.indices, flat.data, 1, device)


class SliceNetworkSettings(OnsetNetwork):
    SPACE: ClassVar = OnsetNetwork.SPACE | {"embedding_size": [8, 16, 32]}

    embedding_size: PositiveInt = 32
    attention_size: PositiveInt = 16

    def network(self, encoder: Vocabulary) -> "nn.Module":
        from pipeline_lib.onset.models.slice_networks import SliceNetwork

        sizes = len(encoder.tokens), encoder.demographics
        return SliceNetwork(self.model, *sizes, **self.model_dump(include=SHAPE))


class SavehrSettings(SliceNetworkSettings):
    SPACE: ClassVar = SliceNetworkSettings.SPACE | {"hops": [2, 4, 8]}

    hops: PositiveInt = 2

    def network(self, encoder: Vocabulary) -> "nn.Module":
        from pipeline_lib.onset.models.savehr import Savehr

        return Savehr(len(encoder.tokens), **self.model_dump(include=SHAPE))
