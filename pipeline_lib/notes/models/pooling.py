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
from pipeline_lib.training.sparse_sums import sums_by_key

BLOCK = 8  # of windows. Padding is skipped, and maxima are taken, a block at a time.
_MAX = 2  # torch.embedding_bag's number for its max mode


@torch.no_grad()
def response_table(vectors: Tensor, filters: Tensor) -> Tensor:
    """[words x offsets, maps]. It is a matrix product, which runs faster as a convolution."""
    kernels = filters.permute(2, 0, 1).flatten(0, 1)[:, :, None, None]
    table = F.conv2d(vectors[None, None].permute(0, 3, 1, 2), kernels)
    return table.permute(0, 2, 3, 1).reshape(-1, len(filters))


def _blocks(words: Tensor, real: Tensor, width: int) -> tuple[Tensor, Tensor]:
    """The table's first row for each word of each block, and how many blocks each text has."""
    length, device = words.shape[1], words.device
    span = min(BLOCK + width - 1, length)
    # The last block ends where the matrix does, and so may repeat some windows.
    starts = torch.arange(0, length - width + 1, BLOCK, device=device).clamp_max(length - span)
    firsts = (torch.arange(len(words), device=device)[:, None] * length + starts).flatten()
    blocks = torch.full((len(words),), len(starts), device=device)
    if not needs_static_shapes(device) and len(words) > 1:
        seen = F.pad(real.cumsum(1), (1, 0))
        blank = seen[:, starts + span] == seen[:, starts]
        # Blocks of nothing but padding are all alike, so the first stands for the rest.
        wanted = ~blank | (blank.cumsum(1) == 1)
        firsts, blocks = firsts[wanted.flatten()], wanted.sum(1)
    places = firsts[:, None] + torch.arange(span, device=device)
    return words.flatten().index_select(0, places.flatten()).view_as(places) * width, blocks


def _distinct(spans: Tensor) -> tuple[Tensor, Tensor]:
    """And which of them each is. The variants of a text that reasons need share most blocks."""
    rows = spans.numpy()
    # By a hash of 64 bits, which sorts many times as fast as the rows do.
    factors = np.random.default_rng(0).integers(2**64, size=rows.shape[1:], dtype=np.uint64)
    _, which = np.unique(rows.astype(np.uint64) @ factors, return_inverse=True)
    distinct = np.empty((which.max() + 1, rows.shape[1]), rows.dtype)
    distinct[which] = rows
    return torch.from_numpy(distinct), torch.from_numpy(which)


def pool(vectors: Tensor, filters: Tensor, table: Tensor, words: Tensor, real: Tensor) -> Tensor:
    """The maximum over positions of `conv1d(vectors[words], filters)`. `real` marks no padding."""
    width, learning = filters.shape[2], torch.is_grad_enabled()
    spans, blocks = _blocks(words.int(), real, width)
    which = torch.arange(len(spans), device=spans.device)
    if not learning and spans.is_cpu and len(words) > 1:
        spans, which = _distinct(spans)
    offsets = torch.arange(width, dtype=spans.dtype, device=spans.device)
    windows = spans.unfold(1, width, 1).contiguous().add_(offsets)
    responses = F.embedding_bag(windows.flatten(0, 1), table, mode="sum")
    responses = responses.unflatten(0, windows.shape[:2])
    if learning:
        # As an image, because this kernel finds the places ten times as fast as `max` does.
        image = responses[:, None].permute(0, 3, 1, 2)
        found = F.max_pool2d(image, (1, windows.shape[1]), return_indices=True)
        tops, places = (part.flatten(1) for part in found)
    else:
        tops = responses.amax(1)
    pooled, _, _, best = torch.embedding_bag(tops, which, blocks.cumsum(0) - blocks, mode=_MAX)
    if not learning:
        return pooled
    best = best * windows.shape[1] + places.gather(0, best)
    winners = windows.flatten(0, 1).index_select(0, best.flatten()) // width
    return _ThroughWinners.apply(vectors, filters, pooled, winners.view(len(words), -1))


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
        columns = torch.arange(maps * width, device=winners.device).repeat(len(winners))
        by_column = filters.transpose(1, 2).flatten(0, 1)
        of_vectors = sums_by_key(
            by_column, columns, shares.flatten(), winners.flatten(), len(vectors)
        )
        return of_vectors, of_columns.view(maps, width, -1).transpose(1, 2), None, None
