"""A trained notes model."""

from typing import Any

import numpy as np
import pyarrow as pa

from pipeline_lib.errors import InputError
from pipeline_lib.evaluation.abstention import least_confidence
from pipeline_lib.notes.features.lexicon import DICTIONARY_FILE, Documents, Lexicon
from pipeline_lib.notes.label_columns import label_columns
from pipeline_lib.notes.models.base import new_learner
from pipeline_lib.notes.models.registry import MODELS
from pipeline_lib.notes.study import NotesStudy
from pipeline_lib.runtime.storage import AnyPath
from pipeline_lib.serving.predictor import Predictor
from pipeline_lib.study.models import ModelSettings
from pipeline_lib.study.notes import Dictionary
from pipeline_lib.training.learner import Learner

_ADDED = {"negation": False, "sums": 0}


def in_todays_keys(stored: dict[str, Any]) -> dict[str, Any]:
    """A model that was stored before a setting existed goes without what that adds."""
    models = dict(stored["models"])
    for name, block in models.items():
        if "plugin" not in block:
            keys = MODELS[block["model"]].model_fields.keys() & _ADDED
            models[name] = {key: _ADDED[key] for key in keys} | block
    return stored | {"models": models}


class NotesPredictor(Predictor[Documents]):
    study: NotesStudy
    encoder: Lexicon

    def __init__(self, folder: AnyPath, model: dict[str, Any], study: NotesStudy) -> None:
        self.encoder = Lexicon.load(folder / "encoder")
        # The model's own copy, since the user's file may have changed or gone.
        dictionary = Dictionary(files=[str(folder / "encoder" / DICTIONARY_FILE)], mine=False)
        self.study = study.model_copy(update={"dictionary": dictionary})
        self._least_confidences = model.get("least_confidences")
        super().__init__(folder, model)

    def _new_learner(self, settings: ModelSettings) -> Learner[Documents]:
        return new_learner(settings, self.encoder)

    def segment(self, texts: pa.Array) -> pa.Array:
        from pipeline_lib.notes.corpus.segment import segmenter_for

        return segmenter_for(tuple(self.encoder.terms), self.study.segmenter).cut_all(texts)

    @property
    def least_confidence(self) -> float | None:
        """Below this the model is unsure. None if the study names no precision."""
        if not self.study.unsure:
            return None
        if not self._least_confidences:
            raise InputError("This model has no threshold for `unsure`. Train a new one.")
        return least_confidence(self._least_confidences, self.study.unsure.precision)

    @property
    def schema(self) -> pa.Schema:
        """Of the predictions."""
        labels = self.labels_of(np.zeros((0, len(self.encoder.classes))))
        return labels.schema.append(pa.field("unknown_share", "double"))

    def predictions(self, inputs: Documents, probabilities: np.ndarray) -> pa.Table:
        unknown = pa.array(inputs.unknown_shares, "double")
        return self.labels_of(probabilities).append_column("unknown_share", unknown)

    def labels_of(self, probabilities: np.ndarray) -> pa.Table:
        encoder = self.encoder
        return label_columns(probabilities, encoder.classes, encoder.several, self.least_confidence)
