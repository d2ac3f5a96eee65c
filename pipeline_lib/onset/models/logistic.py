"""Regularised logistic regression and LightGBM, on the same counts that SAVEHR sees."""

import math
from typing import TYPE_CHECKING

import lightgbm
import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from threadpoolctl import threadpool_limits

from pipeline_lib.onset.features.vocabulary import Histories
from pipeline_lib.training.examples import Examples
from pipeline_lib.training.learner import ArrayLearner, Learner, two_columns

if TYPE_CHECKING:
    from pipeline_lib.training.loop import Monitor


def _mean_of_one(weights: np.ndarray) -> np.ndarray:
    """A patient who stands for two is still one patient's evidence against a penalty."""
    return weights / weights.mean()


class LogisticLearner(ArrayLearner):
    def fit(self, train: Examples, held_out: Examples, seed: int, monitor: "Monitor") -> None:
        """Relaxes the penalty step by step, until held-out patients stop gaining from it."""
        features, held_out_features = train.inputs.flat, held_out.inputs.flat
        model = LogisticRegression(max_iter=1000, tol=1e-5, warm_start=True)
        best = math.inf
        penalties = sorted(self.settings.penalties, reverse=True)
        for step, penalty in enumerate(monitor.track(penalties, "penalties"), 1):
            # The dense work is on short vectors, where BLAS's threads cost more than they give.
            with threadpool_limits(1, "blas"):
                model.set_params(C=1 / penalty if penalty else math.inf)
                model.fit(features, train.labels, _mean_of_one(train.weights))
            risks = model.predict_proba(held_out_features)
            loss = log_loss(held_out.labels, risks, sample_weight=held_out.weights, labels=[0, 1])
            monitor.record(step, penalty=penalty, held_out_loss=loss)
            if loss >= best:
                break
            best = loss
            self.weights = {"weights": model.coef_[0].copy(), "bias": model.intercept_.copy()}

    def logits(self, inputs: Histories) -> np.ndarray:
        return two_columns(inputs.flat @ self.weights["weights"] + self.weights["bias"])


class LightgbmLearner(Learner):
    SUFFIX = ".txt"

    def fit(self, train: Examples, held_out: Examples, seed: int, monitor: "Monitor") -> None:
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
            train.inputs.flat, train.labels, weight=_mean_of_one(train.weights)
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
        self.booster = lightgbm.Booster(model_str=content.decode())
