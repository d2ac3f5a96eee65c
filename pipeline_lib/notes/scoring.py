"""Labels for records, from the scoring corpus or from raw sections."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import pyarrow as pa

from pipeline_lib.errors import InputError
from pipeline_lib.evaluation.drift import Profile
from pipeline_lib.notes.corpus.segment import segmenter_for
from pipeline_lib.notes.features.lexicon import Documents
from pipeline_lib.notes.phrases import phrases_behind
from pipeline_lib.sources.notes.record_text import record_text
from pipeline_lib.sources.validation import schema
from pipeline_lib.study.notes import NotesPopulation, NotesStudy

if TYPE_CHECKING:
    from pipeline_lib.serving.predictor import Predictor

SCORES = schema(
    id="str",
    label="str",
    probability="double",
    label_2="str",
    probability_2="double",
    label_3="str",
    probability_3="double",
    unknown_share="double",
)
PREDICTIONS = SCORES.remove(0)


def segment(predictor: "Predictor", texts: pa.Array) -> pa.Array:
    assert isinstance(predictor.study, NotesStudy)
    return segmenter_for(tuple(predictor.encoder.terms), predictor.study.segmenter).cut_all(texts)


def _top_three(predictor: "Predictor", inputs: Documents, probabilities: np.ndarray) -> pa.Table:
    ranking = np.argsort(-probabilities, axis=1, kind="stable")[:, :3]
    classes, columns = pa.array(predictor.encoder.classes), []
    for label in ranking.T:
        columns += [classes.take(label), probabilities[np.arange(len(inputs)), label]]
    columns += [pa.nulls(len(inputs))] * (6 - len(columns))  # with two labels there is no third
    return pa.table([*columns, inputs.unknown_shares], PREDICTIONS.names).cast(PREDICTIONS)


def score(predictor: "Predictor", rows: pa.Table, reasons: int) -> tuple[pa.Table, Profile]:
    texts, tokens = rows["text"].combine_chunks(), rows["tokens"].combine_chunks()
    inputs = predictor.encoder.encode(texts, tokens)
    probabilities = predictor.probabilities(inputs)
    scores = (
        _top_three(predictor, inputs, probabilities).add_column(0, "id", rows["id"]).cast(SCORES)
    )
    if reasons:
        found = [phrases.top(reasons) for phrases in phrases_behind(predictor, rows)]
        scores = scores.append_column("reasons", pa.array(["; ".join(top) for top in found], "str"))
    return scores, predictor.encoder.profile(inputs, probabilities)


def predict(predictor: "Predictor", raw: pd.DataFrame, like: NotesPopulation) -> pd.DataFrame:
    """A row for each row of `raw`, in order. One with no text gets no label."""
    sections = like.text_columns
    if raw.columns.intersection(sections).empty:
        raise InputError(f"The input needs at least one of the columns {', '.join(sections)}.")
    cells = raw.reindex(columns=sections).astype("string")
    texts = record_text({name: pa.array(cells[name], "str") for name in sections}, like.headings)
    inputs = predictor.encoder.encode(texts.drop_null(), segment(predictor, texts.drop_null()))
    frame = _top_three(predictor, inputs, predictor.probabilities(inputs)).to_pandas()
    return (
        frame.set_axis(np.flatnonzero(texts.is_valid()))
        .reindex(range(len(raw)))
        .set_axis(raw.index)
    )
