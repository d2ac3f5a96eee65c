"""A network, its optimiser and its moving average, taken through one epoch at a time."""

import copy
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from pipeline_lib.training.batches import Batches, Sizes, in_batches
from pipeline_lib.training.cuda_graphs import CudaGraphStep
from pipeline_lib.training.label_sets import emphasis_of, has_several, indicators
from pipeline_lib.training.multitask import MultiTaskNetwork, auxiliary_loss
from pipeline_lib.training.randomness import permutation

# In an epoch. With fewer, a small data set would run out of epochs or patience before it learns.
MIN_STEPS = 16


@dataclass(frozen=True)
class Schedule:
    epochs: int
    patience: int
    batch_size: int
    optimizer: str
    learning_rate: float
    weight_decay: float = 0
    averaging: float = 0
    class_weights: float = 0
    max_gradient: float | None = None
    stop_on: str = "loss"
    auxiliary: float = 0
    min_epochs: int = 1
    # The share of all steps over which the rate rises, before it falls to 0. None keeps it level.
    warmup: float | None = None
    mixed_precision: bool = False  # on a GPU


class LabelledBatches(NamedTuple):
    batches: Batches
    labels: np.ndarray
    weights: np.ndarray | None = None
    auxiliary: np.ndarray | None = None


class Trainer:
    def __init__(self, network: nn.Module, examples: LabelledBatches, schedule: Schedule) -> None:
        batches, labels, weights, auxiliary = examples
        weights = np.ones(len(labels)) if weights is None else weights
        bias = network.get_parameter("output.bias")
        self.network, self.batches, self.schedule = network, batches, schedule
        self.device = bias.device
        start, emphasis = _start_and_emphasis(labels, weights, len(bias), schedule.class_weights)
        # Starting at the classes' frequencies saves the first epoch from learning only those.
        bias.data.copy_(torch.tensor(start))
        self.auxiliary = None
        if schedule.auxiliary and auxiliary is not None and auxiliary.size:
            self.auxiliary = torch.tensor(auxiliary).to(self.device)
            odds = ((auxiliary == 1).sum(axis=0) + 1) / ((auxiliary == 0).sum(axis=0) + 1)
            network.get_parameter("auxiliary.bias").data.copy_(torch.tensor(odds).log())
        self.labels = torch.tensor(labels).to(self.device)
        self.weights = torch.tensor(weights * emphasis).float().to(self.device)
        self.total_loss = torch.zeros((), device=self.device)
        self.optimizer = new_optimizer(network, schedule)
        self.average = copy.deepcopy(network).to(self.device) if schedule.averaging else network
        self.stateful = {"network": network, "average": self.average, "optimizer": self.optimizer}
        on_gpu = self.device.type == "cuda"
        self.half = _half_precision() if on_gpu and schedule.mixed_precision else None
        self.scaler = torch.GradScaler(enabled=self.half == torch.float16)
        # A graph would replay the rate that it was recorded with.
        self.graph_step = CudaGraphStep() if on_gpu and schedule.warmup is None else None

    def epoch(self, number: int, track: Callable[[list], Iterable] = iter) -> float:
        """Returns the mean loss. Only that waits for a GPU."""
        count, averaging = len(self.batches), self.schedule.averaging
        size = min(self.schedule.batch_size, max(count // MIN_STEPS, 8))
        steps = list(in_batches(self.batches, permutation(count), size, self.device))
        pairs = [[p.detach() for p in one.parameters()] for one in (self.average, self.network)]
        take = partial(self.graph_step, self.step) if self.graph_step else self.step
        self.total_loss.zero_()
        self.network.train()
        for done, step in enumerate(track(steps), (number - 1) * len(steps)):
            self._set_rate((done + 0.5) / (self.schedule.epochs * len(steps)))
            take(*step)
            if averaging:
                # Early on the average follows closely, to forget the random start.
                share = max(1 / (1 + averaging * len(steps)), 4 / (done + 4))
                torch._foreach_lerp_(pairs[0], pairs[1], share)
        for ours, theirs in zip(self.average.buffers(), self.network.buffers(), strict=True):
            ours.copy_(theirs)
        return self.total_loss.item() / count

    def _set_rate(self, progress: float) -> None:
        if (warmup := self.schedule.warmup) is not None:
            share = progress / warmup if progress < warmup else (1 - progress) / (1 - warmup)
            for group in self.optimizer.param_groups:
                group["lr"] = share * self.schedule.learning_rate

    def step(self, rows: Tensor, sizes: Sizes) -> None:
        self.optimizer.zero_grad()
        with torch.autocast("cuda", self.half) if self.half else nullcontext():
            loss, objective = self._losses(self.batches.take(rows, sizes), rows)
        self.scaler.scale(objective).backward()
        if self.schedule.max_gradient:
            self.scaler.unscale_(self.optimizer)
            nn.utils.clip_grad_norm_(self.network.parameters(), self.schedule.max_gradient)
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.total_loss.add_(loss.detach(), alpha=len(rows))

    def _losses(self, batch: tuple[Tensor, ...], rows: Tensor) -> tuple[Tensor, Tensor]:
        """That of the label, and all that is minimised."""
        network, labels, weights = self.network, self.labels[rows], self.weights[rows]
        if not isinstance(network, MultiTaskNetwork):
            loss = weighted_loss(network(*batch), labels, weights)
            return loss, loss
        heads, further = network.heads(*batch)
        losses = torch.stack([weighted_loss(logits, labels, weights) for logits in heads])
        objective = losses.sum() + network.penalty() / len(self.batches)
        if self.auxiliary is not None:
            further = auxiliary_loss(further, self.auxiliary[rows], weights)
            objective = objective + self.schedule.auxiliary * further
        return losses.mean(), objective


def _start_and_emphasis(
    labels: np.ndarray, weights: np.ndarray, classes: int, power: float
) -> tuple[np.ndarray, np.ndarray]:
    """The logits of the classes' frequencies, and each example's weight by its class."""
    if has_several(labels):
        counts = weights @ indicators(labels, classes) + 1
        odds = counts / (weights.sum() + 2 - counts)
        return np.log(odds), emphasis_of(labels, counts**-power)
    known = labels >= 0
    shares = (np.bincount(labels[known], weights[known], classes) + 1) / weights[known].sum()
    emphasis = shares**-power
    return np.log(shares * emphasis), np.where(known, emphasis[labels], 1)


def _half_precision() -> torch.dtype:
    """Older GPUs, such as the T4, have only float16, whose small gradients need scaling."""
    return torch.bfloat16 if torch.cuda.is_bf16_supported(False) else torch.float16


def weighted_loss(logits: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
    """A label of -1 is none, and has no loss. Of several labels, each is a yes or no."""
    if labels.ndim == 1:
        losses = nn.functional.cross_entropy(logits, labels, ignore_index=-1, reduction="none")
    else:
        own = logits.gather(1, labels.clamp_min(0)) * (labels >= 0)
        losses = nn.functional.softplus(logits).sum(dim=1) - own.sum(dim=1)
    return (losses * weights).sum() / weights.sum()


def new_optimizer(network: nn.Module, schedule: Schedule) -> torch.optim.Optimizer:
    # Biases are not decayed: the output's bias holds the prevalence.
    matrices = [p for p in network.parameters() if p.ndim > 1]
    groups = [
        {"params": matrices, "weight_decay": schedule.weight_decay},
        {"params": [p for p in network.parameters() if p.ndim <= 1], "weight_decay": 0.0},
    ]
    rate, on_gpu = schedule.learning_rate, next(network.parameters()).is_cuda
    if schedule.optimizer == "adamax":
        return torch.optim.Adamax(groups, rate, foreach=True, capturable=on_gpu)
    return torch.optim.AdamW(groups, rate, fused=True, capturable=on_gpu)
