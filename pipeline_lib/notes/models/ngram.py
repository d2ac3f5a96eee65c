"""A logistic regression on the weighted counts of character 1-3-grams."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import PositiveFloat, PositiveInt
from scipy import sparse

from pipeline_lib.errors import InputError
from pipeline_lib.notes.features.lexicon import Documents, Lexicon
from pipeline_lib.notes.features.ngram_counts import Counts, count_ngrams
from pipeline_lib.notes.features.readings import characters_of
from pipeline_lib.notes.models.base import NotesModel
from pipeline_lib.notes.models.term_weights import TermEvidence
from pipeline_lib.privacy import MIN_PATIENTS
from pipeline_lib.study.models import ClassWeights
from pipeline_lib.training.examples import Examples
from pipeline_lib.training.label_sets import has_several, indicators
from pipeline_lib.training.learner import NEVER, ArrayLearner
from pipeline_lib.training.monitor import Monitor

FREEDOM = 20  # scikit-learn's C at a `penalty` of 1
TEXTS_AT_ONCE = 20_000


def tf_idf(counts: sparse.csr_matrix, idf: np.ndarray) -> sparse.csr_matrix:
    from sklearn.preprocessing import normalize

    counts.data = (1 + np.log(counts.data)) * idf[counts.indices]
    return normalize(counts, copy=False)


class NgramSettings(NotesModel):
    SPACE: ClassVar = {"penalty": [0.25, 0.5, 1.0, 2.0, 4.0], "class_weights": [0.0, 0.3, 0.5]}

    min_patients: PositiveInt = 3  # fewer count as 3
    negation: bool = True  # reads what is denied, and family history, as other characters
    penalty: PositiveFloat = 1
    class_weights: ClassWeights = 0.3  # the penalty holds rare labels down

    def learner(self, encoder: Lexicon) -> "NgramLearner":
        return NgramLearner(self, len(encoder.classes), encoder.about_denials)


@dataclass
class NgramLearner(ArrayLearner[Documents]):
    settings: NgramSettings
    classes: int
    about_denials: bool  # then what is denied also says, unmarked, what a text is about

    def _readings(self, inputs: Documents) -> list[pa.ListArray]:
        if not self.settings.negation:
            return [characters_of(inputs.texts)]
        marked = characters_of(inputs.texts, inputs.contexts)
        return [marked, characters_of(inputs.texts)] if self.about_denials else [marked]

    def fit(
        self, train: Examples[Documents], held_out: Examples[Documents], seed: int, monitor: Monitor
    ) -> None:
        grams, counts, opening = count_ngrams(self._readings(train.inputs))
        # By patient, because the n-grams are stored with the model and a name is one too.
        patients = pc.dictionary_encode(train.groups).indices.to_numpy()
        by_patient = sparse.csr_matrix((np.ones(len(train)), (patients, np.arange(len(train)))))
        least = max(self.settings.min_patients, MIN_PATIENTS)
        if not (common := (by_patient @ counts).getnnz(axis=0) >= least).any():
            raise InputError("No characters recur in the training texts. Check `sections`.")
        counts, opening = counts[:, common], opening[:, common]
        evidence = TermEvidence(counts, truth := indicators(train.labels, self.classes).tocsc())
        idf, extra = evidence.weights(), np.float32([evidence.emphasis(opening) - 1])
        features = tf_idf(counts + extra[0] * opening, idf)
        weights, bias = self._regression(features, train.labels, truth, seed, monitor)
        # Half precision halves the model's size, and a logit does not need more.
        self.weights = {"weights": weights.astype(np.float16), "bias": bias}
        self.weights |= {"grams": grams[common], "idf": idf, "opening": extra}

    def _regression(
        self,
        features: sparse.csr_matrix,
        labels: np.ndarray,
        truth: sparse.csc_array,
        seed: int,
        monitor: Monitor,
    ) -> tuple[np.ndarray, np.ndarray]:
        """One for all the labels, or one for each where a record may have several."""
        from sklearn.linear_model import LogisticRegression

        sizes = truth.sum(axis=0)
        weights = np.zeros((features.shape[1], self.classes), np.float32)
        bias = np.where(sizes, -NEVER, NEVER).astype(np.float32)
        varied = np.flatnonzero((sizes > 0) & (sizes < len(labels)))
        new = partial(LogisticRegression, C=FREEDOM / self.settings.penalty, random_state=seed)
        if has_several(labels):
            for label in monitor.track(varied.tolist(), "labels"):
                own = new(tol=2e-5, max_iter=300).fit(features, truth[:, label].toarray() > 0)
                weights[:, label], bias[label] = own.coef_[0], own.intercept_[0]
        else:
            joint = new(solver="saga", tol=0.02).fit(features, labels)
            # Of two labels, the first is the reference.
            bias[varied], fitted = 0, varied[-len(joint.coef_) :]
            weights[:, fitted], bias[fitted] = joint.coef_.T, joint.intercept_
        # What weighting the classes would come to. The solver does not converge with such weights.
        bias[varied] -= self.settings.class_weights * np.log(sizes[varied])
        return weights, bias

    def logits(self, inputs: Documents) -> np.ndarray:
        # The folds of a model read a text alike, so the first counts for them all.
        key = "ngram", self.settings.negation, self.about_denials
        if key not in inputs.shared:
            readings = self._readings(inputs)
            inputs.shared[key] = [
                count_ngrams([texts.slice(start, TEXTS_AT_ONCE) for texts in readings])
                for start in range(0, len(inputs), TEXTS_AT_ONCE)
            ]
        return np.vstack(list(map(self._logits_of, inputs.shared[key])))

    def _logits_of(self, counts: Counts) -> np.ndarray:
        known, stored = self.weights["grams"], self.weights
        at = known.searchsorted(counts.grams).clip(max=len(known) - 1)
        extra = stored.get("opening", [0])[0]  # format 1 has none
        idf = stored["idf"][at] * (known[at] == counts.grams)  # so the unknown count for 0
        features = tf_idf(counts.whole + extra * counts.opening, idf)
        parts = features.data, at[features.indices], features.indptr
        by_known = sparse.csr_matrix(parts, (features.shape[0], len(known)))
        return by_known @ self._matrix + stored["bias"]

    @cached_property
    def _matrix(self) -> np.ndarray:
        return self.weights["weights"].astype(np.float32)
