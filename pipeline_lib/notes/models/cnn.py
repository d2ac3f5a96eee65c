"""The one-layer CNN: vectors, a convolution, a global max-pool and a softmax layer.

A maximum tells only whether something occurs. So the default also sums a layer over all tokens,
and learns how much each place in a text counts. Words and characters each have to tell the label.
"""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import embedding_bag, linear

from pipeline_lib.notes.features.special_tokens import PADDING, UNKNOWN
from pipeline_lib.notes.models.pooling import pool, response_table
from pipeline_lib.training.batches import needs_static_shapes
from pipeline_lib.training.multitask import MultiTaskNetwork
from pipeline_lib.training.randomness import Dropout, chosen

# The sum is divided by the length to this power: a longer text says more, but not in proportion.
LENGTH_POWER = 0.75
# Places are grouped in half octaves, so all after about 180 tokens are alike.
PLACES = 16
PLACE_PACE = 10  # their weights are few, and have further to go than any other


def fine_tuned(vectors: np.ndarray) -> nn.Embedding:
    return nn.Embedding.from_pretrained(torch.tensor(vectors), freeze=False, padding_idx=PADDING)


class Channel(nn.Module):
    """One reading of the text, as words or as characters."""

    is_summed: Tensor

    def __init__(self, vectors: np.ndarray, windows: Sequence[int], maps: int, sums: int) -> None:
        """A token whose vector starts at 0, as padding's and an unknown one's do, is not summed."""
        super().__init__()
        self.register_buffer("is_summed", torch.tensor(vectors.any(axis=1)), persistent=False)
        self.embedding = fine_tuned(vectors)
        self.convolutions = nn.ModuleList(nn.Conv1d(vectors.shape[1], maps, w) for w in windows)
        self.summed = nn.Linear(vectors.shape[1], sums) if sums else None
        self.places = nn.Parameter(torch.zeros(PLACES)) if sums else None
        self.tables: list[Tensor] = []  # of the whole vocabulary, while predicting

    def train(self, mode: bool = True) -> Self:
        self.tables = []
        return super().train(mode)

    def forward(self, words: Tensor) -> Tensor:
        layers: Any = self.convolutions
        vectors, real = self.embedding.weight, words != PADDING
        counted = self.is_summed[words]
        if not torch.is_grad_enabled() and (self.tables or words.numel() >= len(vectors)):
            tables = self.tables = self.tables or [
                response_table(vectors, c.weight) for c in layers
            ]
        else:
            used, words = _renumbered(words, len(vectors))
            vectors = self.embedding(used)
            tables = [response_table(vectors, layer.weight) for layer in layers]
        pooled = [
            pool(vectors, layer.weight, table, words, real) + layer.bias
            for layer, table in zip(layers, tables, strict=True)
        ]
        if self.summed:
            shares, responses = self._shares(real, counted), self.summed(vectors).relu()
            pooled.append(embedding_bag(words, responses, mode="sum", per_sample_weights=shares))
        return torch.cat(pooled, dim=1).relu()

    def _shares(self, real: Tensor, counted: Tensor) -> Tensor:
        """Of each token in its text's sum."""
        assert self.places is not None
        positions = torch.arange(real.shape[1] + 1, device=real.device).clamp_min(1)
        places = (2 * positions.log2()).long().clamp_max(PLACES - 1)
        weights = (PLACE_PACE * self.places).exp().index_select(0, places)
        weights = weights.expand(len(real), -1).gather(1, real.cumsum(1)) * counted
        lengths = counted.sum(dim=1, keepdim=True)
        return weights * lengths ** (1 - LENGTH_POWER) / weights.sum(1, True).clamp_min(1e-6)


def _renumbered(words: Tensor, vocabulary: int) -> tuple[Tensor, Tensor]:
    """The words that a batch uses, and its words as places among those."""
    if needs_static_shapes(words.device):
        return words.flatten(), torch.arange(words.numel(), device=words.device).view_as(words)
    present = words.flatten().bincount(minlength=vocabulary) > 0
    used, places = present.nonzero()[:, 0], present.cumsum(0) - 1
    # Padded, because a convolution is compiled anew for each size that it meets.
    used = nn.functional.pad(used, (0, -len(used) % 128), value=PADDING)
    return used, places.index_select(0, words.flatten()).view_as(words)


class TextCnn(MultiTaskNetwork):
    def __init__(
        self,
        channels: Sequence[np.ndarray],
        classes: int,
        windows: Sequence[int],
        maps: int,
        dropout: float,
        word_dropout: float = 0,
        sums: int = 0,
    ) -> None:
        super().__init__()
        self.channels = nn.ModuleList(Channel(vectors, windows, maps, sums) for vectors in channels)
        self.word_dropout = word_dropout
        self.dropout = Dropout(dropout)
        self.output = nn.Linear(len(channels) * (len(windows) * maps + sums), classes)

    def _features(self, readings: Sequence[Tensor]) -> Tensor:
        pooled = []
        for channel, words in zip(self.channels, readings, strict=True):
            if self.training and self.word_dropout:
                hidden = chosen(words, self.word_dropout) & (words != PADDING)
                words = words.masked_fill(hidden, UNKNOWN)
            pooled.append(channel(words))
        return self.dropout(torch.cat(pooled, dim=1))

    def forward(self, *readings: Tensor) -> Tensor:
        return self.output(self._features(readings))

    def heads(self, *readings: Tensor) -> tuple[list[Tensor], Tensor]:
        """A head for each reading, whose mean is `forward`."""
        count, features = len(readings), self._features(readings)
        parts = zip(features.chunk(count, 1), self.output.weight.chunk(count, 1), strict=True)
        heads = [linear(count * part, weight, self.output.bias) for part, weight in parts]
        return heads, features[:, :0]
