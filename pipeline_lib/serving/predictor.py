"""A trained model with all that it needs: study, vocabulary, weights and calibration.

On disk it is a folder: `model.json`, `encoder/`, and a file for each fold in `members/<model>/`.
"""

import copy
from abc import ABC, abstractmethod
from dataclasses import asdict
from typing import Any, Generic, Self

import numpy as np

from pipeline_lib import __version__
from pipeline_lib.errors import InputError
from pipeline_lib.evaluation.drift import Profile, shares
from pipeline_lib.evaluation.metrics import Scores
from pipeline_lib.interfaces.encoder import Encoder
from pipeline_lib.runtime.storage import AnyPath, read_json
from pipeline_lib.study.base import BaseStudy
from pipeline_lib.study.models import ModelSettings
from pipeline_lib.training.calibration import Calibration
from pipeline_lib.training.examples import Examples, InputsT
from pipeline_lib.training.learner import Learner

FORMAT_VERSION = 2


def describe_model(
    study: BaseStudy,
    name: str,
    members: list[str],
    folds: int,
    calibration: Calibration,
    profile: Profile,
    held_out: Scores,
) -> dict[str, Any]:
    """The contents of `model.json`."""
    return {
        "format_version": FORMAT_VERSION,
        "written_by": __version__,
        "name": name,
        "members": members,
        "folds": folds,
        "calibration": asdict(calibration),
        "profile": shares(profile),
        **held_out.thresholds(),
        "study": study.without_sources(),
    }


def weights_file(folder: AnyPath, member: str, fold: int, suffix: str) -> AnyPath:
    return folder / "members" / member / f"{fold}{suffix}"


def read_description(file: AnyPath) -> dict[str, Any]:
    model = read_json(file)
    if model["format_version"] > FORMAT_VERSION:
        raise InputError(f"This model needs Cohortline {model['written_by']} or later.")
    return model


class Predictor(ABC, Generic[InputsT]):
    """Each kind's subclass loads the encoder first."""

    study: BaseStudy
    encoder: Encoder[InputsT]

    def __init__(self, folder: AnyPath, model: dict[str, Any]) -> None:
        self.folder = folder
        self.format_version: int = model["format_version"]
        self.name: str = model["name"]
        self.members: list[str] = model["members"]
        self.profile: dict[str, list[float]] = model["profile"]
        self.calibration = Calibration(**model["calibration"])
        self.learners = [
            [self._load(member, fold) for member in self.members] for fold in range(model["folds"])
        ]

    @abstractmethod
    def _new_learner(self, settings: ModelSettings) -> Learner[InputsT]: ...

    def _load(self, member: str, fold: int) -> Learner[InputsT]:
        learner = self._new_learner(self.study.models[member])
        learner.load(weights_file(self.folder, member, fold, learner.SUFFIX).read_bytes())
        return learner

    def on_populations_of(self, study: BaseStudy) -> Self:
        """The same model, for the populations that a study of its kind names."""
        applied = copy.copy(self)
        applied.study = self.study.on_populations_of(study)
        return applied

    def probabilities(self, inputs: InputsT) -> np.ndarray:
        """The mean over folds of the calibrated probabilities, a column for each class."""
        if not len(inputs):
            return np.zeros((0, len(self.encoder.classes)))
        by_fold = [
            self.calibration.probabilities([learner.logits(inputs) for learner in fold])
            for fold in self.learners
        ]
        return np.mean(by_fold, axis=0)

    def scores(self, examples: Examples[InputsT]) -> Scores:
        return self.encoder.scores(
            examples.labels, self.probabilities(examples.inputs), examples.weights
        )
