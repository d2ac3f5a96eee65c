"""The settings of the notes networks. Each network is in a file that needs only torch."""

import re
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationInfo,
    model_validator,
)

from pipeline_lib.notes.features.lexicon import Documents, Lexicon
from pipeline_lib.notes.features.readings import (
    CHARACTERS,
    MARKED_CHARACTERS,
    MARKED_WORDS,
    WORDS,
    is_marked,
)
from pipeline_lib.notes.features.special_tokens import FIRST_WORD
from pipeline_lib.notes.models.base import NotesModel
from pipeline_lib.study.models import ClassWeights, NetworkSettings
from pipeline_lib.study.settings import OneOrMore, Share, absolute_path
from pipeline_lib.training.learner import Learner

if TYPE_CHECKING:
    import torch
    from torch import nn

    from pipeline_lib.notes.models.batches import Layout, Texts

End = Literal["head", "tail"]
# The spread of the vectors that fine-tuning starts from, whatever the corpus made of them.
VECTOR_SCALE = 0.2
PAPER = {
    "windows": [7],
    "maps": 100,
    "dropout": 0.5,
    "optimizer": "adamax",
    "batch_size": 64,
    "length": 120,
    "padding": "head",
    "truncation": "tail",
    "stop_on": "macro_f1",
    "patience": 3,
    # What the paper does not have.
    "negation": False,
    "characters": False,
    "sums": 0,
    "word_dropout": 0,
    "weight_decay": 0,
    "averaging": 0,
    "class_weights": 0,
}


class CnnSettings(NetworkSettings, NotesModel):
    SPACE: ClassVar = {
        "maps": [64, 128, 192],
        "dropout": [0.3, 0.5, 0.7],
        "learning_rate": [0.001, 0.002, 0.004],
    }

    preset: Literal["paper"] | None = None
    windows: OneOrMore[PositiveInt] = [1, 2, 3]  # noqa: RUF012
    maps: PositiveInt = 128
    sums: NonNegativeInt = 128  # features that are summed over the tokens
    characters: bool = True
    negation: bool = True  # reads what is denied, and family history, as other tokens
    length: PositiveInt | None = None  # None reads each text whole
    padding: End = "head"
    truncation: End = "tail"
    dropout: Share = 0.5
    word_dropout: Share = 0.15
    batch_size: PositiveInt = 64
    learning_rate: PositiveFloat = 0.002
    weight_decay: NonNegativeFloat = 0.05
    patience: PositiveInt = 2
    class_weights: ClassWeights = 0.3  # the loss is least before rare labels are learnt

    @model_validator(mode="before")
    @classmethod
    def _preset(cls, block: Any) -> Any:
        preset = block.get("preset", cls.model_fields["preset"].default)
        return PAPER | block if preset == "paper" else block

    @property
    def readings(self) -> list[str]:
        both = [MARKED_WORDS, MARKED_CHARACTERS] if self.negation else [WORDS, CHARACTERS]
        return both if self.characters else both[:1]

    def network(self, encoder: Lexicon) -> "nn.Module":
        from pipeline_lib.notes.models.cnn import TextCnn

        shape = self.model_dump(include={"windows", "maps", "dropout", "word_dropout", "sums"})
        channels = [_starting_vectors(encoder, reading) for reading in self.readings]
        return TextCnn(channels, len(encoder.classes), **shape)

    def layout(self) -> "Layout":
        from pipeline_lib.notes.models.batches import Layout

        widest = max(self.windows)
        length = self.length and max(self.length, widest)
        return Layout(length, self.padding == "head", self.truncation == "head", widest)

    def batches(self, inputs: Documents, device: "torch.device") -> "Texts":
        from pipeline_lib.notes.models.batches import Texts

        return Texts([inputs.ragged(reading) for reading in self.readings], self.layout(), device)

    def learner(self, encoder: Lexicon) -> Learner[Documents]:
        from pipeline_lib.training.network import NetworkLearner

        return NetworkLearner(self, partial(self.network, encoder), self.batches)


class PaperCnnSettings(CnnSettings):
    preset: Literal["paper"] = "paper"


class SequenceSettings(PaperCnnSettings):
    """The deeper and the recurrent models of the paper's Table 5."""

    windows: Annotated[OneOrMore[PositiveInt], Field(max_length=1)]
    characters: Annotated[bool, Field(le=False)]
    sums: Annotated[int, Field(ge=0, le=0)]
    hidden_size: PositiveInt = 100
    max_gradient: PositiveFloat | None = 1

    def network(self, encoder: Lexicon) -> "nn.Module":
        """The name gives the layers: cnn3, lstm2, cnn_gru1."""
        from pipeline_lib.notes.models.sequence import SequenceNetwork

        name = re.fullmatch(r"(cnn_)?(cnn|lstm|gru)(\d)", self.model)
        assert name is not None
        cell, depth = None if name[2] == "cnn" else name[2], int(name[3])
        return SequenceNetwork(
            _starting_vectors(encoder, self.readings[0]),
            len(encoder.classes),
            convolutions=int(bool(name[1])) if cell else depth,
            cell=cell,
            layers=depth,
            window=self.windows[0],
            **self.model_dump(include={"maps", "hidden_size", "dropout"}),
        )

    def layout(self) -> "Layout":
        from pipeline_lib.notes.models.batches import Layout

        return Layout(self.length, False, self.truncation == "head", margin=0, trimmed=True)


class TransformerSettings(NetworkSettings, NotesModel):
    SPACE: ClassVar = {"learning_rate": [2e-5, 5e-5, 1e-4]}
    IS_EXTRA: ClassVar = True
    IS_COSTLY: ClassVar = True

    encoder: Annotated[str, Field(min_length=1)] = "google-bert/bert-base-chinese"  # or a folder
    layers: PositiveInt | None = None  # the first so many; None keeps all
    window: Annotated[int, Field(ge=16)] = 256  # in tokens
    dropout: Share = 0.1
    epochs: PositiveInt = 4
    batch_size: PositiveInt = 32
    learning_rate: PositiveFloat = 5e-5
    warmup: Share = 0.1
    mixed_precision: bool = True
    weight_decay: NonNegativeFloat = 0.01
    averaging: NonNegativeFloat = 0
    max_gradient: PositiveFloat | None = 1
    stop_on: Literal["loss", "macro_f1"] = "macro_f1"

    def located(self, info: ValidationInfo) -> Self:
        """A folder is found from the study file, as any path is."""
        if "://" in self.encoder:
            raise ValueError("`encoder` must be a name on Hugging Face or a local folder")
        path = absolute_path(self.encoder, info)
        is_folder = self.encoder.startswith((".", "/", "~")) or Path(path).is_dir()
        return self.changed({"encoder": path}) if is_folder else self

    def learner(self, encoder: Lexicon) -> Learner[Documents]:
        from pipeline_lib.notes.models.fine_tuning import TransformerLearner

        return TransformerLearner(self, len(encoder.classes))


def _starting_vectors(encoder: Lexicon, reading: str) -> np.ndarray:
    vectors = encoder.vectors[reading]
    if len(vectors) > 1:
        vectors = (vectors - vectors.mean(axis=0)) * (VECTOR_SCALE / vectors.std())
    if not encoder.about_denials:
        # A denied finding keeps the same company as the finding, so its vector would say the same.
        is_own = np.array([not is_marked(token) for token in encoder.entries[reading]], bool)
        vectors = vectors * is_own[:, None]
    return np.pad(vectors, [(FIRST_WORD, 0), (0, 0)])
