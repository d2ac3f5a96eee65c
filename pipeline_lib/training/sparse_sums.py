"""Weighted sums of a table's rows. On a CPU, their gradient takes about half of torch's time."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag


def bag_sums(table: Tensor, rows: Tensor, weights: Tensor, starts: Tensor) -> Tensor:
    """`starts` says where each bag begins in `rows`. The weights get no gradient."""
    if table.is_cpu and torch.is_grad_enabled():
        return _BagSums.apply(table, rows, weights, starts)
    return embedding_bag(rows, table, starts, mode="sum", per_sample_weights=weights)


def sums_by_key(table: Tensor, rows: Tensor, weights: Tensor, keys: Tensor, count: int) -> Tensor:
    """For each key below `count`, the weighted sum of the rows that have it."""
    order = _sorting_order(keys, count)
    every = torch.arange(count, dtype=keys.dtype, device=keys.device)
    starts = torch.searchsorted(keys.index_select(0, order), every).to(rows.dtype)
    rows, weights = rows.index_select(0, order), weights.index_select(0, order)
    return embedding_bag(rows, table, starts, mode="sum", per_sample_weights=weights)


def _sorting_order(numbers: Tensor, limit: int) -> Tensor:
    if not numbers.is_cpu:
        return numbers.argsort(stable=True)
    # numpy sorts short integers by radix, where torch would compare them.
    return torch.from_numpy(numbers.numpy().astype(np.min_scalar_type(limit)).argsort(stable=True))


class _BagSums(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, table: Tensor, rows: Tensor, weights: Tensor, starts: Tensor) -> Tensor:
        ctx.save_for_backward(rows, weights, starts)
        ctx.count = len(table)
        return bag_sums(table.detach(), rows, weights, starts)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        rows, weights, starts = ctx.saved_tensors
        sizes = np.diff(starts.numpy(), append=len(rows))
        bags = torch.from_numpy(np.arange(len(sizes), dtype=np.int32).repeat(sizes))
        of_table = sums_by_key(gradients[0].contiguous(), bags, weights, rows, ctx.count)
        return of_table, None, None, None
