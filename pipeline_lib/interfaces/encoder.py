"""The vocabulary, and whatever else is fitted on `train` before any model is."""

from abc import ABC, abstractmethod
from typing import ClassVar, Generic

import numpy as np

from pipeline_lib.evaluation.drift import Profile
from pipeline_lib.evaluation.metrics import Scores
from pipeline_lib.runtime.storage import AnyPath
from pipeline_lib.training.examples import InputsT


class Encoder(ABC, Generic[InputsT]):
    SCORES: ClassVar[type[Scores]]  # how probabilities of its classes are measured
    classes: list[str]

    @abstractmethod
    def save(self, folder: AnyPath) -> None: ...

    @abstractmethod
    def profile(self, inputs: InputsT, probabilities: np.ndarray) -> Profile:
        """What drift is measured on."""

    @abstractmethod
    def unknown_share(self, profile: Profile) -> float:
        """Of the codes or words in a profile."""
