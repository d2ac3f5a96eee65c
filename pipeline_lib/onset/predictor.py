"""A trained onset model."""

from typing import Any, Self

import numpy as np
from scipy.special import expit

from pipeline_lib.evaluation.metrics import log_odds
from pipeline_lib.onset.features.histories import Histories
from pipeline_lib.onset.features.vocabulary import Vocabulary
from pipeline_lib.onset.models.base import new_learner
from pipeline_lib.onset.models.registry import SLICE_NETWORKS
from pipeline_lib.onset.study import OnsetStudy
from pipeline_lib.runtime.storage import AnyPath
from pipeline_lib.serving.predictor import Predictor
from pipeline_lib.study.base import BaseStudy
from pipeline_lib.study.coded_records import OPTIONAL_PARTS, OnsetPopulation, Recalibration
from pipeline_lib.study.models import ModelSettings
from pipeline_lib.training.learner import Learner


class OnsetPredictor(Predictor[Histories]):
    study: OnsetStudy
    encoder: Vocabulary

    def __init__(self, folder: AnyPath, model: dict[str, Any], study: OnsetStudy) -> None:
        self.encoder = Vocabulary.load(folder / "encoder")
        features = study.features.with_respelt(
            self.encoder.respelt() if model["format_version"] == 1 else {}
        )
        self.study = study.model_copy(update={"features": features})
        super().__init__(folder, model)

    def on_populations_of(self, study: BaseStudy) -> Self:
        if self.format_version == 1 and isinstance(study, OnsetStudy):
            populations = {
                name: _as_format_1_read_it(one) for name, one in study.populations.items()
            }
            study = study.model_copy(update={"populations": populations})
        return super().on_populations_of(study)

    def _new_learner(self, settings: ModelSettings) -> Learner[Histories]:
        return new_learner(settings, self.encoder)


def recalibrated(risks: np.ndarray, line: Recalibration | None) -> np.ndarray:
    return expit(line.intercept + line.slope * log_odds(risks)) if line else risks


def in_todays_keys(study: dict[str, Any]) -> dict[str, Any]:
    """A stored study without `leave_out` saw only the window's codes, with the paper's networks."""
    if "leave_out" in study["features"]:
        return study
    features = study["features"] | {"leave_out": ["settings", "values", "history"]}
    models = {
        name: own | {"preset": "paper"} if own["model"] in ("savehr", *SLICE_NETWORKS) else own
        for name, own in study["models"].items()
    }
    return study | {"features": features, "models": models}


def _as_format_1_read_it(population: OnsetPopulation) -> OnsetPopulation:
    """Without the tables that such a model never saw, whose codes it would not know."""
    read = {"procedure_occurrence", "observation_period", "Procedure"}
    unseen = [part for part in OPTIONAL_PARTS.get(population.format, []) if part not in read]
    return population.model_copy(
        update={"leave_out": [*(population.leave_out or []), *unseen] or None}
    )
