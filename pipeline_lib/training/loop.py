"""The one training loop. It needs only torch and numpy; the caller passes in the monitor."""

import copy
import io
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Protocol, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

T = TypeVar("T")
PREDICTION_BATCH = 512
# In an epoch. With fewer, a small data set would run out of epochs or patience before it learns.
FEWEST_STEPS = 16


class Monitor(Protocol):
    def track(self, steps: Sequence[T], label: str) -> Iterable[T]:
        """Yields the steps, showing progress."""

    def record(self, step: int, **metrics: float) -> None:
        """Notes a point of the training curves."""

    def keep(self, checkpoint: Callable[[], bytes]) -> None:
        """Is offered the state after each epoch."""

    def kept(self) -> bytes | None:
        """The state to resume from."""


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
    weight_decay: float = 0
    averaging: float = 0
    class_weights: float = 0
    max_gradient: float | None = None
    stop_on: str = "loss"


@dataclass
class _Progress:
    curves: list[dict[str, float]] = field(default_factory=list)
    best_weights: dict[str, Tensor] | None = None

    def best_epoch(self, criterion: str) -> int:
        ranks = [
            (-point["held_out_f1"] if criterion == "macro_f1" else 0, point["held_out_loss"], epoch)
            for epoch, point in enumerate(self.curves, 1)
            if math.isfinite(point["held_out_loss"])
        ]
        return min(ranks)[-1] if ranks else 0

    def is_over(self, schedule: Schedule) -> bool:
        # F1 can stand still for a while as the loss falls, so either counts as progress.
        last_gain = max(self.best_epoch("loss"), self.best_epoch(schedule.stop_on))
        return len(self.curves) >= min(schedule.epochs, last_gain + schedule.patience)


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
    """Leaves the network with the weights of its best epoch on the held-out examples.

    The network's last layer is called `output`.
    """
    bias = network.get_parameter("output.bias")
    batches, labels = training[0], torch.tensor(training[1], device=bias.device)
    shares = (labels.bincount(minlength=len(bias)) + 1) / len(labels)
    weights = shares**-schedule.class_weights
    # Starting at the classes' frequencies saves the first epoch from learning only those.
    bias.data.copy_((shares * weights).log())
    batch_size = min(schedule.batch_size, max(len(batches) // FEWEST_STEPS, 8))
    optimizer = _optimizer(network, schedule)
    average = copy.deepcopy(network).to(bias.device) if schedule.averaging else network
    stateful = {"network": network, "average": average, "optimizer": optimizer}
    progress = _resume(stateful, monitor)

    while not progress.is_over(schedule):
        epoch = len(progress.curves) + 1
        torch.manual_seed(seed * 10_000 + epoch)  # by epoch, so that a resumed run is the same run
        steps = torch.randperm(len(batches)).to(bias.device).split(batch_size)
        total = torch.zeros((), device=bias.device)
        network.train()
        for step, rows in enumerate(
            monitor.track(steps, f"epoch {epoch}"), (epoch - 1) * len(steps)
        ):
            loss = nn.functional.cross_entropy(network(*batches[rows]), labels[rows], weights)
            optimizer.zero_grad()
            loss.backward()
            if schedule.max_gradient:
                nn.utils.clip_grad_norm_(network.parameters(), schedule.max_gradient)
            optimizer.step()
            total += loss.detach() * len(rows)
            if schedule.averaging:
                # Early on the average follows closely, to forget the random start.
                _move(
                    average, network, max(1 / (1 + schedule.averaging * len(steps)), 4 / (step + 4))
                )

        point = {"train_loss": total.item() / len(batches)} | _judge(average, *held_out, schedule)
        progress.curves.append(point)
        if progress.best_epoch(schedule.stop_on) == epoch:
            progress.best_weights = copy.deepcopy(average.state_dict())
        monitor.keep(lambda: _checkpoint(stateful, progress))
        monitor.record(epoch, **point)

    if progress.best_weights is None:
        raise FloatingPointError("the loss was never finite; lower the model's learning_rate")
    network.load_state_dict(progress.best_weights)


@torch.no_grad()
def predict(network: nn.Module, batches: Batches) -> np.ndarray:
    network.eval()
    rows = torch.arange(len(batches), device=next(network.parameters()).device)
    logits = [network(*batches[some]) for some in rows.split(PREDICTION_BATCH)]
    return torch.cat(logits).cpu().numpy()


def _judge(
    network: nn.Module, batches: Batches, labels: np.ndarray, schedule: Schedule
) -> dict[str, float]:
    logits = predict(network, batches)
    loss = nn.functional.cross_entropy(torch.from_numpy(logits), torch.tensor(labels)).item()
    if schedule.stop_on == "loss":
        return {"held_out_loss": loss}
    guesses = logits.argmax(axis=1)
    hits, guessed, actual = (
        np.bincount(some, minlength=logits.shape[1])
        for some in (labels[guesses == labels], guesses, labels)
    )
    f1 = 2 * hits[actual > 0] / (guessed + actual)[actual > 0]
    return {"held_out_loss": loss, "held_out_f1": float(f1.mean())}


@torch.no_grad()
def _move(average: nn.Module, towards: nn.Module, share: float) -> None:
    torch._foreach_lerp_(list(average.parameters()), list(towards.parameters()), share)


def _optimizer(network: nn.Module, schedule: Schedule) -> torch.optim.Optimizer:
    # Biases are not decayed: the output's bias holds the prevalence.
    groups = [
        {
            "params": [p for p in network.parameters() if p.ndim > 1],
            "weight_decay": schedule.weight_decay,
        },
        {"params": [p for p in network.parameters() if p.ndim == 1], "weight_decay": 0.0},
    ]
    if schedule.optimizer == "adamax":
        return torch.optim.Adamax(groups, schedule.learning_rate, foreach=True)
    return torch.optim.AdamW(groups, schedule.learning_rate, fused=True)


def _checkpoint(stateful: dict, progress: _Progress) -> bytes:
    states, buffer = {name: part.state_dict() for name, part in stateful.items()}, io.BytesIO()
    torch.save(states | {"progress": vars(progress)}, buffer)
    return buffer.getvalue()


def _resume(stateful: dict, monitor: Monitor) -> _Progress:
    if (checkpoint := monitor.kept()) is None:
        return _Progress()
    saved = torch.load(io.BytesIO(checkpoint), map_location="cpu", weights_only=True)
    for name, part in stateful.items():
        part.load_state_dict(saved[name])
    progress = _Progress(**saved["progress"])
    for epoch, point in enumerate(progress.curves, 1):
        monitor.record(epoch, **point)
    return progress
