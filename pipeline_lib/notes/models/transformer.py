"""A pretrained encoder: the mean of each window's states, the maximum over windows, a layer."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from torch.utils.checkpoint import checkpoint

from pipeline_lib.training.batches import Sizes

_PADDING = -1
# A CPU does best with little padding, and a GPU with few launches.
TOKENS_IN_A_PASS = {"cpu": 1024, "cuda": 16_384}
# Of a batch. Further passes keep no activations, and are computed again for their gradients.
TOKENS_KEPT = {"cpu": 4096, "cuda": 16_384}


class Windows:
    """Texts as windows of token numbers. They stay on the host, since their shapes always vary."""

    def __init__(self, texts: Sequence[Sequence[Tensor]], device: torch.device) -> None:
        self.texts, self.device = texts, device

    def __len__(self) -> int:
        return len(self.texts)

    def sizes(self, rows: np.ndarray) -> Sizes:
        return ()

    def take(self, rows: Tensor, sizes: Sizes) -> tuple[Tensor, ...]:
        """The text that each window is of, and then the windows, in matrices of like lengths."""
        owned = [(at, w) for at, row in enumerate(rows.tolist()) for w in self.texts[row]]
        owners, windows = zip(*sorted(owned, key=lambda pair: -len(pair[1])), strict=True)
        return tuple(one.to(self.device) for one in [torch.tensor(owners), *self._passes(windows)])

    def _passes(self, windows: Sequence[Tensor]) -> Iterator[Tensor]:
        start = 0
        while start < len(windows):
            count = max(TOKENS_IN_A_PASS[self.device.type] // len(windows[start]), 1)
            yield pad_sequence(list(windows[start : start + count]), True, _PADDING).long()
            start += count


class WindowedEncoder(nn.Module):
    def __init__(self, encoder: nn.Module, size: int, classes: int, dropout: float) -> None:
        super().__init__()
        self.encoder = encoder
        self.dropout = nn.Dropout(dropout)
        self.output = nn.Linear(size, classes)

    def forward(self, owners: Tensor, *passes: Tensor) -> Tensor:
        means, tokens = [], 0
        for windows in passes:
            tokens += windows.numel()
            if self.training and tokens > TOKENS_KEPT[windows.device.type]:
                means.append(checkpoint(self._means, windows, use_reentrant=False))
            else:
                means.append(self._means(windows))
        states = torch.cat(means)
        pooled = states.new_zeros(int(owners.max()) + 1, states.shape[1]).scatter_reduce(
            0, owners[:, None].expand_as(states), states, "amax", include_self=False
        )
        return self.output(self.dropout(pooled))

    def _means(self, windows: Tensor) -> Tensor:
        real = windows != _PADDING
        states = self.encoder(input_ids=windows * real, attention_mask=real.long())[0]
        return (states * real[:, :, None]).sum(1) / real.sum(1, keepdim=True)
