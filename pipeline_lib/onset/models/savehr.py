"""SAVEHR: self-attention over each slice's features, a BiGRU, and attention over the slices."""

import torch
from torch import Tensor, nn

from pipeline_lib.training.randomness import Dropout
from pipeline_lib.training.sparse_sums import bag_sums


class SelfAttention(nn.Module):
    """Equation 1: A = softmax(W2 tanh(W1 E^T)) and Q = A E, with log(count) added to the logits.

    A feature's logit depends on that feature alone. So it is computed once for each row of the
    vocabulary, and the softmax's numerator and denominator become sums over ragged bags.
    """

    def __init__(self, features: int, embedding_size: int, attention_size: int, hops: int) -> None:
        super().__init__()
        self.embedding = nn.Parameter(torch.randn(features, embedding_size) * 0.03)
        self.w1 = nn.Linear(embedding_size, attention_size, bias=False)
        self.w2 = nn.Linear(attention_size, hops, bias=False)

    def weights(self) -> Tensor:
        """Of each feature in each hop, before the softmax divides them by their sum."""
        logits = self.w2(torch.tanh(self.w1(self.embedding)))
        return (logits - logits.detach().amax(0)).exp()

    def forward(self, features: Tensor, counts: Tensor, starts: Tensor) -> Tensor:
        weights = self.weights()
        # The column of ones sums to the denominator.
        rows = weights[:, :, None] * nn.functional.pad(self.embedding, (0, 1), value=1)[:, None, :]
        sums = bag_sums(rows.flatten(1), features, counts, starts).unflatten(1, rows.shape[1:])
        numerator, denominator = sums.split([self.embedding.shape[1], 1], dim=2)
        q = numerator / denominator.clamp_min(1e-18)  # the clamp makes an empty bag zero
        return q.flatten(1)


class SliceAttention(nn.Module):
    """Equation 3: the mean of the slices' states, weighted by a small MLP."""

    def __init__(self, size: int, attention_size: int) -> None:
        super().__init__()
        self.score = nn.Sequential(
            nn.Linear(size, attention_size), nn.Tanh(), nn.Linear(attention_size, 1, bias=False)
        )

    def forward(self, states: Tensor) -> Tensor:
        return (self.score(states).softmax(dim=1) * states).sum(dim=1)


class Savehr(nn.Module):
    def __init__(
        self,
        features: int,
        embedding_size: int,
        attention_size: int,
        hops: int,
        hidden_size: int,
        dropout: float,
    ) -> None:
        super().__init__()
        self.self_attention = SelfAttention(features, embedding_size, attention_size, hops)
        self.gru = nn.GRU(hops * embedding_size, hidden_size, batch_first=True, bidirectional=True)
        self.slice_attention = SliceAttention(2 * hidden_size, attention_size)
        self.dropout = Dropout(dropout)
        self.output = nn.Linear(2 * hidden_size, 2)

    def states(self, features: Tensor, counts: Tensor, starts: Tensor) -> Tensor:
        """`starts` is [patients, slices]: where each bag begins in `features` and `counts`."""
        q = self.self_attention(features, counts, starts.flatten()).unflatten(0, starts.shape)
        return self.gru(self.dropout(q))[0]

    def forward(self, features: Tensor, counts: Tensor, starts: Tensor) -> Tensor:
        patient = self.slice_attention(self.states(features, counts, starts))
        return self.output(self.dropout(patient))

    @torch.no_grad()
    def attention(self, features: Tensor, counts: Tensor, starts: Tensor) -> tuple[Tensor, Tensor]:
        """The matrix A, with a row for each entry of the bags, and the slices' weights."""
        weights = self.self_attention.weights()[features] * counts[:, None]
        entries = torch.arange(len(features), device=features.device)
        sums = nn.functional.embedding_bag(entries, weights, starts.flatten(), mode="sum")
        bags = torch.bucketize(entries, starts.flatten(), right=True) - 1
        scores = self.slice_attention.score(self.states(features, counts, starts))
        return weights / sums[bags], scores.squeeze(2).softmax(dim=1)
