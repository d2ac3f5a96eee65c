"""The notes networks as learners."""

import re

import numpy as np
import torch
from torch import nn

from pipeline_lib.notes.features.lexicon import Documents
from pipeline_lib.notes.features.special_tokens import FIRST_WORD
from pipeline_lib.notes.models.batches import Layout, Texts
from pipeline_lib.notes.models.cnn import TextCnn
from pipeline_lib.notes.models.sequence import SequenceNetwork
from pipeline_lib.training.network import NetworkLearner

# The spread of the vectors that fine-tuning starts from, whatever the corpus made of them.
VECTOR_SCALE = 0.2


class CnnLearner(NetworkLearner):
    @property
    def readings(self) -> list[str]:
        return ["words", "characters"] if self.settings.characters else ["words"]

    def starting_vectors(self, reading: str) -> np.ndarray:
        vectors = self.encoder.vectors[reading]
        if len(vectors) > 1:
            vectors = (vectors - vectors.mean(axis=0)) * (VECTOR_SCALE / vectors.std())
        return np.pad(vectors, [(FIRST_WORD, 0), (0, 0)])

    def new_network(self) -> nn.Module:
        shape = self.settings.model_dump(include={"windows", "maps", "dropout", "word_dropout"})
        channels = [self.starting_vectors(reading) for reading in self.readings]
        return TextCnn(channels, len(self.encoder.classes), **shape)

    def layout(self) -> Layout:
        settings, widest = self.settings, max(self.settings.windows)
        length = settings.length and max(settings.length, widest)
        return Layout(length, settings.padding == "head", settings.truncation == "head", widest)

    def batches(self, inputs: Documents, device: torch.device) -> Texts:
        return Texts([inputs.ragged(reading) for reading in self.readings], self.layout(), device)


class SequenceLearner(CnnLearner):
    def new_network(self) -> nn.Module:
        """The name gives the layers: cnn3, lstm2, cnn_gru1."""
        name = re.fullmatch(r"(cnn_)?(cnn|lstm|gru)(\d)", self.settings.model)
        assert name is not None
        cell, depth = None if name[2] == "cnn" else name[2], int(name[3])
        return SequenceNetwork(
            self.starting_vectors("words"),
            len(self.encoder.classes),
            convolutions=int(bool(name[1])) if cell else depth,
            cell=cell,
            layers=depth,
            window=self.settings.windows[0],
            **self.settings.model_dump(include={"maps", "hidden_size", "dropout"}),
        )

    def layout(self) -> Layout:
        return Layout(
            self.settings.length, False, self.settings.truncation == "head", margin=0, trimmed=True
        )
