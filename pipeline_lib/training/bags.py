"""Ragged bags of features on the device, laid out for `embedding_bag` a batch at a time."""

import numpy as np
import torch
from torch import Tensor

from pipeline_lib.training.batches import Sizes, rounded_up


class Bags:
    """The arrays of a CSR matrix with `slices` rows for each patient."""

    def __init__(
        self,
        offsets: np.ndarray,
        features: np.ndarray,
        counts: np.ndarray,
        slices: int,
        device: torch.device,
    ) -> None:
        self.device = device
        self.entries = np.diff(offsets[::slices])
        bounds = torch.tensor(offsets, dtype=torch.int64, device=device)
        self.firsts = bounds[:-1:slices]
        self.lengths = bounds.diff().view(-1, slices)
        self.features = torch.as_tensor(features, device=device)
        self.counts = torch.as_tensor(counts, dtype=torch.float32, device=device)

    def __len__(self) -> int:
        return len(self.entries)

    def sizes(self, rows: np.ndarray) -> Sizes:
        return (rounded_up(int(self.entries[rows].sum()), 6, self.device),)

    def take(self, rows: Tensor, sizes: Sizes) -> tuple[Tensor, ...]:
        """Padding goes into the last bag, with a count of 0."""
        [size], lengths = sizes, self.lengths[rows]
        ends = lengths.flatten().cumsum(0).view_as(lengths)
        starts, owned = ends - lengths, lengths.sum(1)
        owned[-1:] += size - ends[-1, -1]
        shifts = (self.firsts[rows] - starts[:, 0]).repeat_interleave(owned, output_size=size)
        places = torch.arange(size, device=self.device)
        real = places < ends[-1, -1]
        entries = (shifts + places) * real
        features, counts = (each.index_select(0, entries) for each in (self.features, self.counts))
        return features.long(), counts * real, starts
