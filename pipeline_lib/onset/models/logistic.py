"""Regularised logistic regression, on the same counts that SAVEHR sees."""

import math
from dataclasses import dataclass

import numpy as np
from pydantic import NonNegativeFloat
from threadpoolctl import threadpool_limits

from pipeline_lib.onset.features.histories import Histories
from pipeline_lib.onset.features.vocabulary import Vocabulary
from pipeline_lib.onset.models.base import OnsetModel
from pipeline_lib.study.settings import OneOrMore
from pipeline_lib.training.examples import Examples
from pipeline_lib.training.learner import ArrayLearner, mean_of_one, two_columns
from pipeline_lib.training.monitor import Monitor


class LogisticSettings(OnsetModel):
    # Strengths of the L2 penalty to choose from, on held-out patients. 0 turns it off.
    penalties: OneOrMore[NonNegativeFloat] = [3000, 1000, 300, 100, 30, 10, 3, 1]  # noqa: RUF012

    def learner(self, encoder: Vocabulary) -> "LogisticLearner":
        return LogisticLearner(self)


@dataclass
class LogisticLearner(ArrayLearner[Histories]):
    settings: LogisticSettings

    def fit(
        self, train: Examples[Histories], held_out: Examples[Histories], seed: int, monitor: Monitor
    ) -> None:
        """Relaxes the penalty step by step, until held-out patients stop gaining from it."""
        from sklearn.linear_model import LogisticRegression
        from sklearn.metrics import log_loss

        features, held_out_features = train.inputs.flat, held_out.inputs.flat
        model = LogisticRegression(max_iter=1000, tol=1e-5, warm_start=True)
        best = math.inf
        penalties = sorted(self.settings.penalties, reverse=True)
        for step, penalty in enumerate(monitor.track(penalties, "penalties"), 1):
            # The dense work is on short vectors, where BLAS's threads cost more than they give.
            with threadpool_limits(1, "blas"):
                model.set_params(C=1 / penalty if penalty else math.inf)
                model.fit(features, train.labels, mean_of_one(train.weights))
            risks = model.predict_proba(held_out_features)
            loss = log_loss(held_out.labels, risks, sample_weight=held_out.weights, labels=[0, 1])
            monitor.record(step, penalty=penalty, held_out_loss=loss)
            if loss >= best:
                break
            best = loss
            self.weights = {"weights": model.coef_[0].copy(), "bias": model.intercept_.copy()}

    def logits(self, inputs: Histories) -> np.ndarray:
        return two_columns(inputs.flat @ self.weights["weights"] + self.weights["bias"])
