"""What every model offers, whichever library fits it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Generic

import numpy as np
import safetensors.numpy

from pipeline_lib.training.examples import Examples, InputsT_contra
from pipeline_lib.training.monitor import Monitor

NEVER = -10.0  # the logit of a class that this fold has no example of


class Learner(ABC, Generic[InputsT_contra]):
    """One model, fitted on one fold. It is saved as one file, and never as a pickle."""

    SUFFIX = ".safetensors"

    @property
    def device(self) -> str:
        return "cpu"

    @contextmanager
    def fold_map(self, folds: int) -> Iterator[Callable]:
        """Yields the `map` to fit folds with. A library that uses every core takes them in turn."""
        yield map

    @abstractmethod
    def fit(
        self,
        train: Examples[InputsT_contra],
        held_out: Examples[InputsT_contra],
        seed: int,
        monitor: Monitor,
    ) -> None: ...

    @abstractmethod
    def logits(self, inputs: InputsT_contra) -> np.ndarray:
        """Uncalibrated scores, with a column for each class."""

    @abstractmethod
    def to_bytes(self) -> bytes: ...

    @abstractmethod
    def load(self, content: bytes) -> None: ...


class ArrayLearner(Learner[InputsT_contra]):
    """A model that is a few named arrays."""

    weights: dict[str, np.ndarray]

    def to_bytes(self) -> bytes:
        return safetensors.numpy.save(self.weights)

    def load(self, content: bytes) -> None:
        self.weights = safetensors.numpy.load(content)


def two_columns(log_odds: np.ndarray) -> np.ndarray:
    return np.column_stack([np.zeros_like(log_odds), log_odds])


def mean_of_one(weights: np.ndarray) -> np.ndarray:
    """A patient who stands for two is still one patient's evidence against a penalty."""
    return weights / weights.mean()
