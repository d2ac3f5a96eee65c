"""The ways to read a text: as words or characters, and plain or marked with their contexts.

Marked, a denied finding is another token than the finding, and so shares no weight with it.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline_lib.notes.corpus.contexts import DENIED, OWN

WORDS, CHARACTERS = "words", "characters"
MARKED_WORDS, MARKED_CHARACTERS = "marked words", "marked characters"
_PREFIXES = ["", "family:", "denied:"]
# A marked character moves into one of Unicode's two private planes.
_PLANE = 0x10000
_SHIFTS = np.array([0, 15 * _PLANE, 16 * _PLANE], np.int32)
_FIRST_CHINESE, _OFTEN = 0x4E00, 0.1


class Notes(NamedTuple):
    """Columns of a corpus."""

    texts: pa.Array
    tokens: pa.ListArray
    contexts: pa.Array

    @classmethod
    def of(cls, corpus: pa.Table) -> "Notes":
        return cls(*(corpus[name].combine_chunks() for name in ("text", "tokens", "contexts")))

    def read(self, reading: str) -> pa.ListArray:
        if reading == WORDS:
            return self.tokens
        if reading == MARKED_WORDS:
            prefixes = pa.array(_PREFIXES, self.tokens.type.value_type)
            marked = pc.binary_join_element_wise(
                prefixes.take(self.word_contexts()), self.tokens.flatten(), prefixes[0]
            )
            return pa.ListArray.from_arrays(offsets_of(self.tokens), marked)
        return characters_of(self.texts, self.contexts if reading == MARKED_CHARACTERS else None)

    @property
    def are_about_denials(self) -> bool:
        """Whether denials often stand alone, as in a trial's criteria and never in a history."""
        points, is_denied = _code_points(self.texts), _numbers(self.contexts) == int(DENIED)
        sizes = pc.utf8_length(self.texts).to_numpy()
        denies, says_more = (
            np.logical_or.reduceat(found, sizes.cumsum() - sizes)
            for found in (is_denied, ~is_denied & (points >= _FIRST_CHINESE))
        )
        return bool((denies & ~says_more).sum() > _OFTEN * denies.sum())

    def word_contexts(self) -> np.ndarray:
        """As numbers, end to end. A word is marked if any of its characters is."""
        words = self.tokens.flatten()
        if not len(words):
            return np.zeros(0, np.uint8)
        # The words are the text without its spaces, though a dictionary's term may hold one.
        sizes = pc.subtract(pc.utf8_length(words), pc.count_substring(words, " ")).to_numpy()
        contexts = _numbers(self.contexts)[_code_points(self.texts) != ord(" ")]
        return np.maximum.reduceat(contexts, sizes.cumsum() - sizes)


def characters_of(texts: pa.Array, contexts: pa.Array | None = None) -> pa.ListArray:
    """Each text as a list of its code points."""
    points = _code_points(texts)
    if contexts is not None:
        points = points + _SHIFTS[_numbers(contexts)] * (points < _PLANE)
    return pa.ListArray.from_arrays(np.append(0, np.cumsum(pc.utf8_length(texts))), points)


def is_marked(token: str | int) -> bool:
    return (
        token >= int(_SHIFTS[1]) if isinstance(token, int) else token.startswith((*_PREFIXES[1:],))
    )


def offsets_of(lists: pa.ListArray) -> np.ndarray:
    offsets = lists.offsets.to_numpy()
    return (offsets - offsets[0]).astype(np.int32)


def _code_points(texts: pa.Array) -> np.ndarray:
    return np.frombuffer("".join(texts.to_pylist()).encode("utf-32-le"), np.int32)


def _numbers(contexts: pa.Array) -> np.ndarray:
    return np.frombuffer("".join(contexts.to_pylist()).encode(), np.uint8) - ord(OWN)
