"""From a corpus to model inputs. Training and scoring both come through here."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import safetensors.numpy

from pipeline_lib.kind import Encoder
from pipeline_lib.workspace import read_json, write_json

PADDING, UNKNOWN, FIRST_WORD = 0, 1, 2
DICTIONARY_FILE = "dictionary.txt"


@dataclass(frozen=True)
class Documents:
    texts: pa.Array
    words: pa.ListArray  # the word numbers of each text

    def __len__(self) -> int:
        return len(self.texts)

    def take(self, rows: np.ndarray) -> "Documents":
        return Documents(self.texts.take(rows), self.words.take(rows))

    @property
    def unknown_shares(self) -> np.ndarray:
        rows = pc.list_parent_indices(self.words).to_numpy()
        unknown = np.bincount(rows, self.words.flatten().to_numpy() == UNKNOWN, len(self))
        return unknown / np.bincount(rows, minlength=len(self)).clip(1)

    def matrix(self, length: int) -> np.ndarray:
        """A row of `length` words for each text, padded at the head and cut at the tail."""
        kept = pc.list_slice(self.words, 0, length)
        sizes = pc.list_value_length(kept).to_numpy()
        matrix = np.full((len(self), length), PADDING, np.int32)
        matrix[np.arange(length) >= length - sizes[:, None]] = kept.flatten().to_numpy()
        return matrix


class Lexicon(Encoder):
    """The labels, the dictionary's terms, and the words with their word2vec vectors."""

    def __init__(
        self, classes: list[str], terms: list[str], words: list[str], vectors: np.ndarray
    ) -> None:
        self.classes = classes
        self.terms = terms
        self.words = words
        self.vectors = vectors

    def encode(self, texts: pa.Array, tokens: pa.ListArray) -> Documents:
        found = pc.index_in(tokens.flatten(), pa.array(self.words, pa.string()))
        numbers = pc.add(found, FIRST_WORD).fill_null(UNKNOWN)
        offsets = pc.subtract(tokens.offsets, tokens.offsets[0]).cast(pa.int32())
        return Documents(texts, pa.ListArray.from_arrays(offsets, numbers))

    def save(self, folder: Path) -> None:
        write_json(folder / "lexicon.json", {"classes": self.classes, "words": self.words})
        # The tab ends a term that would otherwise read as "term count".
        (folder / DICTIONARY_FILE).write_text("".join(f"{t}\t1\n" for t in self.terms), "utf-8")
        (folder / "vectors.safetensors").write_bytes(
            safetensors.numpy.save({"words": self.vectors})
        )

    @classmethod
    def load(cls, folder: Path) -> "Lexicon":
        lines = (folder / DICTIONARY_FILE).read_text("utf-8").splitlines()
        return cls(
            terms=[line.partition("\t")[0] for line in lines],
            vectors=safetensors.numpy.load_file(folder / "vectors.safetensors")["words"],
            **read_json(folder / "lexicon.json"),
        )
