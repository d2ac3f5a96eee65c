"""The settings of the onset networks. Each network is in a file that needs only torch."""

from abc import abstractmethod
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self, TypeAlias

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt, model_validator
from scipy import sparse

from pipeline_lib.onset.features.histories import Histories
from pipeline_lib.onset.features.vocabulary import Vocabulary
from pipeline_lib.onset.models.base import OnsetModel
from pipeline_lib.onset.models.relevance import relevance
from pipeline_lib.study.models import NetworkSettings
from pipeline_lib.study.settings import Share
from pipeline_lib.training.examples import Examples
from pipeline_lib.training.learner import Learner

if TYPE_CHECKING:
    import torch
    from torch import nn

    from pipeline_lib.training.batches import Batches

Rows: TypeAlias = sparse.csr_array | sparse.csr_matrix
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

    @abstractmethod
    def batches(self, inputs: Histories, device: "torch.device") -> "Batches": ...

    def adapt(self, network: "nn.Module", train: Examples[Histories]) -> None:
        """Sets what a network takes from its training examples before it learns."""

    def learner(self, encoder: Vocabulary) -> Learner[Histories]:
        from pipeline_lib.training.network import NetworkLearner

        return NetworkLearner(self, partial(self.network, encoder), self.batches, self.adapt)


class MlpSettings(OnsetNetwork):
    def network(self, encoder: Vocabulary) -> "nn.Module":
        from pipeline_lib.onset.models.slice_networks import Mlp

        return Mlp(len(encoder.feature_names), self.hidden_size, self.dropout)

    def batches(self, inputs: Histories, device: "torch.device") -> "Batches":
        return _bags(inputs.flat, 1, device)


class SliceNetworkSettings(OnsetNetwork):
    SPACE: ClassVar = OnsetNetwork.SPACE | {"embedding_size": [8, 16, 32]}

    preset: Literal["paper"] | None = None  # which sees only what lies in the slices
    embedding_size: PositiveInt = 32
    attention_size: PositiveInt = 16

    def network(self, encoder: Vocabulary) -> "nn.Module":
        from pipeline_lib.onset.models.slice_networks import SliceNetwork

        return SliceNetwork(
            self.model,
            len(encoder.tokens),
            encoder.demographics,
            **self.model_dump(include=SHAPE),
            static_features=0 if self.preset else len(encoder.static_names),
        )

    def batches(self, inputs: Histories, device: "torch.device") -> "Batches":
        from pipeline_lib.training.batches import Paired

        slices, beside = _bags(inputs.bags, inputs.slices, device), self._beside_slices(inputs)
        return slices if beside is None else Paired(slices, _bags(beside, 1, device))

    def _beside_slices(self, inputs: Histories) -> Rows | None:
        return None if self.preset or not inputs.static.shape[1] else inputs.static


class SavehrSettings(SliceNetworkSettings):
    SPACE: ClassVar = {
        "embedding_size": [8, 16, 32],
        "hops": [2, 4, 8],
        "hidden_size": [16, 32],
        "dropout": [0.0, 0.1, 0.2, 0.4],
        "learning_rate": [0.003, 0.006, 0.01, 0.02],
        "penalty": [0.3, 1.0, 3.0],
    }

    embedding_size: PositiveInt = 16
    hops: PositiveInt = 2
    hidden_size: PositiveInt = 16
    wide_size: PositiveInt = 64
    direct_size: PositiveInt = 48
    auxiliary: NonNegativeFloat = 1  # the weight of each auxiliary task, beside the outcome's 1
    penalty: NonNegativeFloat = 1  # scales the L2 penalties
    epochs: PositiveInt = 12
    # A few held-out cases would often pick an epoch at which little has been learnt.
    min_epochs: PositiveInt = 5
    patience: PositiveInt = 2
    learning_rate: PositiveFloat = 0.01
    weight_decay: NonNegativeFloat = 0
    averaging: NonNegativeFloat = 3

    @model_validator(mode="before")
    @classmethod
    def _preset(cls, block: Any) -> Any:
        """The paper's form is sized and trained as its baselines are."""
        if block.get("preset") != "paper":
            return block
        return SliceNetworkSettings(model="savehr").model_dump() | {"auxiliary": 0} | block

    @model_validator(mode="after")
    def _paper_has_one_task(self) -> Self:
        if self.preset and self.auxiliary:
            raise ValueError("the paper's form has no auxiliary tasks")
        return self

    @property
    def has_auxiliary_tasks(self) -> bool:
        return self.auxiliary > 0

    def network(self, encoder: Vocabulary) -> "nn.Module":
        from pipeline_lib.onset.models.savehr import Savehr
        from pipeline_lib.onset.models.wide_savehr import WideSavehr

        if self.preset:
            return Savehr(len(encoder.tokens), **self.model_dump(include=SHAPE))
        sizes = len(encoder.tokens), len(encoder.feature_names), len(encoder.tasks)
        return WideSavehr(
            *sizes, **self.model_dump(include=SHAPE | {"wide_size", "direct_size", "penalty"})
        )

    def adapt(self, network: "nn.Module", train: Examples[Histories]) -> None:
        import torch

        from pipeline_lib.onset.models.wide_savehr import WideSavehr

        if isinstance(network, WideSavehr):
            members = train.where(train.is_labelled)
            found = relevance(members.inputs.flat, members.labels, members.weights)
            network.adapt(torch.tensor(found), int(members.labels.sum()))
            # The penalty is spread over the examples, and a sample has all the cases' evidence.
            network.strength *= train.drawn_share

    def _beside_slices(self, inputs: Histories) -> Rows | None:
        return None if self.preset else inputs.flat


def _bags(rows: Rows, slices: int, device: "torch.device") -> "Batches":
    from pipeline_lib.training.bags import Bags

    return Bags(rows.indptr, rows.indices, rows.data, slices, device)
