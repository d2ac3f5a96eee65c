"""The networks beside their plain forms. This needs only torch and numpy, as a bare GPU host has.

The inputs are random, with Zipf's law for codes and words, and log-normal lengths.
"""

import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader

from benchmarks.bench import SEED, Bench
from benchmarks.measure import Comparison, Cost, in_turns, require_agreement, timed
from pipeline_lib.notes.models.batches import Layout, Texts
from pipeline_lib.notes.models.cnn import TextCnn
from pipeline_lib.onset.models.savehr import Savehr
from pipeline_lib.training import loop
from pipeline_lib.training.bags import Bags
from pipeline_lib.training.batches import Batches
from pipeline_lib.training.trainer import LabelledBatches, Schedule, Trainer, new_optimizer
from tests import plain_networks

STEPS = 100
CODES, SLICES = 2_000, 4
WORDS, LENGTH = 10_000, 120


@dataclass(frozen=True)
class Case:
    name: str
    network: nn.Module
    batches: Batches
    labels: np.ndarray
    schedule: Schedule
    plain: Callable[..., Tensor]
    examples: list[tuple[Tensor, ...]]  # as a plain Dataset holds them, the label last

    def loader(self, size: int, **options: bool) -> DataLoader:
        return DataLoader(self.examples, size, collate_fn=_padded, **options)

    def plain_epoch(self) -> Callable[..., None]:
        """It has our fused optimiser too."""
        network, device = copy.deepcopy(self.network).train(), self.network.output.bias.device
        optimizer = new_optimizer(network.to(device), self.schedule)

        def epoch(batches: Iterator[list[Tensor]]) -> None:
            for batch in batches:
                *inputs, labels = (part.to(device, non_blocking=True) for part in batch)
                optimizer.zero_grad()
                loss = nn.functional.cross_entropy(self.plain(network, *inputs), labels)
                loss.backward()
                optimizer.step()
            loss.item()

        return epoch

    @torch.no_grad()
    def plain_logits(self, batches: list[list[Tensor]]) -> np.ndarray:
        device, network = self.network.output.bias.device, self.network.eval()
        logits = [self.plain(network, *(part.to(device) for part in b[:-1])) for b in batches]
        return torch.cat(logits).cpu().numpy()

    def require_same_logits(self) -> None:
        # A GPU's convolutions and GRUs round to fewer digits by default.
        tolerance = 1e-2 if self.network.output.bias.is_cuda else 1e-5
        ours, plain = loop.predict(self.network, self.batches), self.plain_logits(self.loader(512))
        require_agreement(np.allclose(ours, plain, 1e-5, tolerance), f"{self.name}'s outputs")


def _padded(examples: list[tuple[Tensor, ...]]) -> list[Tensor]:
    """To the longest bag of the batch, and no further."""
    *inputs, labels = zip(*examples, strict=True)
    padded = [pad_sequence(list(part), batch_first=True) for part in inputs]
    return [*(part.movedim(1, -1).contiguous() for part in padded), torch.stack(labels)]


def _zipf(rng: np.random.Generator, kinds: int, count: int) -> np.ndarray:
    shares = 1 / np.arange(1, kinds + 1)
    return rng.choice(kinds, count, p=shares / shares.sum()).astype(np.int32)


def savehr(steps: int, median: int, device: torch.device) -> Case:
    """The default settings. A slice holds sex, race, age and about `median` codes."""
    rng, patients = np.random.default_rng(SEED), 512 * steps
    sizes = 3 + rng.lognormal(np.log(median), 0.7, patients * SLICES).astype(int)
    features, counts = _zipf(rng, CODES, sizes.sum()), rng.geometric(0.7, sizes.sum())
    bags = Bags(np.append(0, sizes.cumsum()), features, counts, SLICES, device)
    labels = rng.integers(2, size=patients)
    columns = [
        [pad_sequence(list(each[at : at + SLICES])) for at in range(0, len(each), SLICES)]
        for values in (torch.tensor(features).long(), torch.tensor(counts).float())
        for each in [values.split(sizes.tolist())]
    ]
    return Case(
        f"SAVEHR, {sizes.mean():.0f} features a slice",
        Savehr(CODES, 32, 16, 2, 32, dropout=0.1).to(device),
        bags,
        labels,
        Schedule(1, 1, 512, "adamw", 0.006, weight_decay=0.3),
        plain_networks.savehr,
        list(zip(*columns, torch.tensor(labels), strict=True)),
    )


