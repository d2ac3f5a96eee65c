"""Auxiliary tasks: which other codes a member gets for the first time in the prediction window.

A task is one code, or any new code of a family.
"""

import numpy as np
import pyarrow as pa
from scipy import sparse

from pipeline_lib.onset.features.families import membership
from pipeline_lib.onset.features.histories import Histories
from pipeline_lib.onset.features.vocabulary import Vocabulary
from pipeline_lib.training.label_sets import NO_LABEL

MAX_TASKS = 192
MIN_ONSETS = 20


def _onsets(encoder: Vocabulary, had: sparse.csr_array, next_codes: pa.Table) -> sparse.csr_array:
    people, tokens = encoder.numbered(next_codes)
    coded = sparse.csr_array((np.ones(len(people), np.float32), (people, tokens)), had.shape)
    return coded - coded * had


def choose_tasks(encoder: Vocabulary, inputs: Histories, next_codes: pa.Table) -> list[str]:
    """Those with the most onsets."""
    candidates = encoder.tokens + encoder.families
    new = _onsets(encoder, encoder.ever_coded(inputs), next_codes)
    onsets = (new @ membership(encoder.tokens, candidates) > 0).sum(axis=0)
    commonest = np.argsort(-onsets, kind="stable")[:MAX_TASKS]
    return sorted(candidates[at] for at in commonest if onsets[at] >= MIN_ONSETS)


def auxiliary_labels(encoder: Vocabulary, inputs: Histories, next_codes: pa.Table) -> np.ndarray:
    """A column for each task. One who has had all its codes before has no label."""
    had, tasks = encoder.ever_coded(inputs), membership(encoder.tokens, encoder.tasks)
    labels = (_onsets(encoder, had, next_codes) @ tasks > 0).astype(np.int8).toarray()
    held = (had @ tasks).tocoo()
    has_all = held.data == tasks.sum(axis=0)[held.col]
    labels[held.row[has_all], held.col[has_all]] = NO_LABEL
    return labels
