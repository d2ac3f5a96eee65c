"""One record's diagnosis, with the phrases behind it highlighted."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow.compute as pc

from pipeline_lib.errors import InputError
from pipeline_lib.notes.phrases import phrases_behind
from pipeline_lib.notes.predictor import NotesPredictor
from pipeline_lib.report.html import render_page
from pipeline_lib.runtime.tables import Tables
from pipeline_lib.sources.notes.record_text import read_outline


def explain(
    predictor: NotesPredictor, population: str, tables: Tables, record: str, title: str
) -> tuple[dict[str, Any], bytes]:
    found = tables["corpus"].read(["text", "tokens"], filters=pc.field("id") == record)
    if len(found) != 1:
        raise InputError(f"{len(found)} records of '{population}' have that id and some text.")
    [phrases] = phrases_behind(predictor, found)
    strongest, against = phrases.strongest(8), phrases.strongest(4, -1)
    strengths = np.zeros(len(phrases.words))
    for span, effect in [*against, *strongest]:
        strengths[span] = effect / np.abs(phrases.effects).max()
    top = np.argsort(-phrases.probabilities, kind="stable")[:3]
    classes, shares = predictor.encoder.classes, predictor.profile["scores"]
    labels = [(classes[at], float(phrases.probabilities[at]), shares[at]) for at in top]

    def factors(spans: list[tuple[slice, float]]) -> dict[str, float]:
        by_text: dict[str, float] = {}
        for span, effect in spans:
            by_text.setdefault(phrases.text_of(span), math.exp(effect))
        return by_text

    its_own = (pc.field("id") == record) & (pc.field("text") == found["text"][0].as_py())
    outline = tables["records"].read(["outline"], filters=its_own)["outline"][0].as_py()
    result = {"reasons": factors(strongest), "against": factors(against)}
    page = render_page(
        "notes/report/templates/record.html",
        title,
        labels=labels,
        sections=list(_in_sections(phrases.words, strengths.tolist(), read_outline(outline))),
        **result,
    )
    return {"label": labels[0][0], "probability": labels[0][1], **result}, page


def _in_sections(
    words: list[str], strengths: list[float], outline: list[tuple[str, int]]
) -> Iterator[tuple[str, list[tuple[str, float]]]]:
    ends = np.cumsum([length + 1 for _, length in outline])  # a space follows each section
    places = ends.searchsorted(np.cumsum([0, *map(len, words)])[:-1], "right")
    for at, (heading, _) in enumerate(outline):
        yield heading, [(words[n], strengths[n]) for n in np.flatnonzero(places == at)]
