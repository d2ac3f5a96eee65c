"""The deeper and the recurrent models of the paper's Table 5."""

import numpy as np
import torch
from torch import Tensor, nn

from pipeline_lib.notes.features.special_tokens import PADDING
from pipeline_lib.notes.models.cnn import fine_tuned
from pipeline_lib.training.randomness import Dropout

CELLS = {"lstm": nn.LSTM, "gru": nn.GRU}


class SequenceNetwork(nn.Module):
    """Convolutions, then recurrent layers, then the maximum over positions. Either may be absent.

    The paper's LSTMs did not train. These do, for three reasons: the loss reaches every position
    through the max-pool, no step is spent on padding, and the forget gates start open.
    """

    def __init__(
        self,
        vectors: np.ndarray,
        classes: int,
        convolutions: int,
        cell: str | None,
        layers: int,
        window: int,
        maps: int,
        hidden_size: int,
        dropout: float,
    ) -> None:
        super().__init__()
        self.embedding = fine_tuned(vectors)
        sizes = [vectors.shape[1], *[maps] * convolutions]
        self.convolutions = nn.ModuleList(
            nn.Conv1d(size, maps, window, padding="same") for size in sizes[:-1]
        )
        self.recurrent = (
            CELLS[cell](sizes[-1], hidden_size, layers, batch_first=True) if cell else None
        )
        if cell == "lstm":
            for layer in range(layers):
                self.get_parameter(f"recurrent.bias_ih_l{layer}").data[
                    hidden_size : 2 * hidden_size
                ] = 1
        self.dropout = Dropout(dropout)
        self.output = nn.Linear(hidden_size if cell else maps, classes)

    def forward(self, words: Tensor) -> Tensor:
        """The padding is at the tail, and has no effect on the result."""
        states, real = self.embedding(words), (words != PADDING)[:, :, None]
        for convolution in self.convolutions:
            states = convolution(states.transpose(1, 2)).transpose(1, 2).relu() * real
        if self.recurrent:
            states, _ = self.recurrent(states)
        # No state lies below -1.
        return self.output(self.dropout(torch.where(real, states, -1).max(dim=1).values))
