"""Texts of any length on the device, laid out as a padded matrix a batch at a time."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

# Beyond this, a text costs more memory than its tail is worth.
LONGEST = 4000


@dataclass(frozen=True)
class Layout:
    """With a `length`, as in the paper. Without, whole texts with `margin` blanks on both sides."""

    length: int | None
    pad_head: bool
    cut_head: bool
    margin: int


class Texts:
    def __init__(
        self,
        readings: Sequence[tuple[np.ndarray, np.ndarray]],
        layout: Layout,
        device: torch.device,
    ) -> None:
        """A reading is the offsets of the texts and, end to end, their word numbers."""
        self.layout = layout
        self.readings = [
            (
                torch.tensor(offsets, device=device).long(),
                torch.tensor(np.append(words, 0), device=device),
            )
            for offsets, words in readings
        ]

    def __len__(self) -> int:
        return len(self.readings[0][0]) - 1

    def __getitem__(self, rows: Tensor) -> tuple[Tensor, ...]:
        return tuple(self._matrix(offsets, words, rows) for offsets, words in self.readings)

    def _matrix(self, offsets: Tensor, words: Tensor, rows: Tensor) -> Tensor:
        layout, starts, ends = self.layout, offsets[rows, None], offsets[rows + 1, None]
        sizes = (ends - starts).clamp_max(layout.length or LONGEST)
        starts = ends - sizes if layout.cut_head else starts
        columns = torch.arange(
            layout.length or int(sizes.max()) + 2 * layout.margin, device=rows.device
        )
        if layout.length is None:
            position = columns - layout.margin
        else:
            position = columns - (layout.length - sizes) * layout.pad_head
        # The last word is the padding that was appended.
        return words[torch.where((position >= 0) & (position < sizes), starts + position, -1)]
