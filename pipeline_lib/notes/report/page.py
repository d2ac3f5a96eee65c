"""A notes study's report. The layout and the prose are in `templates`."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from pipeline_lib.evaluation.assessment import Assessment
from pipeline_lib.notes.corpus.contexts import denied_share
from pipeline_lib.notes.corpus.leaks import MAX_SHARE_NAMED, share_naming_their_label
from pipeline_lib.notes.corpus.stages import describe_corpus
from pipeline_lib.notes.features.lexicon import Documents, Lexicon
from pipeline_lib.notes.features.readings import MARKED_WORDS, WORDS
from pipeline_lib.notes.predictor import NotesPredictor
from pipeline_lib.notes.report.confidence import confidence
from pipeline_lib.notes.report.labels import by_label
from pipeline_lib.privacy import (
    WITHHELD,
    as_text,
    masked,
    rounded,
    rounded_count,
)
from pipeline_lib.report.html import Estimate, title_of
from pipeline_lib.report.results import Figures, Report, RunResults, estimate, is_withheld
from pipeline_lib.runtime.tables import Summary

LEADERBOARD = [
    ["accuracy", "macro_f1"],
    ["weighted_f1", "top3_accuracy"],
    ["macro_precision", "macro_recall", "weighted_precision", "weighted_recall"],
]
LEADERBOARD_OF_SEVERAL = [
    ["micro_f1", "macro_f1"],
    ["weighted_f1", "exact_match"],
    ["micro_precision", "micro_recall", "macro_precision", "macro_recall"],
]
NotesResults = RunResults[NotesPredictor, Documents]


class SetSummary(NamedTuple):
    name: str
    records: str
    median_length: float
    unknown_words: float
    denied: float
    naming_their_label: float
    of_unknown_labels: str


def report(results: NotesResults) -> Report:
    figures: Figures = {}
    page = results.render(
        "notes/report/templates/run.html",
        LEADERBOARD_OF_SEVERAL if results.model.encoder.several else LEADERBOARD,
        partial(_headlines, results.model),
        {name: _period(own["corpus"].summary) for name, own in results.tables.items()},
        encoder=results.model.encoder,
        max_share_named=MAX_SHARE_NAMED,
        populations={n: describe_corpus(own).splitlines() for n, own in results.tables.items()},
        sets=list(_summaries(results, figures)),
        confidence=confidence(results.whole_sets, results.model, figures),
        by_label=[
            by_label(name, one, results.model, figures) for name, one in results.whole_sets.items()
        ],
        neighbours=_neighbours(results.model.encoder),
    )
    return Report(page, figures)


def _headlines(model: NotesPredictor, assessment: Assessment) -> dict[str, str | Estimate]:
    first, chance = assessment.scores[model.name].chance()
    several = model.encoder.several
    others = "macro_f1", "exact_match" if several else "top3_accuracy"
    return {
        title_of(first): estimate(assessment, model.name, first),
        f"commonest label{'s' * several} alone": (
            WITHHELD if is_withheld(assessment) else Estimate(chance, form=".2f")
        ),
        **{title_of(metric): estimate(assessment, model.name, metric) for metric in others},
    }


def _period(corpus: Summary) -> str:
    return "records from {} to {}".format(*corpus["months"]) if corpus["months"] else "undated"


def _summaries(results: NotesResults, figures: Figures) -> Iterator[SetSummary]:
    for name, assessment in results.whole_sets.items():
        tested = assessment.on
        unknown = float(tested.examples.inputs.unknown_shares.mean())
        named = share_naming_their_label(tested.rows)
        figures[name] = rounded({"unknown_share": unknown, "label_in_text": named})
        yield SetSummary(
            name,
            as_text(masked(tested.facts)["rows"]),
            float(np.median(list(map(len, tested.rows["text"].to_pylist())))),
            unknown,
            denied_share(tested.rows["contexts"]),
            named,
            rounded_count(sum(tested.facts.get("unknown_labels", {}).values())),
        )


def _neighbours(encoder: Lexicon) -> list[list[str]]:
    reading = MARKED_WORDS if MARKED_WORDS in encoder.vectors else WORDS
    common = set(encoder.entries[WORDS][: encoder.common_words])
    shown: dict[str, int] = {
        word: at
        for at, word in enumerate(encoder.entries[reading])
        if word in common and len(word) > 1 and word.isalpha()
    }
    if reading not in encoder.vectors or len(shown) < 2:
        return []
    words, vectors = list(shown), encoder.vectors[reading][list(shown.values())]
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)

    def nearest(similarities: list[float]) -> str:
        ranked = sorted(zip(words, similarities, strict=True), key=lambda pair: -pair[1])
        return ", ".join(f"{word} {similarity:.2f}" for word, similarity in ranked[1:7])

    rows = (vectors[:20] @ vectors.T).tolist()
    return [[word, nearest(row)] for word, row in zip(words, rows, strict=False)]
