"""Random numbers for each thread, so that folds which train side by side are still repeatable."""

import math
import threading

import numpy as np
import torch
from torch import Tensor, nn


class _Stream(threading.local):
    def __init__(self) -> None:
        self.rng = np.random.default_rng(0)


_stream = _Stream()
SEEDING = threading.Lock()  # starting weights come from torch's one generator


def reseed(seed: int) -> None:
    _stream.rng = np.random.default_rng(seed)
    with SEEDING:
        torch.manual_seed(seed)


def permutation(count: int) -> np.ndarray:
    return _stream.rng.permutation(count)


def chosen(like: Tensor, share: float) -> Tensor:
    """True for about this share of the cells."""
    if not like.is_cpu:
        return torch.rand(like.shape, device=like.device) < share
    # Four cells to a draw, which is many times as fast as torch's generator.
    draws = _stream.rng.bit_generator.random_raw(math.ceil(like.numel() / 4)).view(np.uint16)
    return torch.from_numpy(draws[: like.numel()] < int(share * 2**16)).view(like.shape)


class Dropout(nn.Dropout):
    def forward(self, input: Tensor) -> Tensor:
        if not self.training or not self.p:
            return input
        return input * chosen(input, 1 - self.p).to(input.dtype).div_(1 - self.p)
