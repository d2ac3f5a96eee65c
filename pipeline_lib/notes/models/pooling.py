"""A convolution over word vectors and its global max-pool, with the same results for less work.

Each word meets each offset of the filters once, in a table, and a window's response is a sum of
that table's rows. Only the winning window of each map has a gradient.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from pipeline_lib.training.batches import needs_static_shapes

BLOCK = 8  # of windows. Padding is skipped, and maxima are taken, a block at a time.
_MAX = 2  # torch.embedding_bag's number for its max mode


@torch.no_grad()
def response_table(vectors: Tensor, filters: Tensor) -> Tensor:
    """[words x offsets, maps]. It is a matrix product, which runs faster as a convolution."""
    kernels = filters.permute(2, 0, 1).flatten(0, 1)[:, :, None, None]
    table = F.conv2d(vectors[None, None].permute(0, 3, 1, 2), kernels)
    return table.permute(0, 2, 3, 1).reshape(-1, len(filters))


def _blocks(words: Tensor, real: Tensor, width: int) -> tuple[Tensor, Tensor]:
    """The table's rows, as [blocks, windows, width], and how many blocks each text has."""
    length, device = words.shape[1], words.device
    span = min(BLOCK + width - 1, length)
    # The last block ends where the matrix does, and so may repeat some windows.
    starts = torch.arange(0, length - width + 1, BLOCK, device=device).clamp_max(length - span)
    spans = (words * width).unfold(1, span, 1).index_select(1, starts).flatten(0, 1)
    blocks = torch.full((len(words),), len(starts), device=device)
    if not needs_static_shapes(device):
        seen = F.pad(real.cumsum(1), (1, 0))
        blank = seen[:, starts + span] == seen[:, starts]
        # Blocks of nothing but padding are all alike, so the first stands for the rest.
        wanted = ~blank | (blank.cumsum(1) == 1)
        spans, blocks = spans.index_select(0, wanted.flatten().nonzero()[:, 0]), wanted.sum(1)
    offsets = torch.arange(width, dtype=words.dtype, device=device)
    return spans.unfold(1, width, 1).contiguous().add_(offsets), blocks


def pool(vectors: Tensor, filters: Tensor, table: Tensor, words: Tensor, real: Tensor) -> Tensor:
    """The maximum over positions of `conv1d(vectors[words], filters)`. `real` marks no padding."""
    width, learning = filters.shape[2], torch.is_grad_enabled()
    windows, blocks = _blocks(words.int(), real, width)
    responses = F.embedding_bag(windows.flatten(0, 1), table, mode="sum")
    responses = responses.unflatten(0, windows.shape[:2])
    if learning:
        # As an image, because this kernel finds the places ten times as fast as `max` does.
        image = responses[:, None].permute(0, 3, 1, 2)
        found = F.max_pool2d(image, (1, windows.shape[1]), return_indices=True)
        tops, places = (part.flatten(1) for part in found)
    else:
        tops = responses.amax(1)
    every = torch.arange(len(tops), device=tops.device)
    pooled, _, _, best = torch.embedding_bag(tops, every, blocks.cumsum(0) - blocks, mode=_MAX)
    if not learning:
        return pooled
    best = best * windows.shape[1] + places.gather(0, best)
    winners = windows.flatten(0, 1).index_select(0, best.flatten()) // width
    return _ThroughWinners.apply(vectors, filters, pooled, winners.view(len(words), -1))


def _sorting_order(numbers: Tensor, limit: int) -> Tensor:
    if not numbers.is_cpu:
        return numbers.argsort(stable=True)
    # numpy sorts short integers by radix, where torch would compare them.
    return torch.from_numpy(numbers.numpy().astype(np.min_scalar_type(limit)).argsort(stable=True))


class _ThroughWinners(torch.autograd.Function):
    """`winners` is [texts, maps x offsets]: the words of each map's winning window."""

    @staticmethod
    def forward(
        ctx: Any, vectors: Tensor, filters: Tensor, pooled: Tensor, winners: Tensor
    ) -> Tensor:
        ctx.save_for_backward(vectors, filters, winners)
        return pooled.clone()

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        vectors, filters, winners = (saved.detach() for saved in ctx.saved_tensors)
        maps, _, width = filters.shape
        shares = gradients[0].repeat_interleave(width, dim=1)
        # A column of a filter gains the vectors that it met, and a vector the columns that met it.
        of_columns = F.embedding_bag(winners.T, vectors, mode="sum", per_sample_weights=shares.T)
        order = _sorting_order(winners.flatten(), len(vectors))
        words = winners.flatten().index_select(0, order)
        every = torch.arange(len(vectors), dtype=words.dtype, device=words.device)
        of_vectors = F.embedding_bag(
            order.int() % (maps * width),
            filters.transpose(1, 2).flatten(0, 1),
            torch.searchsorted(words, every, out_int32=True),
            mode="sum",
            per_sample_weights=shares.flatten().index_select(0, order),
        )
        return of_vectors, of_columns.view(maps, width, -1).transpose(1, 2), None, None
