"""The paper's one-layer CNN: word vectors, a convolution, a global max-pool and a softmax layer."""

import numpy as np
import torch
from torch import Tensor, nn


class TextCnn(nn.Module):
    def __init__(
        self, vectors: np.ndarray, classes: int, window: int, maps: int, dropout: float
    ) -> None:
        """Row 0 of `vectors` is the padding. The others are fine-tuned."""
        super().__init__()
        self.window = window
        self.embedding = nn.Embedding.from_pretrained(
            torch.tensor(vectors), freeze=False, padding_idx=0
        )
        self.convolution = nn.Conv1d(vectors.shape[1], maps, window)
        self.dropout = nn.Dropout(dropout)
        self.output = nn.Linear(maps, classes)

    def forward(self, words: Tensor) -> Tensor:
        # Windows of nothing but padding are all alike, so one of them is enough for the max-pool.
        longest = int((words != 0).sum(dim=1).max())
        words = words[:, -(longest + self.window) :]
        maps = self.convolution(self.embedding(words).transpose(1, 2))
        return self.output(self.dropout(maps.max(dim=2).values.relu()))


class WordMatrix:
    """Padded word numbers, kept on the device."""

    def __init__(self, words: np.ndarray, device: torch.device) -> None:
        self.words = torch.as_tensor(words, device=device)

    def __len__(self) -> int:
        return len(self.words)

    def __getitem__(self, rows: Tensor) -> tuple[Tensor, ...]:
        return (self.words[rows],)
