"""How the loop gets its inputs, without ever waiting for a GPU."""

from collections.abc import Iterator
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

Sizes = tuple[int, ...]


class Batches(Protocol):
    """A whole set of inputs on the device."""

    def __len__(self) -> int: ...

    def sizes(self, rows: np.ndarray) -> Sizes:
        """Whatever decides the shapes of a batch, worked out on the host."""

    def take(self, rows: Tensor, sizes: Sizes) -> tuple[Tensor, ...]:
        """The network's arguments. Larger sizes than needed pad them, and change no result."""


class Paired:
    """Two views of the same examples, for a network that takes both."""

    def __init__(self, first: Batches, second: Batches) -> None:
        self.first, self.second = first, second

    def __len__(self) -> int:
        return len(self.first)

    def sizes(self, rows: np.ndarray) -> Sizes:
        return self.first.sizes(rows) + self.second.sizes(rows)

    def take(self, rows: Tensor, sizes: Sizes) -> tuple[Tensor, ...]:
        half = len(sizes) // 2
        return self.first.take(rows, sizes[:half]) + self.second.take(rows, sizes[half:])


def needs_static_shapes(device: torch.device) -> bool:
    """A GPU is held up by launches, and can replay them only for shapes that it has seen.

    A CPU is held up by arithmetic, and does best with no more of it than each batch needs.
    """
    return device.type != "cpu"


def rounded_up(size: int, digits: int, device: torch.device) -> int:
    """Where shapes are fixed, to so many leading binary digits."""
    step = 1 << max(size.bit_length() - digits, 0) if needs_static_shapes(device) else 1
    return -(-size // step) * step


def in_batches(
    batches: Batches, order: np.ndarray, size: int, device: torch.device
) -> Iterator[tuple[Tensor, Sizes]]:
    for number, rows in enumerate(torch.tensor(order, device=device).split(size)):
        yield rows, batches.sizes(order[number * size : (number + 1) * size])
