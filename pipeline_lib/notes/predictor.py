"""A trained notes model."""

from typing import Any

import numpy as np
import pyarrow as pa

from pipeline_lib.notes.features.lexicon import DICTIONARY_FILE, Documents, Lexicon
from pipeline_lib.notes.models.base import new_learner
from pipeline_lib.notes.study import NotesStudy
from pipeline_lib.runtime.storage import AnyPath
from pipeline_lib.serving.predictor import Predictor
from pipeline_lib.sources.validation import schema
from pipeline_lib.study.models import ModelSettings
from pipeline_lib.study.notes import Dictionary
from pipeline_lib.training.learner import Learner

PREDICTIONS = schema(
    label="str",
    probability="double",
    label_2="str",
    probability_2="double",
    label_3="str",
    probability_3="double",
    unknown_share="double",
)


class NotesPredictor(Predictor[Documents]):
    study: NotesStudy
    encoder: Lexicon

    def __init__(self, folder: AnyPath, model: dict[str, Any], study: NotesStudy) -> None:
        self.encoder = Lexicon.load(folder / "encoder")
        # The model's own copy, since the user's file may have changed or gone.
        dictionary = Dictionary(files=[str(folder / "encoder" / DICTIONARY_FILE)], mine=False)
        self.study = study.model_copy(update={"dictionary": dictionary})
        super().__init__(folder, model)

    def _new_learner(self, settings: ModelSettings) -> Learner[Documents]:
        return new_learner(settings, self.encoder)

    def segment(self, texts: pa.Array) -> pa.Array:
        from pipeline_lib.notes.corpus.segment import segmenter_for

        return segmenter_for(tuple(self.encoder.terms), self.study.segmenter).cut_all(texts)

    def top_three(self, inputs: Documents, probabilities: np.ndarray) -> pa.Table:
        ranking = np.argsort(-probabilities, axis=1, kind="stable")[:, :3]
        classes, columns = pa.array(self.encoder.classes), []
        for label in ranking.T:
            columns += [classes.take(label), probabilities[np.arange(len(inputs)), label]]
        columns += [pa.nulls(len(inputs))] * (6 - len(columns))  # with two labels there is no third
        return pa.table([*columns, inputs.unknown_shares], PREDICTIONS.names).cast(PREDICTIONS)
