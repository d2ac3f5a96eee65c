"""The user's own word2vec file, from which a study's vectors start."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
from gensim.models import KeyedVectors

from pipeline_lib.errors import InputError
from pipeline_lib.sources.notes.record_text import normalise_text

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Start:
    rows: dict[str, int]  # by word, spelt as the notes' text is
    vectors: np.ndarray

    @classmethod
    def read(cls, location: str, vocabulary: list[str]) -> Self:
        file = Path(location)
        try:
            found = KeyedVectors.load_word2vec_format(
                location, binary=".bin" in file.name.lower(), encoding="utf-8-sig"
            )
        except (OSError, EOFError, ValueError) as error:
            raise InputError(
                f"{file} cannot be read as word2vec vectors. It must be UTF-8 text whose first "
                f"line has the number of words and their size, or binary and named .bin: {error}"
            ) from None
        if not np.isfinite(found.vectors).all():
            raise InputError(f"{file} has vectors that are not numbers.")
        words = normalise_text(pa.array(found.index_to_key, pa.string())).to_pylist()
        # Of CT and ct the first wins, which is the commoner.
        rows = {word: at for at, word in reversed(list(enumerate(words)))}
        if not (known := sum(word in rows for word in vocabulary)):
            raise InputError(f"{file} has none of the notes' words. Is it of Chinese text?")
        log.info("  %s has vectors for %s of %s words", file.name, known, len(vocabulary))
        return cls(rows, found.vectors)

    def of(self, tokens: list[str | int]) -> tuple[list[int], np.ndarray]:
        """Which of these words or code points it has, and their vectors."""
        words = [chr(token) if isinstance(token, int) else token for token in tokens]
        found = [at for at, word in enumerate(words) if word in self.rows]
        return found, self.vectors[[self.rows[words[at]] for at in found]]
