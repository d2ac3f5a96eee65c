"""The one-layer CNN: vectors, a convolution, a global max-pool and a softmax layer."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

PADDING, UNKNOWN = 0, 1
_MAX = 2  # torch.embedding_bag's number for its max mode


def fine_tuned(vectors: np.ndarray) -> nn.Embedding:
    return nn.Embedding.from_pretrained(torch.tensor(vectors), freeze=False, padding_idx=PADDING)


def convolve_and_pool(
    convolution: nn.Conv1d, vectors: Tensor, words: Tensor, real: Tensor
) -> Tensor:
    """The maximum over positions of `convolution(vectors[words])`, without forming it.

    Each distinct word meets each offset of the filters once, in a table, and a window's response
    is a sum of the table's rows. Only the winning window of each map has a gradient.
    """
    maps, _, width = convolution.weight.shape
    table = (vectors @ convolution.weight.permute(1, 2, 0).flatten(1)).view(-1, maps)
    with torch.no_grad():
        # Windows of nothing but padding are all alike, so the first stands for the rest.
        blank = ~real.unfold(1, width, 1).any(dim=2)
        wanted = ~blank | (blank.cumsum(dim=1) == 1)
        windows = words.unfold(1, width, 1)[wanted] * width + torch.arange(
            width, device=words.device
        )
        responses = nn.functional.embedding_bag(windows, table.detach(), mode="sum")
        sizes = wanted.sum(dim=1)
        every = torch.arange(len(windows), device=words.device)
        pooled, _, _, best = torch.embedding_bag(
            responses, every, sizes.cumsum(0) - sizes, mode=_MAX
        )
    if table.requires_grad:
        rows = windows.T[:, best].flatten(0, 1)
        pooled = table.gather(0, rows).view(width, -1, maps).sum(dim=0)
    assert convolution.bias is not None
    return pooled + convolution.bias


class Channel(nn.Module):
    """One reading of the text, as words or as characters."""

    def __init__(self, vectors: np.ndarray, windows: Sequence[int], maps: int) -> None:
        super().__init__()
        self.embedding = fine_tuned(vectors)
        self.convolutions = nn.ModuleList(nn.Conv1d(vectors.shape[1], maps, w) for w in windows)

    def forward(self, words: Tensor) -> Tensor:
        used, numbers = words.unique(return_inverse=True)
        vectors, real = self.embedding(used), words != PADDING
        pooled = [convolve_and_pool(layer, vectors, numbers, real) for layer in self.convolutions]  # type: ignore[arg-type]
        return torch.cat(pooled, dim=1).relu()


class TextCnn(nn.Module):
    def __init__(
        self,
        channels: Sequence[np.ndarray],
        classes: int,
        windows: Sequence[int],
        maps: int,
        dropout: float,
        word_dropout: float = 0,
    ) -> None:
        super().__init__()
        self.channels = nn.ModuleList(Channel(vectors, windows, maps) for vectors in channels)
        self.word_dropout = word_dropout
        self.dropout = nn.Dropout(dropout)
        self.output = nn.Linear(len(channels) * len(windows) * maps, classes)

    def forward(self, *readings: Tensor) -> Tensor:
        pooled = []
        for channel, words in zip(self.channels, readings, strict=True):
            if self.training and self.word_dropout:
                hidden = torch.rand(words.shape, device=words.device) < self.word_dropout
                words = words.masked_fill(hidden & (words != PADDING), UNKNOWN)
            pooled.append(channel(words))
        return self.output(self.dropout(torch.cat(pooled, dim=1)))
