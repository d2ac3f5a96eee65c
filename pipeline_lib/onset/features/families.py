"""Families of codes, such as ICD10CM:I* and ICD10CM:I4*. Rare codes gain from their kin."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from scipy import sparse

from pipeline_lib.onset.features.table_names import SETTING

# The systems in which a code's first signs say what kind it is.
_ORDERED = ("ICD9CM", "ICD10CM", "ICD9Proc", "ICD10PCS", "ATC")


def _families_of(token: str) -> list[str]:
    system, _, code = token.partition(":")
    if token.startswith((SETTING, "sex:", "race:", "age:")):
        return []
    prefixes = ["", code[:1], code[:2]] if system in _ORDERED else [""]
    return [f"{system}:{prefix}*" for prefix in dict.fromkeys(prefixes)]


def find_families(tokens: Sequence[str]) -> list[str]:
    sizes = Counter(family for token in tokens for family in _families_of(token))
    return sorted(family for family, size in sizes.items() if size > 1)


def membership(tokens: Sequence[str], groups: Sequence[str]) -> sparse.csr_array:
    """A row for each token, and a column for each group: a family, or a token by itself."""
    numbers = {group: at for at, group in enumerate(groups)}
    pairs = [
        (row, numbers[group])
        for row, token in enumerate(tokens)
        for group in {token, *_families_of(token)} & numbers.keys()
    ]
    rows, columns = np.array(pairs, np.int32).reshape(-1, 2).T
    ones = np.ones(len(rows), np.float32)
    return sparse.csr_array((ones, (rows, columns)), (len(tokens), len(groups)))
