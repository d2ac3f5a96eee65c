"""One record's diagnosis, with the phrases behind it highlighted."""

import math
from typing import Any

import numpy as np
import pyarrow.compute as pc
from markupsafe import Markup

from pipeline_lib.errors import InputError
from pipeline_lib.kind import Kind, Tables
from pipeline_lib.notes.phrases import phrases_behind
from pipeline_lib.report.html import Section, table, tag
from pipeline_lib.runtime.engines import Engine
from pipeline_lib.serving.predictor import Predictor


def explain(
    kind: Kind, predictor: Predictor, population: str, tables: Tables, record: str, engine: Engine
) -> tuple[dict[str, Any], list[Section]]:
    found = tables["corpus"].read(["text", "tokens"], filters=pc.field("id") == record)
    if len(found) != 1:
        raise InputError(f"{len(found)} records of '{population}' have that id and some text.")
    [phrases] = phrases_behind(predictor, found)
    strongest, words = phrases.strongest(8), list[str](phrases.words)
    factors: dict[str, float] = {}
    for span, effect in strongest:
        factors.setdefault(phrases.text_of(span), math.exp(effect))
    for span, effect in strongest:
        mark = Markup('<mark style="background: rgb(255 170 0 / {:.2f})">{}</mark>')
        words[span] = [
            mark.format(0.1 + 0.8 * effect / strongest[0][1], word) for word in words[span]
        ]
    top = np.argsort(-phrases.probabilities, kind="stable")[:3]
    labels = {predictor.encoder.classes[at]: float(phrases.probabilities[at]) for at in top}

    label, probability = next(iter(labels.items()))
    sections = [
        Section("Most likely labels").add(table(["label", "probability"], list(labels.items()))),
        Section(f"The phrases behind {label}").add(
            tag("p", *words, style="note"),
            "Each phrase multiplies the label's odds by its factor, compared with the text "
            "without it.",
            table(
                ["phrase", "odds ×"], [[text, f"{factor:.2f}"] for text, factor in factors.items()]
            ),
        ),
    ]
    return {"label": label, "probability": probability, "reasons": factors}, sections
