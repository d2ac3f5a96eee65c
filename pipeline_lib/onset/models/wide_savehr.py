"""SAVEHR with what its attention divides away or never sees, and with auxiliary tasks.

The shared head reads the paper's patient vector, and a layer over the flat features: volumes,
values, age and history. Other onsets train both, which is what a rare outcome needs. The direct
head is a small network for the outcome alone, which does better once the cases are many.
"""

import torch
from torch import Tensor, nn

from pipeline_lib.onset.models.savehr import Savehr
from pipeline_lib.training.multitask import MultiTaskNetwork
from pipeline_lib.training.sparse_sums import bag_sums

# With so many training cases, the two heads count alike.
EVEN_CASES = 250
# The L2 penalty of each layer's weights, and of any other's.
PENALTIES = {
    "wide": 40,
    "direct": 32,
    "direct_output": 12,
    "output": 15,
    "auxiliary": 10,
    "any_onset": 10,
}
OTHER_PENALTY = 2
# The direct head's layers are scaled by this, and so learn so much faster than the rest.
DIRECT_PACE = 2
# The shared head starts from this share of the log odds of having or getting the outcome.
PREVALENT_SHARE = 0.5


class FlatLayer(nn.Module):
    """The weights of a linear layer over sparse rows."""

    def __init__(self, features: int, size: int, spread: float) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(features, size) * spread)
        self.bias = nn.Parameter(torch.zeros(size))


class WideSavehr(Savehr, MultiTaskNetwork):
    relevance: Tensor
    direct_share: Tensor

    def __init__(
        self,
        tokens: int,
        flat_features: int,
        tasks: int,
        embedding_size: int,
        attention_size: int,
        hops: int,
        hidden_size: int,
        dropout: float,
        wide_size: int,
        direct_size: int,
        penalty: float,
    ) -> None:
        super().__init__(tokens, embedding_size, attention_size, hops, hidden_size, dropout)
        size, self.strength = 2 * hidden_size + wide_size, penalty
        self.wide = FlatLayer(flat_features, wide_size, 0.05)
        self.output = nn.Linear(size, 2)
        self.auxiliary = nn.Linear(size, tasks + 1)  # the last: to have or get the outcome
        # Common to all tasks, so that a rare outcome starts from the risk of onsets at large.
        self.any_onset = nn.Linear(size, 1, bias=False)
        nn.init.zeros_(self.output.weight)
        nn.init.zeros_(self.any_onset.weight)
        self.direct = FlatLayer(flat_features, direct_size, 0.05)
        self.direct_output = nn.Linear(direct_size, 1)
        nn.init.zeros_(self.direct_output.bias)
        self.direct_output.weight.data /= DIRECT_PACE
        self.register_buffer("relevance", torch.ones(flat_features))
        self.register_buffer("direct_share", torch.tensor(0.5))

    def adapt(self, relevance: Tensor, cases: int) -> None:
        """Before training. The direct head reads each feature scaled by its `relevance`."""
        self.relevance.copy_(relevance)
        self.direct_share.fill_(cases**2 / (cases**2 + EVEN_CASES**2))

    def heads(self, *batch: Tensor) -> tuple[list[Tensor], Tensor]:
        """The batch has the slices' bags, and then the flat features as one bag."""
        slices, (features, values, starts) = batch[:3], batch[3:]
        wide, hidden = self._flat_layers(features, values, starts)
        paths = [self.slice_attention(self.states(*slices)), nn.functional.silu(wide)]
        patient = self.dropout(torch.cat(paths, dim=1))
        any_onset = self.any_onset(patient)
        further = self.auxiliary(patient)
        like_prevalent = PREVALENT_SHARE * (further[:, -1:] - self.auxiliary.bias[-1])
        shared = self.output(patient) + nn.functional.pad(any_onset + like_prevalent, (1, 0))

        hidden = torch.cat([hidden[:, :1], hidden[:, 1:].relu()], dim=1)  # one linear path
        direct = self.output.bias + nn.functional.pad(
            DIRECT_PACE * self.direct_output(hidden), (1, 0)
        )
        return [shared, direct], further + any_onset

    def _flat_layers(self, features: Tensor, values: Tensor, starts: Tensor) -> list[Tensor]:
        """The wide and the direct one, in one pass over the features."""
        tables = [self.wide.weight, self.direct.weight * self.relevance[:, None]]
        sums = bag_sums(torch.cat(tables, dim=1), features, values, starts.flatten())
        wide, direct = sums.split([table.shape[1] for table in tables], dim=1)
        return [wide + self.wide.bias, DIRECT_PACE * (direct + self.direct.bias)]

    def forward(self, *batch: Tensor) -> Tensor:
        (shared, direct), _ = self.heads(*batch)
        return torch.lerp(shared, direct, self.direct_share)

    def penalty(self) -> Tensor:
        terms = [
            PENALTIES.get(name.partition(".")[0], OTHER_PENALTY) * weights.square().sum()
            for name, weights in self.named_parameters()
            if weights.ndim > 1
        ]
        return self.strength / 2 * torch.stack(terms).sum()
