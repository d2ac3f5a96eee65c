"""scikit-learn's random forest, stored with skops."""

from typing import TYPE_CHECKING

import numpy as np
import skops.io
from scipy.special import logit
from sklearn.ensemble import RandomForestClassifier

from pipeline_lib.onset.features.vocabulary import Histories
from pipeline_lib.training.examples import Examples
from pipeline_lib.training.learner import Learner, two_columns

if TYPE_CHECKING:
    from pipeline_lib.training.loop import Monitor

# Many leaves hold no case, and a share of exactly 0 has no log odds.
FLOOR = 1e-3


class ForestLearner(Learner):
    SUFFIX = ".skops"

    def fit(self, train: Examples, held_out: Examples, seed: int, monitor: "Monitor") -> None:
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
        return skops.io.dumps(self.forest)

    def load(self, content: bytes) -> None:
        self.forest = skops.io.loads(content, trusted=["sklearn.tree._tree.Tree"])
