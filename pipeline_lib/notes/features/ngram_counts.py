"""Counts the character 1-3-grams of texts."""

from functools import reduce
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from pipeline_lib.notes.features.readings import offsets_of

LONGEST = 3
BITS = 21  # enough for any code point, so three fit in one integer
OPENING = 24  # characters, which often hold the chief complaint


class Ngrams(NamedTuple):
    """Every n-gram of some texts."""

    rows: np.ndarray
    grams: np.ndarray  # as integers
    is_opening: np.ndarray


def ngrams(lists: pa.ListArray) -> Ngrams:
    """Of lists of code points."""
    characters, rows = lists.flatten().to_numpy(), pc.list_parent_indices(lists).to_numpy()
    is_opening = np.arange(len(rows)) - offsets_of(lists)[rows] < OPENING
    grams, found = characters.astype(np.int64), []
    for size in range(1, LONGEST + 1):
        firsts, lasts = slice(len(grams)), slice(size - 1, None)
        inside_one_text = rows[firsts] == rows[lasts]
        found.append([one[inside_one_text] for one in (rows[firsts], grams, is_opening[lasts])])
        grams = grams[:-1] << BITS | characters[size:]
    return Ngrams(*map(np.concatenate, zip(*found, strict=True)))


class Counts(NamedTuple):
    """A row for each text, and a column for each of the `grams`, which are in order."""

    grams: np.ndarray
    whole: sparse.csr_matrix
    opening: sparse.csr_matrix


def count_ngrams(readings: list[pa.ListArray]) -> Counts:
    """What several readings have alike counts once."""
    each = list(map(ngrams, readings))
    grams = np.sort(pc.unique(np.concatenate([one.grams for one in each])).to_numpy())
    shape = len(readings[0]), len(grams)
    whole, opening = list[sparse.csr_matrix](), list[sparse.csr_matrix]()
    for rows, own, is_opening in each:
        columns = pc.index_in(own, pa.array(grams)).to_numpy()
        for matrices, at in ((whole, slice(None)), (opening, is_opening)):
            entries = np.ones(len(own), np.float32)[at], (rows[at], columns[at])
            matrices.append(sparse.csr_matrix(entries, shape=shape))
    return Counts(grams, *(reduce(sparse.csr_matrix.maximum, one) for one in (whole, opening)))
