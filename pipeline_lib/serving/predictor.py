"""A trained model with all that it needs: study, vocabulary, weights and calibration.

On disk it is a folder: `model.json`, `encoder/`, and a file for each fold in `members/<model>/`.
"""

import copy
from abc import ABC, abstractmethod
from collections.abc import Mapping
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
    folds: Mapping[str, int],
    calibration: Calibration,
    profile: Profile,
    held_out: Scores,
) -> dict[str, Any]:
    """The contents of `model.json`. `folds` is by member."""
    return {
        "format_version": FORMAT_VERSION,
        "written_by": __version__,
        "name": name,
        "members": list(folds),
        "folds": max(folds.values()),
        "fitted_once": [member for member, own in folds.items() if own < max(folds.values())],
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
        self.fitted_once: list[str] = model.get("fitted_once", [])  # and used in every fold
        once = {member: self._load(member, 0) for member in self.fitted_once}
        self.learners = [
            [once.get(member) or self._load(member, fold) for member in self.members]
            for fold in range(model["folds"])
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
        return probabilities_of({self.name: self}, inputs)[self.name]

    def scores(self, examples: Examples[InputsT]) -> Scores:
        return self.encoder.scores(
            examples.labels, self.probabilities(examples.inputs), examples.weights
        )


def probabilities_of(
    predictors: Mapping[str, Predictor[InputsT]], inputs: InputsT
) -> dict[str, np.ndarray]:
    """Of models that were fitted together. A member that several have predicts once."""
    if not len(inputs):
        return {name: np.zeros((0, len(one.encoder.classes))) for name, one in predictors.items()}
    totals: dict[str, Any] = dict.fromkeys(predictors, 0)
    logits: dict[str, np.ndarray] = {}
    for fold in range(max(len(one.learners) for one in predictors.values())):
        having = {name: one for name, one in predictors.items() if fold < len(one.learners)}
        learners = {
            member: learner
            for one in having.values()
            for member, learner in zip(one.members, one.learners[fold], strict=True)
            if fold == 0 or member not in one.fitted_once
        }
        logits |= {member: learner.logits(inputs) for member, learner in learners.items()}
        for name, one in having.items():
            totals[name] += one.calibration.probabilities([logits[m] for m in one.members])
    return {name: totals[name] / len(one.learners) for name, one in predictors.items()}
