"""The one training loop. It needs only torch and numpy; the caller passes in the monitor."""

import copy
import io
import math
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from pipeline_lib.training.batches import Batches, in_batches
from pipeline_lib.training.label_sets import given, has_several, indicators
from pipeline_lib.training.monitor import Monitor
from pipeline_lib.training.randomness import reseed
from pipeline_lib.training.trainer import LabelledBatches, Schedule, Trainer, weighted_loss

PREDICTION_BATCH = 512


@dataclass
class _Progress:
    first: int  # the first epoch that may be kept
    curves: list[dict[str, float]] = field(default_factory=list)
    best_weights: dict[str, Tensor] | None = None

    def best_epoch(self, criterion: str) -> int:
        ranks = [
            (-point["held_out_f1"] if criterion == "macro_f1" else 0, point["held_out_loss"], epoch)
            for epoch, point in enumerate(self.curves, 1)
            if epoch >= self.first and math.isfinite(point["held_out_loss"])
        ]
        return min(ranks)[-1] if ranks else 0

    def is_over(self, schedule: Schedule) -> bool:
        # F1 can stand still for a while as the loss falls, so either counts as progress.
        last_gain = max(self.best_epoch("loss"), self.best_epoch(schedule.stop_on), self.first - 1)
        return len(self.curves) >= min(schedule.epochs, last_gain + schedule.patience)


def train(
    network: nn.Module,
    training: LabelledBatches,
    held_out: LabelledBatches,
    schedule: Schedule,
    seed: int,
    monitor: Monitor,
) -> None:
    """Leaves the network with the weights of its best epoch on the held-out examples.

    The network's last layer is called `output`.
    """
    trainer = Trainer(network, training, schedule)
    average, stateful = trainer.average, trainer.stateful
    progress = _resume(stateful, monitor) or _Progress(min(schedule.min_epochs, schedule.epochs))

    while not progress.is_over(schedule):
        epoch = len(progress.curves) + 1
        reseed(seed * 10_000 + epoch)  # by epoch, so that a resumed run is the same run
        loss = trainer.epoch(epoch, partial(monitor.track, label=f"epoch {epoch}"))
        point = {"train_loss": loss} | _held_out_metrics(average, held_out, schedule)
        progress.curves.append(point)
        if progress.best_epoch(schedule.stop_on) == epoch:
            progress.best_weights = copy.deepcopy(average.state_dict())
        monitor.save_checkpoint(lambda: _checkpoint(stateful, progress))
        monitor.record(epoch, **point)

    if progress.best_weights is None:
        raise FloatingPointError("the loss was never finite; lower the model's learning_rate")
    network.load_state_dict(progress.best_weights)


@torch.no_grad()
def predict(network: nn.Module, batches: Batches) -> np.ndarray:
    network.eval()
    order, device = np.arange(len(batches)), next(network.parameters()).device
    steps = in_batches(batches, order, PREDICTION_BATCH, device)
    logits = torch.cat([network(*batches.take(*step)) for step in steps])
    network.eval()  # also drops what a network has kept from batch to batch
    return logits.cpu().numpy()


def _held_out_metrics(
    network: nn.Module, examples: LabelledBatches, schedule: Schedule
) -> dict[str, float]:
    logits, labels = predict(network, examples.batches), examples.labels
    weights = np.ones(len(labels)) if examples.weights is None else examples.weights
    loss = weighted_loss(*map(torch.tensor, (logits, labels, weights))).item()
    if schedule.stop_on == "loss":
        return {"held_out_loss": loss}
    classes = np.arange(logits.shape[1])
    if has_several(labels):
        truth = indicators(labels, len(classes)).toarray() > 0
        guesses = given(torch.tensor(logits).sigmoid().numpy())
    else:
        truth, guesses = labels[:, None] == classes, logits.argmax(axis=1)[:, None] == classes
    hits, guessed, actual = (one.sum(axis=0) for one in (truth & guesses, guesses, truth))
    f1 = 2 * hits[actual > 0] / (guessed + actual)[actual > 0]
    return {"held_out_loss": loss, "held_out_f1": float(f1.mean())}


def _checkpoint(stateful: dict, progress: _Progress) -> bytes:
    states, buffer = {name: part.state_dict() for name, part in stateful.items()}, io.BytesIO()
    torch.save(states | {"progress": vars(progress)}, buffer)
    return buffer.getvalue()


def _resume(stateful: dict, monitor: Monitor) -> _Progress | None:
    if (checkpoint := monitor.load_checkpoint()) is None:
        return None
    saved = torch.load(io.BytesIO(checkpoint), map_location="cpu", weights_only=True)
    # The device that resumes may be another, for which the optimiser is set up otherwise.
    saved["optimizer"]["param_groups"] = stateful["optimizer"].state_dict()["param_groups"]
    for name, part in stateful.items():
        part.load_state_dict(saved[name])
    progress = _Progress(**saved["progress"])
    for epoch, point in enumerate(progress.curves, 1):
        monitor.record(epoch, **point)
    return progress
