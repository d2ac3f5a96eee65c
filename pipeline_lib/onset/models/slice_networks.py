"""The paper's baselines (its Appendix F). They differ in how a slice's codes become one vector.

All take the same bags as SAVEHR does. The first `demographics` features are sex, race and age.
"""

import torch
from torch import Tensor, nn

from pipeline_lib.onset.models.savehr import SliceAttention
from pipeline_lib.training.randomness import Dropout
from pipeline_lib.training.sparse_sums import bag_sums


def _table(*shape: int) -> nn.Parameter:
    return nn.Parameter(torch.randn(shape) * 0.1)


class Summed(nn.Module):
    """BG: the embeddings, weighted by their frequencies."""

    def __init__(self, features: int, embedding_size: int, size: int) -> None:
        super().__init__()
        self.embedding, self.size = _table(features, embedding_size), embedding_size

    def forward(self, features: Tensor, frequencies: Tensor, starts: Tensor) -> Tensor:
        return bag_sums(self.embedding, features, frequencies, starts)


class OneGram(nn.Module):
    """CNN-1G: a kernel of size 1 over [embedding; frequency], then a max-pool."""

    def __init__(self, features: int, embedding_size: int, size: int) -> None:
        super().__init__()
        self.embedding, self.size = _table(features, embedding_size), size
        self.kernel = nn.Linear(embedding_size + 1, size)

    def forward(self, features: Tensor, frequencies: Tensor, starts: Tensor) -> Tensor:
        rows = torch.cat([self.embedding.index_select(0, features), frequencies[:, None]], dim=1)
        responses = self.kernel(rows).relu() * (frequencies > 0)[:, None]
        every = torch.arange(len(features), device=features.device)
        return nn.functional.embedding_bag(every, responses, starts, mode="max")


class LargeKernel(nn.Module):
    """CNN-LK: a kernel as long as the vocabulary, so each feature has filter weights of its own."""

    def __init__(self, features: int, embedding_size: int, size: int) -> None:
        super().__init__()
        self.embedding, self.size = _table(features, 1, embedding_size), size
        self.kernel = _table(features, embedding_size + 1, size)
        self.bias = nn.Parameter(torch.zeros(size))

    def forward(self, features: Tensor, frequencies: Tensor, starts: Tensor) -> Tensor:
        # As a `bmm`, its gradient would go to Triton, which needs a C compiler.
        if_present = (self.embedding.mT * self.kernel[:, :-1]).sum(dim=1)
        present = bag_sums(if_present, features, (frequencies > 0).float(), starts)
        return (
            present + bag_sums(self.kernel[:, -1], features, frequencies, starts) + self.bias
        ).relu()


class Dense(nn.Module):
    """Dense-A: a dense layer on the frequencies, in place of the large kernel."""

    def __init__(self, features: int, embedding_size: int, size: int) -> None:
        super().__init__()
        self.weight, self.size = _table(features, size), size
        self.bias = nn.Parameter(torch.zeros(size))

    def forward(self, features: Tensor, frequencies: Tensor, starts: Tensor) -> Tensor:
        return (bag_sums(self.weight, features, frequencies, starts) + self.bias).relu()


ENCODERS = {"bg": Summed, "cnn_1g": OneGram, "cnn_lk": LargeKernel, "dense": Dense}


class SliceNetwork(nn.Module):
    """A slice encoder, a BiGRU, attention or the GRU's last states, and then the demographics.

    With `static_features`, a dense layer adds exact age, values and earlier codes to those.
    """

    def __init__(
        self,
        name: str,
        features: int,
        demographics: int,
        embedding_size: int,
        attention_size: int,
        hidden_size: int,
        dropout: float,
        static_features: int = 0,
    ) -> None:
        super().__init__()
        encoder = ENCODERS[name.removesuffix("_a")](features, embedding_size, 2 * hidden_size)
        self.encoder, self.demographics = encoder, demographics
        self.person = _table(features, embedding_size)
        self.gru = nn.GRU(encoder.size, hidden_size, batch_first=True, bidirectional=True)
        self.attention = (
            SliceAttention(2 * hidden_size, attention_size) if name.endswith("_a") else None
        )
        self.dropout = Dropout(dropout)
        self.static = Dense(static_features, 0, embedding_size) if static_features else None
        self.output = nn.Linear(2 * hidden_size + embedding_size, 2)

    def forward(self, features: Tensor, counts: Tensor, starts: Tensor, *static: Tensor) -> Tensor:
        is_code = features >= self.demographics
        slices = self.encoder(features, counts.log1p() * is_code, starts.flatten())
        states, last = self.gru(self.dropout(slices.unflatten(0, starts.shape)))
        history = self.attention(states) if self.attention else torch.cat(list(last), dim=1)
        shares = counts.sign() * ~is_code / starts.shape[1]
        person = bag_sums(self.person, features, shares, starts[:, 0].contiguous())
        if self.static:
            person = person + self.dropout(self.static(*static[:2], static[2].flatten()))
        return self.output(torch.cat([self.dropout(history), person], dim=1))


class Mlp(nn.Module):
    """Two hidden layers on the whole window's counts."""

    def __init__(self, features: int, hidden_size: int, dropout: float) -> None:
        super().__init__()
        self.first = Dense(features, 0, 2 * hidden_size)
        self.second = nn.Sequential(
            Dropout(dropout),
            nn.Linear(2 * hidden_size, hidden_size),
            nn.ReLU(),
            Dropout(dropout),
        )
        self.output = nn.Linear(hidden_size, 2)

    def forward(self, features: Tensor, values: Tensor, starts: Tensor) -> Tensor:
        return self.output(self.second(self.first(features, values, starts.flatten())))
