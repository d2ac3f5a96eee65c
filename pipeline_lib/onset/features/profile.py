"""What drift is measured on, in a cohort's inputs."""

from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from pipeline_lib.evaluation.drift import Profile
from pipeline_lib.onset.features.histories import Histories
from pipeline_lib.onset.features.table_names import COLUMN, COLUMNS, HISTORY, SETTINGS, VALUES

if TYPE_CHECKING:
    from pipeline_lib.onset.features.vocabulary import Vocabulary

RISK_BINS = [0, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1]
# What the last bin of some aspects holds.
LACKS = {
    "codes": "of its codes are unknown to the model",
    "tests": "of its tests, or their units, are unknown to the model",
    VALUES: "of its members have no value that the model knows",
    COLUMNS: "of its members have no value in `dated_columns`",
    SETTINGS: "of its members have no care setting",
    HISTORY: "of its members have no record from before the observation window",
}


def profile_of(encoder: "Vocabulary", inputs: Histories, probabilities: np.ndarray) -> Profile:
    counts, unknown = inputs.bags.sum(axis=0), inputs.unknown_shares.sum()
    codes = (counts * ~encoder.is_setting)[encoder.demographics :]
    # A last bin takes the patients, or the part of them, that the vocabulary has no token for.
    profile = {"codes": np.append(codes / max(codes.sum(), 1) * (len(inputs) - unknown), unknown)}
    kinds = np.array([token.partition(":")[0] for token in encoder.tokens])
    for kind in ("sex", "race", "age"):
        known = counts[kinds == kind] / inputs.slices
        profile[kind] = np.append(known, len(inputs) - known.sum())
    if encoder.measurements:
        profile["tests"] = np.array([encoder.measured(inputs).nnz, inputs.unknown_results.sum()])
    for kind, held in _optional_parts(encoder, inputs).items():
        holders = np.count_nonzero(np.diff(held.indptr))
        profile[kind] = np.array([holders, len(inputs) - holders])
    return profile | {"scores": np.histogram(probabilities[:, 1], RISK_BINS)[0]}


def _optional_parts(encoder: "Vocabulary", inputs: Histories) -> dict[str, sparse.csr_array]:
    """What the model leans on, and an export can lack without any other sign."""
    is_column = np.array([one.code.startswith(COLUMN) for one in encoder.measurements], bool)
    parts = {
        VALUES: encoder.measured(inputs)[:, ~is_column],
        COLUMNS: encoder.measured(inputs)[:, is_column],
        SETTINGS: inputs.totals()[:, encoder.is_setting],
        HISTORY: inputs.static[:, encoder.history_columns],
    }
    return {kind: held for kind, held in parts.items() if held.shape[1]}
