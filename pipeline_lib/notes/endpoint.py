"""Labels from raw sections."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from pipeline_lib.errors import InputError
from pipeline_lib.interfaces.endpoint import Endpoint, Signature
from pipeline_lib.notes.corpus.contexts import contexts_of
from pipeline_lib.notes.features.readings import Notes
from pipeline_lib.notes.predictor import NotesPredictor
from pipeline_lib.sources.notes.record_text import has_clinical_text, text_and_outline
from pipeline_lib.study.notes import NotesPopulation


@dataclass(frozen=True)
class NotesEndpoint(Endpoint):
    predictor: NotesPredictor

    @property
    def _development(self) -> NotesPopulation:
        return self.predictor.study.populations[self.predictor.study.development]

    def signature(self) -> Signature:
        columns = self._development.text_columns
        example = pd.DataFrame({name: ["示例文本"] for name in columns})
        return Signature(example, columns, self.predictor.schema)

    def predict(self, raw: pd.DataFrame) -> pd.DataFrame:
        """A row for each row of `raw`, in order. One with no clinical text gets no label."""
        predictor, like = self.predictor, self._development
        sections = like.text_columns
        if raw.columns.intersection(sections).empty:
            raise InputError(f"The input needs at least one of the columns {', '.join(sections)}.")
        cells = raw.reindex(columns=sections).astype("string[python]")
        texts, outlines = text_and_outline(
            {name: pa.array(cells[name], "str") for name in sections}, like.headings
        )
        rows = np.flatnonzero(has_clinical_text(texts))
        texts, outlines = texts.take(rows), outlines.take(rows)
        notes = Notes(texts, predictor.segment(texts), contexts_of(texts, outlines))
        inputs = predictor.encoder.encode(notes)
        frame = predictor.predictions(inputs, predictor.probabilities(inputs)).to_pandas()
        return frame.set_axis(rows).reindex(range(len(raw))).set_axis(raw.index)
