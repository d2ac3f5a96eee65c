"""Labelled examples, and how they are divided for fitting and calibration."""

from dataclasses import dataclass, replace
from typing import Generic, Protocol, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from typing_extensions import TypeVar

from pipeline_lib.training.label_sets import NO_LABEL, has_several

FOLDS = 5


class Inputs(Protocol):
    """What an encoder makes of some patients or records."""

    def __len__(self) -> int: ...

    def take(self, rows: np.ndarray) -> Self: ...


InputsT = TypeVar("InputsT", bound=Inputs, default=Inputs)
InputsT_co = TypeVar("InputsT_co", bound=Inputs, default=Inputs, covariant=True)
InputsT_contra = TypeVar("InputsT_contra", bound=Inputs, default=Inputs, contravariant=True)


@dataclass(frozen=True)
class Examples(Generic[InputsT_co]):
    inputs: InputsT_co
    # Class numbers, or a row of them for each. A label that training never saw is numbered last.
    labels: np.ndarray
    groups: pa.Array  # examples of one group, such as a patient, stay together
    splits: pa.Array
    weights: np.ndarray  # for how many each stands: 0 if lost to follow-up, and more for others
    auxiliary: np.ndarray | None = None  # a column for each further task: 0, 1 or NO_LABEL
    # Where cases are oversampled: the examples that are a simple random sample.
    typical: np.ndarray | None = None
    drawn_share: float = 1  # if these were `drawn`: of all that might have been

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, rows: np.ndarray) -> "Examples[InputsT_co]":
        return Examples(
            self.inputs.take(rows),
            self.labels[rows],
            self.groups.take(rows),
            self.splits.take(rows),
            self.weights[rows],
            None if self.auxiliary is None else self.auxiliary[rows],
            None if self.typical is None else self.typical[rows],
        )

    def where(self, mask: np.ndarray) -> "Examples[InputsT_co]":
        return self if mask.all() else self.take(np.flatnonzero(mask))

    def drawn(self, chances: np.ndarray, rng: np.random.Generator) -> "Examples[InputsT_co]":
        """A sample, whose weights stand for those that might have been in it."""
        rows = np.flatnonzero(rng.random(len(self)) < chances)
        weights, share = self.weights[rows] / chances[rows], len(rows) / np.count_nonzero(chances)
        return replace(self.take(rows), weights=weights, drawn_share=share)

    @property
    def is_labelled(self) -> np.ndarray:
        """The others have NO_LABEL, and are there for the auxiliary tasks alone."""
        return self.strata != NO_LABEL

    @property
    def strata(self) -> np.ndarray:
        """One number for each example, by which to spread them over folds."""
        return self.labels.max(axis=1) + 1 if has_several(self.labels) else self.labels

    @property
    def is_typical(self) -> np.ndarray:
        return np.ones(len(self), bool) if self.typical is None else self.typical

    def in_split(self, *splits: str) -> np.ndarray:
        return pc.is_in(self.splits, pa.array(splits)).to_numpy(zero_copy_only=False)


@dataclass(frozen=True)
class Folds(Generic[InputsT]):
    """Each example's fold. A model is trained for each fold on all the rest; -1 is never held out.

    `calibrating` differs from `fitting` for a case-control study, or one with further rows.
    """

    count: int
    fitting: Examples[InputsT]
    fitting_folds: np.ndarray
    calibrating: Examples[InputsT]
    calibrating_folds: np.ndarray
    # Costly models are then fitted on the first fold alone, and so all are calibrated on that.
    is_sparing: bool = False
    chances: np.ndarray | None = None  # of each of `fitting` to be trained on, if not all are
    seed: int = 0

    @property
    def shared(self) -> int:
        """How many of the folds, from the first, every model is fitted on."""
        return 1 if self.is_sparing else self.count

    def train(
        self, fold: int, with_unlabelled: bool = False, sampled: bool = True
    ) -> Examples[InputsT]:
        wanted = (self.fitting.is_labelled | with_unlabelled) & (self.fitting_folds != fold)
        if self.chances is None or not sampled:
            return self.fitting.where(wanted)
        # Each fold draws its own, so that together they see most of them.
        return self.fitting.drawn(self.chances * wanted, np.random.default_rng([self.seed, fold]))

    def held_out(self, fold: int) -> Examples[InputsT]:
        return self.fitting.where(self.fitting.is_labelled & (self.fitting_folds == fold))

    def to_calibrate(self, fold: int) -> Examples[InputsT]:
        return self.calibrating.where(self.calibrating_folds == fold)

    @property
    def calibration_rows(self) -> np.ndarray:
        """Of `calibrating`, fold after fold."""
        folds = self.calibrating_folds
        return np.concatenate([np.flatnonzero(folds == fold) for fold in range(self.shared)])

    @property
    def trainable(self) -> bool:
        labelled = self.fitting.is_labelled
        labels, folds = self.fitting.labels[labelled], self.fitting_folds[labelled]
        return _vary(self.calibrating.labels[self.calibration_rows]) and all(
            _vary(labels[folds != fold]) and fold in folds and fold in self.calibrating_folds
            for fold in range(self.count)
        )


def _vary(labels: np.ndarray) -> bool:
    return bool((labels != labels[:1]).any())


def assign_folds(
    groups: list[pa.Array], labels: list[np.ndarray], parts: int, seed: int
) -> list[np.ndarray]:
    """Each row's part, for tables that share groups. Groups stay whole and labels spread evenly."""
    distinct = pc.unique(pa.concat_arrays(groups)).sort()
    numbers = [pc.index_in(each, distinct).to_numpy() for each in groups]
    strata = np.zeros((len(groups), len(distinct)), np.int64)
    for row, number, label in zip(strata, numbers, labels, strict=True):
        np.maximum.at(row, number, label)
    order = np.lexsort([np.random.default_rng(seed).random(len(distinct)), *strata])
    part_of_group = np.argsort(order) % parts
    return [part_of_group[number] for number in numbers]


def make_folds(
    fitting: Examples[InputsT], calibrating: Examples[InputsT], count: int, seed: int
) -> Folds[InputsT]:
    """One fold is the validation split. More are drawn from train and validation together.

    `test` takes no part either way, and nor do the lost.
    """
    both = [
        each.where(each.in_split("train", "validation") & (each.weights > 0))
        for each in (fitting, calibrating)
    ]
    if count == 1:
        folds = [np.where(each.in_split("validation"), 0, -1) for each in both]
    else:
        folds = assign_folds(
            [each.groups for each in both], [each.strata for each in both], count, seed
        )
    return Folds(count, both[0], folds[0], both[1], folds[1], seed=seed)
