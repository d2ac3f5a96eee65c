"""The vocabulary, and whatever else is fitted on `train` before any model is."""

from abc import ABC, abstractmethod
from typing import Generic

import numpy as np
from scipy import sparse

from pipeline_lib.errors import InputError
from pipeline_lib.evaluation.drift import Profile
from pipeline_lib.evaluation.metrics import Scores
from pipeline_lib.runtime.storage import AnyPath
from pipeline_lib.training.examples import InputsT


class Encoder(ABC, Generic[InputsT]):
    classes: list[str]

    @abstractmethod
    def scores(self, labels: np.ndarray, probabilities: np.ndarray, weights: np.ndarray) -> Scores:
        """How probabilities of its classes are measured."""

    @abstractmethod
    def save(self, folder: AnyPath) -> None: ...

    @abstractmethod
    def profile(self, inputs: InputsT, probabilities: np.ndarray) -> Profile:
        """What drift is measured on."""

    @abstractmethod
    def unknown_shares(self, profile: Profile) -> dict[str, float]:
        """What a profile lacks, by the words that follow the share in a sentence."""

    @property
    @abstractmethod
    def feature_names(self) -> list[str]: ...

    @abstractmethod
    def matrix(self, inputs: InputsT) -> sparse.csr_matrix:
        """A row for each patient or record, and a column for each of the `feature_names`."""

    @property
    def slice_shape(self) -> tuple[int, int]:
        """The slices of time that an input has, and the columns of `slice_matrix`."""
        raise InputError("These records have no slices of time, so a network cannot take `slices`.")

    def slice_matrix(self, inputs: InputsT) -> sparse.csr_array:
        """A row for each slice of each patient: log counts, and in the last all other features."""
        raise NotImplementedError
