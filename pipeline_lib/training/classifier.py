"""Makes a learner of a scikit-learn classifier. It is stored with skops, and never as a pickle."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import skops.io
from scipy import sparse
from sklearn.base import BaseEstimator, clone
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from pipeline_lib.errors import InputError
from pipeline_lib.training.examples import Examples, InputsT
from pipeline_lib.training.label_sets import has_several, indicators
from pipeline_lib.training.learner import NEVER, Learner, mean_of_one, two_columns
from pipeline_lib.training.monitor import Monitor
from pipeline_lib.training.plugins import load_plugin

# Trees give probabilities of exactly 0, which have no logarithm.
FLOOR = 1e-4
# Where scikit-learn's estimators keep rows that they were trained on.
_ROWS = {"_fit_X", "support_vectors_", "X_train_", "X_fit_", "X_", "component_indices_"}
_HARMLESS = re.compile(
    r"sklearn(\.\w+)*\._*[A-Z]\w*|numpy\.dtype"
    r"|collections\.(OrderedDict|defaultdict)|scipy\.sparse\.\w+\.\w+_(matrix|array)"
)


@dataclass
class ClassifierLearner(Learner[InputsT]):
    SUFFIX = ".skops"

    name: str
    parameters: dict[str, Any]
    matrix: Callable[[InputsT], sparse.csr_matrix]
    classes: int
    stores_rows: bool

    def _new_estimator(self) -> BaseEstimator:
        plugin = load_plugin(self.name, "classifier")
        try:
            if isinstance(plugin, BaseEstimator):
                return clone(plugin).set_params(**self.parameters)
            return plugin(**self.parameters)
        except (TypeError, ValueError) as error:
            raise InputError(
                f"The model '{self.name}' cannot be made with its settings: {error}"
            ) from error

    def _features(self, inputs: InputsT) -> sparse.csr_matrix | np.ndarray:
        matrix = self.matrix(inputs)
        return matrix if get_tags(self.estimator).input_tags.sparse else matrix.toarray()

    def fit(
        self, train: Examples[InputsT], held_out: Examples[InputsT], seed: int, monitor: Monitor
    ) -> None:
        self.estimator = self._new_estimator()
        parameters = self.estimator.get_params()
        unseeded = [k for k, v in parameters.items() if k.endswith("random_state") and v is None]
        self.estimator.set_params(**dict.fromkeys(unseeded, seed))
        weights = dict.fromkeys(_weight_parameter(self.estimator), mean_of_one(train.weights))
        features, labels = self._features(train.inputs), train.labels
        if has_several(labels):  # whose examples all weigh the same
            self.estimator, weights = OneVsRestClassifier(self.estimator), {}
            labels = indicators(labels, self.classes).toarray().astype(int)
        self.estimator.fit(features, labels, **weights)
        if not self.stores_rows and _holds_rows(self.estimator):
            raise InputError(
                f"The model '{self.name}' keeps rows of its training patients, which would go to "
                f"MLflow with it. If they may, write `{self.name}: {{stores_rows: true}}`."
            )
        try:
            self.load(self.to_bytes())
        except InputError:
            raise
        except Exception as error:
            raise InputError(
                f"The model '{self.name}' cannot be stored with skops: {error}"
            ) from error

    def logits(self, inputs: InputsT) -> np.ndarray:
        features = self._features(inputs)
        if hasattr(self.estimator, "predict_proba"):
            probabilities = self.estimator.predict_proba(features)
            scores = np.log(probabilities + FLOOR)
            if getattr(self.estimator, "multilabel_", False):
                scores -= np.log(1 - probabilities + FLOOR)
        else:
            scores = self.estimator.decision_function(features)
        logits = np.full((len(inputs), self.classes), NEVER)
        logits[:, self.estimator.classes_] = two_columns(scores) if scores.ndim == 1 else scores
        return logits

    def to_bytes(self) -> bytes:
        return skops.io.dumps(self.estimator)

    def load(self, content: bytes) -> None:
        """Loading imports each type that the file names, so only those of the plugin are let in."""
        named = skops.io.get_untrusted_types(data=content)
        if others := [name for name in named if not _HARMLESS.fullmatch(name)]:
            own = skops.io.get_untrusted_types(data=skops.io.dumps(self._new_estimator()))
            packages = {name.partition(".")[0] for name in own} - {
                "numpy",
                "scipy",
                "sklearn",
                "builtins",
            }
            for name in others:
                if name not in own and name.partition(".")[0] not in packages:
                    raise InputError(
                        f"The model '{self.name}' holds a {name}, which is no part of it."
                    )
        self.estimator = skops.io.loads(content, trusted=named)


def _weight_parameter(estimator: BaseEstimator) -> list[str]:
    if isinstance(estimator, Pipeline):
        step, last = estimator.steps[-1]
        return [f"{step}__{name}" for name in _weight_parameter(last)]
    return ["sample_weight"] if has_fit_parameter(estimator, "sample_weight") else []


def _holds_rows(part: Any) -> bool:
    if isinstance(part, list | tuple):
        return any(map(_holds_rows, part))
    attributes = (
        getattr(part, "__dict__", {})
        if hasattr(part, "fit") or hasattr(part, "predict_proba")
        else {}
    )
    return bool(_ROWS & attributes.keys()) or any(map(_holds_rows, attributes.values()))
