"""From a corpus to model inputs. Training and scoring both come through here."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import safetensors.numpy
from scipy import sparse

from pipeline_lib.evaluation.drift import Profile, shares
from pipeline_lib.evaluation.label_scores import LabelScores, LabelSetScores
from pipeline_lib.interfaces.encoder import Encoder
from pipeline_lib.notes.features.labels import LabelReader
from pipeline_lib.notes.features.readings import MARKED_WORDS, WORDS, Notes, offsets_of
from pipeline_lib.notes.features.special_tokens import FIRST_WORD, UNKNOWN
from pipeline_lib.runtime.storage import AnyPath, read_json, write, write_json
from pipeline_lib.study.notes import NotesPopulation
from pipeline_lib.terminology.labels import normalise_label

PROFILED_WORDS = 300  # the rarer words share one bin, and the unknown ones another
DICTIONARY_FILE = "dictionary.txt"


@dataclass(frozen=True)
class Documents:
    texts: pa.Array
    contexts: pa.Array
    numbers: dict[str, pa.ListArray]  # of each text's tokens, by reading
    shared: dict[Hashable, Any] = field(default_factory=dict)  # what learners made of them

    def __len__(self) -> int:
        return len(self.texts)

    def take(self, rows: np.ndarray) -> "Documents":
        numbers = {reading: lists.take(rows) for reading, lists in self.numbers.items()}
        return Documents(self.texts.take(rows), self.contexts.take(rows), numbers)

    def ragged(self, reading: str) -> tuple[np.ndarray, np.ndarray]:
        return offsets_of(self.numbers[reading]), self.numbers[reading].flatten().to_numpy()

    @property
    def unknown_shares(self) -> np.ndarray:
        offsets, words = self.ragged(WORDS)
        unknown = np.append(0, np.cumsum(words == UNKNOWN))[offsets]
        return np.diff(unknown) / np.diff(offsets).clip(1)


@dataclass(frozen=True)
class Lexicon(Encoder[Documents]):
    """The labels, the dictionary's terms, and the words and characters with their vectors."""

    classes: list[str]
    terms: list[str]
    entries: dict[str, list]  # most widespread first; characters as code points
    common_words: int  # how many of the words are used of enough patients to be shown
    vectors: dict[str, np.ndarray]
    several: bool = False  # whether a record may have several labels
    codes: dict[str, str] = field(default_factory=dict)  # of diagnoses, by their names
    about_denials: bool = False  # whether the labels rest on what is denied

    def scores(
        self, labels: np.ndarray, probabilities: np.ndarray, weights: np.ndarray
    ) -> LabelScores:
        return (LabelSetScores if self.several else LabelScores)(labels, probabilities, weights)

    def label_reader(self, population: NotesPopulation) -> LabelReader:
        return LabelReader(self.several, population.label_map, self.codes)

    def title_of(self, label: str) -> str:
        """A code with its commonest name."""
        return next(
            (f"{label} {name}" for name, code in self.codes.items() if code == label), label
        )

    @cached_property
    def labels(self) -> list[str]:
        """The classes as records spell them. A model of format 1 may have another Unicode form."""
        return list(map(normalise_label, self.classes))

    def encode(self, notes: Notes) -> Documents:
        numbers = {}
        for reading, entries in self.entries.items():
            lists = notes.read(reading)
            found = pc.index_in(lists.flatten(), pa.array(entries, lists.type.value_type))
            known = pc.add(found, pa.scalar(FIRST_WORD, pa.int32())).fill_null(UNKNOWN)
            numbers[reading] = pa.ListArray.from_arrays(offsets_of(lists), known)
        return Documents(notes.texts, notes.contexts, numbers)

    @property
    def _counted(self) -> str:
        """An earlier release's lexicon has no marked words."""
        return MARKED_WORDS if MARKED_WORDS in self.entries else WORDS

    @property
    def feature_names(self) -> list[str]:
        return self.entries[self._counted]

    def matrix(self, inputs: Documents) -> sparse.csr_matrix:
        offsets, words = inputs.ragged(self._counted)
        shape = len(inputs), FIRST_WORD + len(self.feature_names)
        counts = sparse.csr_matrix(
            (np.ones(len(words), np.float32), words, offsets), shape, copy=True
        )
        counts.sum_duplicates()
        return counts[:, FIRST_WORD:].log1p()

    def profile(self, inputs: Documents, probabilities: np.ndarray) -> Profile:
        words = inputs.ragged(WORDS)[1].clip(max=PROFILED_WORDS)
        return {
            "words": np.bincount(words, minlength=PROFILED_WORDS + 1),
            "scores": np.bincount(probabilities.argmax(axis=1), minlength=len(self.classes)),
        }

    def unknown_shares(self, profile: Profile) -> dict[str, float]:
        return {"of its words are unknown to the model": shares(profile)["words"][UNKNOWN]}

    def save(self, folder: AnyPath) -> None:
        names = "classes", "entries", "common_words", "several", "codes", "about_denials"
        lists = {name: getattr(self, name) for name in names}
        write_json(folder / "lexicon.json", lists)
        # The tab ends a term that would otherwise read as "term count".
        write(folder / DICTIONARY_FILE, "".join(f"{term}\t1\n" for term in self.terms).encode())
        write(folder / "vectors.safetensors", safetensors.numpy.save(self.vectors))

    @classmethod
    def load(cls, folder: AnyPath) -> "Lexicon":
        lines = (folder / DICTIONARY_FILE).read_bytes().decode().splitlines()
        return cls(
            terms=[line.partition("\t")[0] for line in lines],
            vectors=safetensors.numpy.load((folder / "vectors.safetensors").read_bytes()),
            **read_json(folder / "lexicon.json"),
        )
