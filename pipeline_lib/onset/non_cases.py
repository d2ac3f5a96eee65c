"""Which non-cases a fold trains on, where there are many. Those of low risk teach little."""

import numpy as np
from threadpoolctl import threadpool_limits

from pipeline_lib.onset.features.histories import Histories
from pipeline_lib.training.examples import Examples, Folds
from pipeline_lib.training.learner import mean_of_one

FOR_EACH_CASE = 8  # a fold has so many, whatever the study's limit
ENOUGH_CASES = 500  # an outcome with fewer needs everyone's other onsets to learn from
ROUGH_PENALTY = 30


def training_chances(folds: Folds[Histories], limit: int) -> np.ndarray | None:
    """None if a fold trains on everyone. Only a non-case's chance is below 1."""
    examples = folds.fitting
    is_non_case, trained = examples.labels == 0, folds.fitting_folds != 0
    cases = (trained & (examples.labels == 1)).sum()
    share = max(limit, FOR_EACH_CASE * cases) / (trained & is_non_case).sum()
    if share >= 1 or cases < ENOUGH_CASES:
        return None
    even = np.where(is_non_case, share, examples.is_labelled)
    risks = _rough_risks(examples, examples.drawn(even, np.random.default_rng(folds.seed)))
    # Half of the draws go by risk, and half to anyone, so that no weight becomes very large.
    worth = examples.weights * (risks + risks[is_non_case].mean())
    return np.where(is_non_case, (share * worth / worth[is_non_case].mean()).clip(max=1), 1)


def _rough_risks(examples: Examples[Histories], sample: Examples[Histories]) -> np.ndarray:
    from sklearn.linear_model import LogisticRegression

    model = LogisticRegression(C=1 / ROUGH_PENALTY, max_iter=1000)
    with threadpool_limits(1, "blas"):
        model.fit(sample.inputs.flat, sample.labels, mean_of_one(sample.weights))
    return model.predict_proba(examples.inputs.flat)[:, 1]