def cnn(steps: int, device: torch.device) -> Case:
    """The paper's shape: 120 words of 50 dimensions, and 100 maps of 7 words."""
    rng, notes = np.random.default_rng(SEED), 64 * steps
    sizes = rng.lognormal(np.log(80), 0.4, notes).astype(int)
    reading = np.append(0, sizes.cumsum()), 1 + _zipf(rng, WORDS - 1, sizes.sum())
    layout, labels = Layout(LENGTH, True, False, 7), rng.integers(7, size=notes)
    [matrix] = Texts([reading], layout, torch.device("cpu")).take(torch.arange(notes), (LENGTH,))
    vectors = np.pad(rng.normal(0, 0.2, (WORDS - 1, 50)), [(1, 0), (0, 0)]).astype(np.float32)
    return Case(
        "CNN, the paper's shape",
        TextCnn([vectors], 7, [7], 100, dropout=0.5).to(device),
        Texts([reading], layout, device),
        labels,
        Schedule(1, 1, 64, "adamax", 0.002),
        plain_networks.cnn,
        list(zip(matrix, torch.tensor(labels), strict=True)),
    )


def _epochs(case: Case, batches: Iterator, rounds: int, steps: int = 1) -> list[Cost]:
    trainer = Trainer(case.network, LabelledBatches(case.batches, case.labels), case.schedule)
    epochs = [partial(trainer.epoch, 1), partial(case.plain_epoch(), batches)]
    for epoch in epochs * 2:
        epoch()
    costs = in_turns(*(partial(timed, epoch) for epoch in epochs), rounds=rounds)
    case.require_same_logits()
    return [Cost(cost.seconds / steps) for cost in costs]


def steps(bench: Bench) -> Iterator[Comparison]:
    """Our time includes making each batch. The plain form's batches are padded beforehand."""
    cpu, count = torch.device("cpu"), max(bench.sized(STEPS), 16)
    for case, target in [
        (savehr(count, 4, cpu), 6),
        (savehr(count, 16, cpu), 6),
        (cnn(count, cpu), 3),
    ]:
        batches = list(case.loader(case.schedule.batch_size))
        ours, plain = _epochs(case, batches, bench.rounds, count)
        yield Comparison(f"Training step: {case.name}", ours, "Plain PyTorch", plain, target)

    case = cnn(4 * count, cpu)
    case.require_same_logits()
    plains = [partial(case.plain_logits, list(case.loader(size))) for size in (64, 512)]
    contenders = [partial(loop.predict, case.network, case.batches), *plains]
    ours, *costs = in_turns(*(partial(timed, each) for each in contenders), rounds=bench.rounds)
    best = min(costs, key=lambda cost: cost.seconds)
    yield Comparison(
        f"Inference on {len(case.labels):,} notes: CNN", ours, "Plain PyTorch", best, 8
    )


def gpu(bench: Bench) -> Iterator[Comparison]:
    if not torch.cuda.is_available():
        print("\nThere is no CUDA device, so the GPU epochs are not timed.")
        return
    device, count = torch.device("cuda"), max(bench.sized(4 * STEPS), 16)
    for case in (savehr(count, 16, device), cnn(count, device)):
        loader = case.loader(case.schedule.batch_size, shuffle=True, pin_memory=True)
        ours, plain = _epochs(case, loader, bench.rounds)
        work = f"Epoch on {torch.cuda.get_device_name()}: {case.name}"
        yield Comparison(work, ours, "Eager PyTorch with a DataLoader", plain, 4)
