"""One record's diagnosis, with the phrases behind it highlighted."""

import math
from typing import Any

import numpy as np
import pyarrow.compute as pc

from pipeline_lib.errors import InputError
from pipeline_lib.notes.phrases import phrases_behind
from pipeline_lib.notes.predictor import NotesPredictor
from pipeline_lib.report.html import render_page
from pipeline_lib.runtime.tables import Tables


def explain(
    predictor: NotesPredictor, population: str, tables: Tables, record: str, title: str
) -> tuple[dict[str, Any], bytes]:
    found = tables["corpus"].read(["text", "tokens"], filters=pc.field("id") == record)
    if len(found) != 1:
        raise InputError(f"{len(found)} records of '{population}' have that id and some text.")
    [phrases] = phrases_behind(predictor, found)
    strongest, strengths = phrases.strongest(8), np.zeros(len(phrases.words))
    factors: dict[str, float] = {}
    for span, effect in strongest:
        factors.setdefault(phrases.text_of(span), math.exp(effect))
        strengths[span] = effect / strongest[0][1]
    top = np.argsort(-phrases.probabilities, kind="stable")[:3]
    labels = {predictor.encoder.classes[at]: float(phrases.probabilities[at]) for at in top}

    label, probability = next(iter(labels.items()))
    page = render_page(
        "notes/report/templates/record.html",
        title,
        labels=list(labels.items()),
        words=zip(phrases.words, strengths.tolist(), strict=True),
        factors=[[text, f"{factor:.2f}"] for text, factor in factors.items()],
    )
    return {"label": label, "probability": probability, "reasons": factors}, page
