"""A trained model with all that it needs: study, vocabulary, weights and calibration.

On disk it is a folder: `model.json`, `encoder/`, and a file for each fold in `members/<model>/`.
"""

from dataclasses import asdict
from typing import Any

import numpy as np

from pipeline_lib import __version__
from pipeline_lib.errors import InputError
from pipeline_lib.evaluation.drift import Profile, shares
from pipeline_lib.evaluation.metrics import Scores
from pipeline_lib.kind import kind_of
from pipeline_lib.runtime.storage import AnyPath, read_json
from pipeline_lib.study.load import Study, study_from_dict
from pipeline_lib.training.calibration import Calibration
from pipeline_lib.training.examples import Examples
from pipeline_lib.training.learner import Learner

FORMAT_VERSION = 2


def describe_model(
    study: Study,
    name: str,
    members: list[str],
    folds: int,
    calibration: Calibration,
    profile: Profile,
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
        "study": study.without_sources(),
    }


def weights_file(folder: AnyPath, member: str, fold: int, learner: Learner) -> AnyPath:
    return folder / "members" / member / f"{fold}{learner.SUFFIX}"


class Predictor:
    def __init__(self, folder: AnyPath, description: str = "model.json") -> None:
        model = read_json(folder / description)
        if model["format_version"] > FORMAT_VERSION:
            raise InputError(f"This model needs Cohortline {model['written_by']} or later.")
        self.folder = folder
        self.name: str = model["name"]
        self.members: list[str] = model["members"]
        self.profile: dict[str, list[float]] = model["profile"]
        self.calibration = Calibration(**model["calibration"])
        self.study = kind_of(study_from_dict(model["study"])).pinned_to(folder / "encoder")
        self.kind = kind_of(self.study)
        self.encoder: Any = self.kind.load_encoder(folder / "encoder")
        self.learners: list[list[Any]] = [
            [self._load(member, fold) for member in self.members] for fold in range(model["folds"])
        ]

    def _load(self, member: str, fold: int) -> Learner:
        learner = self.kind.learner(self.study.models[member], self.encoder)
        learner.load(weights_file(self.folder, member, fold, learner).read_bytes())
        return learner

    def probabilities(self, inputs: Any) -> np.ndarray:
        """The mean over folds of the calibrated probabilities, a column for each class."""
        if not len(inputs):
            return np.zeros((0, len(self.encoder.classes)))
        by_fold = [
            self.calibration.probabilities([learner.logits(inputs) for learner in fold])
            for fold in self.learners
        ]
        return np.mean(by_fold, axis=0)

    def scores(self, examples: Examples) -> Scores:
        return self.kind.SCORER(
            examples.labels, self.probabilities(examples.inputs), examples.weights
        )
