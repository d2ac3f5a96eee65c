"""Makes a learner of a pretrained encoder."""

from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn

from pipeline_lib.notes.features.lexicon import Documents
from pipeline_lib.notes.models.pretrained import Pretrained
from pipeline_lib.notes.models.transformer import WindowedEncoder, Windows
from pipeline_lib.training.network import LearnerInTurns

if TYPE_CHECKING:
    from pipeline_lib.notes.models.networks import TransformerSettings

_PRETRAINED = "pretrained.json"  # among the weights, as bytes


class TransformerLearner(LearnerInTurns[Documents]):
    pretrained: Pretrained

    def __init__(self, settings: "TransformerSettings", classes: int) -> None:
        super().__init__(settings, self._fetched, self._windows)
        self.own, self.classes = settings, classes

    def _fetched(self) -> nn.Module:
        own = self.own
        self.pretrained, encoder = Pretrained.fetch(own.encoder, own.layers, own.window)
        return self._with_output(encoder)

    def _with_output(self, encoder: nn.Module) -> nn.Module:
        size = self.pretrained.config.hidden_size
        return WindowedEncoder(encoder, size, self.classes, self.own.dropout)

    def _windows(self, inputs: Documents, device: torch.device) -> Windows:
        return Windows(self.pretrained.windows(inputs.texts.to_pylist()), device)

    def _tensors(self) -> dict[str, Tensor]:
        description = torch.frombuffer(bytearray(self.pretrained.to_json()), dtype=torch.uint8)
        return super()._tensors() | {_PRETRAINED: description}

    def _network_for(self, tensors: dict[str, Tensor]) -> nn.Module:
        self.pretrained = Pretrained.from_json(tensors.pop(_PRETRAINED).numpy().tobytes())
        return self._with_output(self.pretrained.blank_encoder())
