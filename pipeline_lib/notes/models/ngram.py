"""A linear SVM on the TF-IDF of character 1-3-grams."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import PositiveFloat, PositiveInt
from scipy import sparse

from pipeline_lib.errors import InputError
from pipeline_lib.notes.features.lexicon import Documents, Lexicon, characters_of
from pipeline_lib.notes.models.base import NotesModel
from pipeline_lib.privacy import MIN_PATIENTS
from pipeline_lib.study.models import ClassWeights
from pipeline_lib.training.examples import Examples
from pipeline_lib.training.learner import ArrayLearner
from pipeline_lib.training.monitor import Monitor

LONGEST = 3
BITS = 21  # enough for any code point, so three fit in one integer
NEVER = -2.0  # the margin of a class that this fold has no example of


def ngrams(texts: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """The row and the integer form of every n-gram."""
    lists = characters_of(texts)
    characters, rows = lists.flatten().to_numpy(), pc.list_parent_indices(lists).to_numpy()
    grams, found = characters.astype(np.int64), []
    for size in range(1, LONGEST + 1):
        inside_one_text = rows[: len(grams)] == rows[size - 1 :]
        found.append((rows[: len(grams)][inside_one_text], grams[inside_one_text]))
        grams = grams[:-1] << BITS | characters[size:]
    return np.concatenate([rows for rows, _ in found]), np.concatenate([g for _, g in found])


def count_ngrams(texts: pa.Array, known: np.ndarray) -> sparse.csr_matrix:
    blocks = []
    for start in range(0, len(texts), 20_000):
        some = texts.slice(start, 20_000)
        rows, grams = ngrams(some)
        columns = pc.index_in(grams, pa.array(known)).fill_null(-1).to_numpy()
        kept = columns >= 0
        entries = np.ones(kept.sum(), np.float32), (rows[kept], columns[kept])
        blocks.append(sparse.csr_matrix(entries, shape=(len(some), len(known))))
    return sparse.vstack(blocks, "csr")


def tf_idf(counts: sparse.csr_matrix, idf: np.ndarray) -> sparse.csr_matrix:
    from sklearn.preprocessing import normalize

    counts.data = (1 + np.log(counts.data)) * idf[counts.indices]
    return normalize(counts, copy=False)


class NgramSettings(NotesModel):
    SPACE: ClassVar = {"penalty": [0.25, 0.5, 1.0, 2.0, 4.0], "class_weights": [0.0, 0.5]}

    min_patients: PositiveInt = 3  # fewer count as 3
    penalty: PositiveFloat = 1
    class_weights: ClassWeights = 0

    def learner(self, encoder: Lexicon) -> "NgramLearner":
        return NgramLearner(self, len(encoder.classes))


@dataclass
class NgramLearner(ArrayLearner[Documents]):
    settings: NgramSettings
    classes: int

    def fit(
        self, train: Examples[Documents], held_out: Examples[Documents], seed: int, monitor: Monitor
    ) -> None:
        from sklearn.svm import LinearSVC

        texts, classes = train.inputs.texts, self.classes
        grams = np.sort(pc.unique(ngrams(texts)[1]).to_numpy())
        counts = count_ngrams(texts, grams)
        texts_with = counts.getnnz(axis=0)
        # By patient, because the n-grams are stored with the model and a name is one too.
        patients = pc.dictionary_encode(train.groups).indices.to_numpy()
        by_patient = sparse.csr_matrix((np.ones(len(texts)), (patients, np.arange(len(texts)))))
        common = (by_patient @ counts).getnnz(axis=0) >= max(
            self.settings.min_patients, MIN_PATIENTS
        )
        if not common.any():
            raise InputError("No characters recur in the training texts. Check `sections`.")
        idf = (1 + np.log((1 + len(texts)) / (1 + texts_with[common]))).astype(np.float32)
        features = tf_idf(counts[:, common], idf).astype(np.float64)

        emphasis = np.bincount(train.labels)[train.labels] ** -self.settings.class_weights
        # Half precision halves the model's size, and a margin does not need more.
        weights = np.zeros((len(idf), classes), np.float16)
        bias = np.full(classes, NEVER, np.float32)
        for label in monitor.track(np.unique(train.labels).tolist(), "labels"):
            svm = LinearSVC(C=1 / self.settings.penalty, dual=True, tol=0.01, random_state=seed)
            svm.fit(features, train.labels == label, emphasis / emphasis.mean())
            weights[:, label], bias[label] = svm.coef_[0], svm.intercept_[0]
        self.weights = {"grams": grams[common], "idf": idf, "weights": weights, "bias": bias}

    @cached_property
    def _matrix(self) -> np.ndarray:
        return self.weights["weights"].astype(np.float32)

    def logits(self, inputs: Documents) -> np.ndarray:
        features = tf_idf(count_ngrams(inputs.texts, self.weights["grams"]), self.weights["idf"])
        return features @ self._matrix + self.weights["bias"]
