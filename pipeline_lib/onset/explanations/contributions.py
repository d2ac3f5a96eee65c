"""What each code adds to a risk: the change in log odds when it is struck from the record.

Attention says where a network looks, which need not be what moves its answer. This asks the
calibrated model itself, so it serves every model alike.
"""

from dataclasses import dataclass, replace

import numpy as np

from pipeline_lib.evaluation.metrics import log_odds
from pipeline_lib.onset.features.histories import Histories
from pipeline_lib.onset.predictor import OnsetPredictor

CHUNK = 20_000


@dataclass(frozen=True)
class Contributions:
    """An entry for each code that each patient has, ordered by patient."""

    patients: np.ndarray
    tokens: np.ndarray
    effects: np.ndarray

    def strongest(self, patient: int, count: int) -> list[tuple[int, float]]:
        start, stop = self.patients.searchsorted([patient, patient + 1])
        order = start + np.argsort(-self.effects[start:stop], kind="stable")[:count]
        return [(int(self.tokens[at]), float(self.effects[at])) for at in order]


def without(inputs: Histories, tokens: np.ndarray) -> Histories:
    """Strikes from each patient the tokens in their row of `tokens`."""
    bags = inputs.bags.copy()
    patient_of_entry = np.arange(len(inputs)).repeat(np.diff(bags.indptr[:: inputs.slices]))
    bags.data[(bags.indices[:, None] == tokens[patient_of_entry]).any(axis=1)] = 0
    bags.eliminate_zeros()
    return replace(inputs, bags=bags)


def contributions(predictor: OnsetPredictor, inputs: Histories) -> Contributions:
    held = inputs.totals().tocoo()
    is_code = held.col >= predictor.encoder.demographics
    patients, tokens = held.row[is_code], held.col[is_code]
    effects = log_odds(predictor.probabilities(inputs)[:, 1])[patients]
    for start in range(0, len(patients), CHUNK):
        some = slice(start, start + CHUNK)
        variants = without(inputs.take(patients[some]), tokens[some, None])
        effects[some] -= log_odds(predictor.probabilities(variants)[:, 1])
    return Contributions(patients, tokens, effects)
