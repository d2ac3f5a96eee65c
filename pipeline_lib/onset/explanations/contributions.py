"""What each feature adds to a risk: the change in log odds when it is made ordinary.

A code is struck from the record, and a value or an age is replaced by the median of training.
Attention says where a network looks, which need not be what moves its answer. This asks the
calibrated model itself, so it serves every model alike.

Features are numbered: the vocabulary's tokens, then its measurements, then age.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from pipeline_lib.evaluation.metrics import MIN_EFFECT, log_odds
from pipeline_lib.onset.features.histories import Histories
from pipeline_lib.onset.features.measurements import FIRST_OF_VALUE, STATISTICS
from pipeline_lib.onset.features.vocabulary import Vocabulary, age_token, scaled_age
from pipeline_lib.onset.predictor import OnsetPredictor

CHUNK = 20_000


@dataclass(frozen=True)
class Contributions:
    """An entry for each feature that each patient has, ordered by patient."""

    patients: np.ndarray
    features: np.ndarray
    effects: np.ndarray

    def strongest(self, patient: int, count: int | None, sign: int = 1) -> list[tuple[int, float]]:
        """Of those that clearly raise the risk, or with a `sign` of -1 lower it."""
        start, stop = self.patients.searchsorted([patient, patient + 1])
        order = start + np.argsort(-sign * self.effects[start:stop], kind="stable")[:count]
        clear = order[sign * self.effects[order] >= MIN_EFFECT]
        return [(int(self.features[at]), float(self.effects[at])) for at in clear]


def age_feature(encoder: Vocabulary) -> int:
    return len(encoder.tokens) + len(encoder.measurements)


def without(encoder: Vocabulary, inputs: Histories, features: np.ndarray) -> Histories:
    """Makes ordinary, for each patient, the features in their row of `features`."""
    age, is_age_bin = age_feature(encoder), np.char.startswith(encoder.tokens, "age:")
    of_tokens = np.where(is_age_bin, age, np.arange(len(encoder.tokens)))
    bags = _struck(inputs.bags, inputs.slices, of_tokens, features)
    static = _struck(inputs.static, 1, _features_of_static(encoder), features)
    if encoder.typical_age is not None and (aged := (features == age).any(axis=1)).any():
        its_bin = np.equal(encoder.tokens, age_token(encoder.typical_age))
        its_years = np.eye(1, static.shape[1])[0] * scaled_age(encoder.typical_age)
        bags += _in_rows(aged.repeat(inputs.slices), its_bin)
        static += _in_rows(aged, its_years)
    return replace(inputs, bags=bags, static=static)


def _features_of_static(encoder: Vocabulary) -> np.ndarray:
    """That a test was done, and when, is no part of its value."""
    tokens, of_value = len(encoder.tokens), np.arange(len(STATISTICS)) >= FIRST_OF_VALUE
    columns = [
        [age_feature(encoder)] * encoder.has_age,
        range(encoder.demographics, tokens) if encoder.has_history else [],
        *(
            np.where(of_value | (one.spread == 0), tokens + at, -1)
            for at, one in enumerate(encoder.measurements)
        ),
    ]
    return np.concatenate([np.asarray(some, np.int64) for some in columns])


def _struck(
    matrix: sparse.csr_array, rows_each: int, feature_of_column: np.ndarray, features: np.ndarray
) -> sparse.csr_array:
    matrix = matrix.copy()
    patient = np.arange(len(features)).repeat(np.diff(matrix.indptr[::rows_each]))
    matrix.data[(feature_of_column[matrix.indices, None] == features[patient]).any(axis=1)] = 0
    matrix.eliminate_zeros()
    return matrix


def _in_rows(marked: np.ndarray, row: np.ndarray) -> sparse.csr_array:
    column, values = (sparse.csr_array(a, dtype=np.float32) for a in (marked[:, None], row[None]))
    return column @ values


def contributions(predictor: OnsetPredictor, inputs: Histories) -> Contributions:
    encoder = predictor.encoder
    has_age = sparse.csr_array(np.full((len(inputs), 1), encoder.typical_age is not None))
    parts = [encoder.ever_coded(inputs), encoder.measured(inputs), has_age]
    held = sparse.hstack(parts, "csr").sorted_indices().tocoo()
    is_reason = held.col >= encoder.demographics
    patients, features = held.row[is_reason], held.col[is_reason]
    effects = log_odds(predictor.probabilities(inputs)[:, 1])[patients]
    for start in range(0, len(patients), CHUNK):
        some = slice(start, start + CHUNK)
        variants = without(encoder, inputs.take(patients[some]), features[some, None])
        effects[some] -= log_odds(predictor.probabilities(variants)[:, 1])
    return Contributions(patients, features, effects)
