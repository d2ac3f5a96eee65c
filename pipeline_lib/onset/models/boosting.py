"""Gradient-boosted trees, by LightGBM."""

from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from pipeline_lib.onset.features.histories import Histories
from pipeline_lib.onset.features.vocabulary import Vocabulary
from pipeline_lib.onset.models.base import OnsetModel
from pipeline_lib.study.models import Fraction
from pipeline_lib.training.examples import Examples
from pipeline_lib.training.learner import Learner, mean_of_one, two_columns
from pipeline_lib.training.monitor import Monitor


class LightgbmSettings(OnsetModel):
    SPACE: ClassVar = {
        "leaves": [4, 8, 16, 31, 63],
        "min_leaf_size": [10, 20, 40, 100, 200],
        "feature_share": [0.1, 0.3, 0.6, 1.0],
        "penalty": [0.0, 1.0, 10.0, 100.0],
        "learning_rate": [0.02, 0.04],
    }

    rounds: PositiveInt = 2000
    patience: PositiveInt = 50
    learning_rate: PositiveFloat = 0.04
    leaves: Annotated[int, Field(gt=1)] = 8
    min_leaf_size: PositiveInt = 40
    feature_share: Fraction = 0.3
    penalty: NonNegativeFloat = 10

    def learner(self, encoder: Vocabulary) -> "LightgbmLearner":
        return LightgbmLearner(self)


@dataclass
class LightgbmLearner(Learner[Histories]):
    SUFFIX = ".txt"

    settings: LightgbmSettings

    def fit(
        self, train: Examples[Histories], held_out: Examples[Histories], seed: int, monitor: Monitor
    ) -> None:
        import lightgbm

        settings = self.settings
        parameters = {
            "objective": "binary",
            "learning_rate": settings.learning_rate,
            "num_leaves": settings.leaves,
            "min_data_in_leaf": settings.min_leaf_size,
            "feature_fraction": settings.feature_share,
            "lambda_l2": settings.penalty,
            "seed": seed,
            "deterministic": True,
            "force_row_wise": True,
            "verbosity": -1,
        }
        rounds = iter(monitor.track(range(settings.rounds), "trees"))

        def report(state: lightgbm.callback.CallbackEnv) -> None:
            next(rounds)
            if state.iteration % 25 == 0 and state.evaluation_result_list:
                monitor.record(state.iteration, held_out_loss=state.evaluation_result_list[0][2])

        training = lightgbm.Dataset(
            train.inputs.flat, train.labels, weight=mean_of_one(train.weights)
        )
        stopping = training.create_valid(held_out.inputs.flat, held_out.labels, held_out.weights)
        self.booster = lightgbm.train(
            parameters,
            training,
            settings.rounds,
            valid_sets=[stopping],
            callbacks=[report, lightgbm.early_stopping(settings.patience, verbose=False)],
        )

    def logits(self, inputs: Histories) -> np.ndarray:
        return two_columns(np.asarray(self.booster.predict(inputs.flat, raw_score=True)))

    def to_bytes(self) -> bytes:
        return self.booster.model_to_string().encode()

    def load(self, content: bytes) -> None:
        import lightgbm

        self.booster = lightgbm.Booster(model_str=content.decode())
