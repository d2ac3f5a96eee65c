"""Texts of any length on the device, laid out as a padded matrix a batch at a time."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from pipeline_lib.notes.features.special_tokens import PADDING
from pipeline_lib.training.batches import Sizes, rounded_up

# Beyond this, a text costs more memory than its tail is worth.
LONGEST = 4000


@dataclass(frozen=True)
class Layout:
    """With a `length`, as in the paper. Without, whole texts with `margin` blanks on both sides."""

    length: int | None
    pad_head: bool
    cut_head: bool
    margin: int
    trimmed: bool = False  # to the longest text of a batch, where padding has no effect


class Texts:
    def __init__(
        self,
        readings: Sequence[tuple[np.ndarray, np.ndarray]],
        layout: Layout,
        device: torch.device,
    ) -> None:
        """A reading is the offsets of the texts and, end to end, their word numbers."""
        self.layout, self.device = layout, device
        self.lengths = [
            np.diff(offsets).clip(max=layout.length or LONGEST) for offsets, _ in readings
        ]
        self.readings = [
            (
                torch.tensor(offsets, device=device).long(),
                torch.tensor(np.append(words, np.int64(PADDING)), device=device),
            )
            for offsets, words in readings
        ]

    def __len__(self) -> int:
        return len(self.lengths[0])

    def sizes(self, rows: np.ndarray) -> Sizes:
        """The columns of each reading's matrix."""
        if self.layout.length and not self.layout.trimmed:
            return (self.layout.length,) * len(self.lengths)
        longest = [int(each[rows].max(initial=1)) + 2 * self.layout.margin for each in self.lengths]
        return tuple(rounded_up(size, 2, self.device) for size in longest)

    def take(self, rows: Tensor, sizes: Sizes) -> tuple[Tensor, ...]:
        pairs = zip(self.readings, sizes, strict=True)
        return tuple(self._matrix(*reading, rows, width) for reading, width in pairs)

    def _matrix(self, offsets: Tensor, words: Tensor, rows: Tensor, width: int) -> Tensor:
        layout, starts, ends = self.layout, offsets[rows, None], offsets[rows + 1, None]
        sizes = (ends - starts).clamp_max(layout.length or LONGEST)
        starts = ends - sizes if layout.cut_head else starts
        columns = torch.arange(width, device=self.device)
        if layout.length is None:
            position = columns - layout.margin
        else:
            position = columns - (layout.length - sizes) * layout.pad_head
        # The last word is the padding that was appended.
        return words[torch.where((position >= 0) & (position < sizes), starts + position, -1)]
