"""Auxiliary tasks: which other codes a member gets for the first time in the prediction window."""

import numpy as np
import pyarrow as pa

from pipeline_lib.onset.features.histories import Histories
from pipeline_lib.onset.features.vocabulary import Vocabulary
from pipeline_lib.training.examples import NO_LABEL

MAX_TASKS = 128
MIN_ONSETS = 20


def choose_tasks(encoder: Vocabulary, inputs: Histories, next_codes: pa.Table) -> list[int]:
    """The tokens with the most onsets."""
    people, tokens = encoder.numbered(next_codes)
    is_new = encoder.ever_coded(inputs)[people, tokens] == 0 if len(people) else np.zeros(0, bool)
    onsets = np.bincount(tokens[is_new], minlength=len(encoder.tokens))
    commonest = np.argsort(-onsets, kind="stable")[:MAX_TASKS]
    return sorted(commonest[onsets[commonest] >= MIN_ONSETS].tolist())


def auxiliary_labels(encoder: Vocabulary, inputs: Histories, next_codes: pa.Table) -> np.ndarray:
    """A column for each task. One who has had its code before has no label."""
    task_of = np.full(len(encoder.tokens), -1)
    task_of[encoder.tasks] = np.arange(len(encoder.tasks))
    people, tokens = encoder.numbered(next_codes)
    is_task = task_of[tokens] >= 0
    labels = np.zeros((len(inputs), len(encoder.tasks)), np.int8)
    labels[people[is_task], task_of[tokens[is_task]]] = 1
    labels[encoder.ever_coded(inputs)[:, encoder.tasks].nonzero()] = NO_LABEL
    return labels
