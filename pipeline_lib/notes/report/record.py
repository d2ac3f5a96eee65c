"""One record's diagnosis, with the phrases behind it highlighted."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow.compute as pc

from pipeline_lib.errors import InputError
from pipeline_lib.notes.corpus.contexts import DENIED
from pipeline_lib.notes.phrases import Phrases, phrases_behind
from pipeline_lib.notes.predictor import NotesPredictor
from pipeline_lib.report.html import render_page
from pipeline_lib.runtime.tables import Tables
from pipeline_lib.sources.notes.record_text import read_outline
from pipeline_lib.training.label_sets import given


def explain(
    predictor: NotesPredictor, population: str, tables: Tables, record: str, title: str
) -> tuple[dict[str, Any], bytes]:
    found = tables["corpus"].read(["text", "tokens", "contexts"], filters=pc.field("id") == record)
    if len(found) != 1:
        raise InputError(f"{len(found)} records of '{population}' have that id and clinical text.")
    [phrases] = phrases_behind(predictor, found)
    strongest, against = phrases.strongest(8), phrases.strongest(4, -1)
    strengths = np.zeros(len(phrases.words))
    for span, effect in [*against, *strongest]:
        strengths[span] = effect / np.abs(phrases.effects).max()
    encoder, shares = predictor.encoder, predictor.profile["scores"]
    [said] = predictor.labels_of(phrases.probabilities[None]).to_pylist()
    said = {key: said[key] for key in ("label", "probability", "labels", "answer") if key in said}
    shown = 3 + encoder.several * int(given(phrases.probabilities[None]).sum())
    labels = [
        (encoder.title_of(encoder.classes[at]), float(phrases.probabilities[at]), shares[at])
        for at in np.argsort(-phrases.probabilities, kind="stable")[:shown]
    ]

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
        said=said,
        sections=list(_in_sections(phrases, strengths.tolist(), read_outline(outline))),
        **result,
    )
    return said | result, page


def _in_sections(
    phrases: Phrases, strengths: list[float], outline: list[tuple[str, int]]
) -> Iterator[tuple[str, list[tuple[str, float, bool]]]]:
    """Each word with its strength, and whether it is denied."""
    words = phrases.words
    ends = np.cumsum([length + 1 for _, length in outline])  # a space follows each section
    places = ends.searchsorted(np.cumsum([0, *map(len, words)])[:-1], "right")
    for at, (heading, _) in enumerate(outline):
        yield (
            heading,
            [
                (words[n], strengths[n], phrases.contexts[n] == DENIED)
                for n in np.flatnonzero(places == at)
            ],
        )
