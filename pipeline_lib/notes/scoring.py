"""Labels for records, from the scoring corpus or from raw sections."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import pyarrow as pa

from pipeline_lib.errors import InputError
from pipeline_lib.notes.segment import segmenter_for
from pipeline_lib.sources.record_text import record_text
from pipeline_lib.sources.sieve import schema
from pipeline_lib.study.notes import NotesPopulation

if TYPE_CHECKING:
    from pipeline_lib.predictor import Predictor

RANKS = ["", "_2", "_3"]
SCORES = schema(
    id="str",
    **{
        f"{name}{rank}": kind
        for rank in RANKS
        for name, kind in [("label", "str"), ("probability", "double")]
    },
    unknown_share="double",
)
PREDICTIONS = SCORES.remove(0)


def score(predictor: "Predictor", rows: pa.Table) -> pa.Table:
    inputs = predictor.encoder.encode(
        rows["text"].combine_chunks(), rows["tokens"].combine_chunks()
    )
    probabilities = predictor.probabilities(inputs)
    ranking = np.argsort(-probabilities, axis=1, kind="stable")
    classes, columns = pa.array(predictor.encoder.classes), []
    for rank in range(len(RANKS)):
        if rank < len(classes):
            label = ranking[:, rank]
            columns += [classes.take(label), probabilities[np.arange(len(rows)), label]]
        else:
            columns += [pa.nulls(len(rows))] * 2
    return pa.table([rows["id"], *columns, inputs.unknown_shares], SCORES.names).cast(SCORES)


def predict(predictor: "Predictor", raw: pd.DataFrame, like: NotesPopulation) -> pd.DataFrame:
    """A row for each row of `raw`, in order. One with no text gets no label."""
    sections = like.text_columns
    if raw.columns.intersection(sections).empty:
        raise InputError(f"The input needs at least one of the columns {', '.join(sections)}.")
    cells = raw.reindex(columns=sections).astype("string")
    texts = record_text({name: pa.array(cells[name], "str") for name in sections}, like.headings)
    written = np.flatnonzero(texts.is_valid())
    texts = texts.take(written)
    tokens = segmenter_for(tuple(predictor.encoder.terms)).cut_all(texts)
    scores = score(predictor, pa.table({"id": written, "text": texts, "tokens": tokens}))
    frame = scores.select(PREDICTIONS.names).to_pandas().set_axis(written)
    return frame.reindex(range(len(raw))).set_axis(raw.index)
