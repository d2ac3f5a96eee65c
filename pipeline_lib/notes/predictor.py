"""A trained notes model."""

import re
from typing import Any

import numpy as np
import pyarrow as pa

from pipeline_lib.errors import InputError
from pipeline_lib.evaluation.abstention import least_confidence
from pipeline_lib.notes.features.lexicon import DICTIONARY_FILE, Documents, Lexicon
from pipeline_lib.notes.models.base import new_learner
from pipeline_lib.notes.models.registry import MODELS
from pipeline_lib.notes.study import NotesStudy
from pipeline_lib.runtime.storage import AnyPath
from pipeline_lib.serving.predictor import Predictor
from pipeline_lib.study.models import ModelSettings
from pipeline_lib.study.notes import Dictionary
from pipeline_lib.training.label_sets import given
from pipeline_lib.training.learner import Learner

UNSURE = "unsure"
BETWEEN_LABELS = "; "
_ADDED = {"negation": False, "sums": 0}


def labels_listed(cell: str) -> list[str]:
    """Of the column `labels`. A label has a semicolon only within brackets."""
    return re.split(rf"{BETWEEN_LABELS}(?![^(]*\))", cell)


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
        classes, several = self.encoder.classes, self.encoder.several
        order, columns = np.argsort(-probabilities, axis=1, kind="stable"), {}
        ranked = np.take_along_axis(probabilities, order, axis=1)
        for at, suffix in enumerate([""] if several else ["", "_2", "_3"]):
            exists, nothing = at < len(classes), pa.nulls(len(order))
            columns[f"label{suffix}"] = pa.array(classes).take(order[:, at]) if exists else nothing
            columns[f"probability{suffix}"] = ranked[:, at] if exists else nothing

        def listed(chosen: np.ndarray, otherwise: str | None) -> pa.Array:
            """The chosen labels are always the likeliest."""
            rows = (own[:count] for own, count in zip(order, chosen.sum(axis=1), strict=True))
            return pa.array(
                [BETWEEN_LABELS.join(classes[n] for n in row) or otherwise for row in rows], "str"
            )

        answers = given(ranked) if several else np.arange(len(classes)) == np.zeros((len(order), 1))
        if several:
            columns["labels"] = listed(answers, None)
        if (least := self.least_confidence) is not None:
            columns["answer"] = listed(answers & (ranked >= least), UNSURE)
        if several:
            columns |= {
                f"probability_{name}": probabilities[:, n] for n, name in enumerate(classes)
            }
        types = {name: "double" if name.startswith("probability") else "str" for name in columns}
        return pa.table(columns).cast(pa.schema(types))
