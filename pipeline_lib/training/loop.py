"""The one training loop. It needs only torch and numpy; the caller passes in the monitor."""

import copy
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

T = TypeVar("T")
PREDICTION_BATCH = 512


class Monitor(Protocol):
    def track(self, steps: Sequence[T], label: str) -> Iterable[T]:
        """Yields the steps, showing progress."""

    def record(self, step: int, **metrics: float) -> None:
        """Notes a point of the training curves."""


class Batches(Protocol):
    """A whole set of inputs on the device. Indexing gives the network's arguments."""

    def __len__(self) -> int: ...

    def __getitem__(self, rows: Tensor) -> tuple[Tensor, ...]: ...


@dataclass(frozen=True)
class Schedule:
    epochs: int
    patience: int
    batch_size: int
    optimizer: str
    learning_rate: float
    weight_decay: float


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def train(
    network: nn.Module,
    training: tuple[Batches, np.ndarray],
    held_out: tuple[Batches, np.ndarray],
    schedule: Schedule,
    seed: int,
    monitor: Monitor,
) -> None:
    """Leaves the network with the weights of its best epoch on the held-out examples."""
    device = next(network.parameters()).device
    batches, labels = training[0], torch.tensor(training[1], device=device)
    optimizer = _optimizer(network, schedule)
    shuffle = torch.Generator().manual_seed(seed)
    torch.manual_seed(seed)
    best_loss, best_epoch, best_weights = math.inf, 0, None

    for epoch in range(1, schedule.epochs + 1):
        network.train()
        total = torch.zeros((), device=device)
        order = torch.randperm(len(batches), generator=shuffle).to(device)
        for rows in monitor.track(order.split(schedule.batch_size), f"epoch {epoch}"):
            loss = nn.functional.cross_entropy(network(*batches[rows]), labels[rows])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            total += loss.detach() * len(rows)

        logits = torch.from_numpy(predict(network, held_out[0]))
        held_out_loss = nn.functional.cross_entropy(logits, torch.tensor(held_out[1])).item()
        monitor.record(epoch, train_loss=total.item() / len(batches), held_out_loss=held_out_loss)
        if held_out_loss < best_loss:
            best_loss, best_epoch = held_out_loss, epoch
            best_weights = copy.deepcopy(network.state_dict())
        if epoch - best_epoch >= schedule.patience:
            break

    if best_weights is None:
        raise FloatingPointError("the loss was never finite; lower the model's learning_rate")
    network.load_state_dict(best_weights)


@torch.no_grad()
def predict(network: nn.Module, batches: Batches) -> np.ndarray:
    network.eval()
    rows = torch.arange(len(batches), device=next(network.parameters()).device)
    logits = [network(*batches[some]) for some in rows.split(PREDICTION_BATCH)]
    return torch.cat(logits).cpu().numpy()


def _optimizer(network: nn.Module, schedule: Schedule) -> torch.optim.Optimizer:
    # Biases are not decayed: the output's bias holds the prevalence.
    groups = [
        {
            "params": [p for p in network.parameters() if (p.ndim > 1) == decayed],
            "weight_decay": decay,
        }
        for decayed, decay in [(True, schedule.weight_decay), (False, 0.0)]
    ]
    if schedule.optimizer == "adamax":
        return torch.optim.Adamax(groups, schedule.learning_rate, foreach=True)
    return torch.optim.AdamW(groups, schedule.learning_rate, fused=True)
