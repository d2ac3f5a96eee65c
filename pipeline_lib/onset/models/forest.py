"""scikit-learn's random forest, stored with skops."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from pydantic import PositiveInt
from scipy.special import logit

from pipeline_lib.onset.features.histories import Histories
from pipeline_lib.onset.features.vocabulary import Vocabulary
from pipeline_lib.onset.models.base import OnsetModel
from pipeline_lib.study.models import Fraction
from pipeline_lib.training.examples import Examples
from pipeline_lib.training.learner import Learner, two_columns
from pipeline_lib.training.monitor import Monitor

# Many leaves hold no case, and a share of exactly 0 has no log odds.
FLOOR = 1e-3


class ForestSettings(OnsetModel):
    SPACE: ClassVar = {"min_leaf_size": [3, 10, 30], "feature_share": [0.03, 0.1, 0.2]}

    trees: PositiveInt = 200
    min_leaf_size: PositiveInt = 10
    feature_share: Fraction = 0.1

    def learner(self, encoder: Vocabulary) -> "ForestLearner":
        return ForestLearner(self)


@dataclass
class ForestLearner(Learner[Histories]):
    SUFFIX = ".skops"

    settings: ForestSettings

    def fit(
        self, train: Examples[Histories], held_out: Examples[Histories], seed: int, monitor: Monitor
    ) -> None:
        from sklearn.ensemble import RandomForestClassifier

        self.forest = RandomForestClassifier(
            self.settings.trees,
            min_samples_leaf=self.settings.min_leaf_size,
            max_features=self.settings.feature_share,
            random_state=seed,
            n_jobs=-1,
        ).fit(train.inputs.flat, train.labels, train.weights)
        self.forest.n_jobs = None  # threads would add the trees' votes in another order each time

    def logits(self, inputs: Histories) -> np.ndarray:
        share = self.forest.predict_proba(inputs.flat)[:, 1]
        return two_columns(logit(FLOOR + share * (1 - 2 * FLOOR)))

    def to_bytes(self) -> bytes:
        import skops.io

        return skops.io.dumps(self.forest)

    def load(self, content: bytes) -> None:
        import skops.io

        self.forest = skops.io.loads(content, trusted=["sklearn.tree._tree.Tree"])
