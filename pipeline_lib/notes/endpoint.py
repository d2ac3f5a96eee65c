"""Labels from raw sections."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from pipeline_lib.errors import InputError
from pipeline_lib.interfaces.endpoint import Endpoint, Signature
from pipeline_lib.notes.predictor import PREDICTIONS, NotesPredictor
from pipeline_lib.sources.notes.record_text import record_text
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
        return Signature(example, columns, PREDICTIONS)

    def predict(self, raw: pd.DataFrame) -> pd.DataFrame:
        """A row for each row of `raw`, in order. One with no text gets no label."""
        predictor, like = self.predictor, self._development
        sections = like.text_columns
        if raw.columns.intersection(sections).empty:
            raise InputError(f"The input needs at least one of the columns {', '.join(sections)}.")
        cells = raw.reindex(columns=sections).astype("string[python]")
        texts = record_text(
            {name: pa.array(cells[name], "str") for name in sections}, like.headings
        )
        inputs = predictor.encoder.encode(texts.drop_null(), predictor.segment(texts.drop_null()))
        frame = predictor.top_three(inputs, predictor.probabilities(inputs)).to_pandas()
        return (
            frame.set_axis(np.flatnonzero(texts.is_valid()))
            .reindex(range(len(raw)))
            .set_axis(raw.index)
        )
