"""A notes study's report. The layout and the prose are in `templates`."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from markupsafe import Markup

from pipeline_lib.evaluation.assessment import Assessment
from pipeline_lib.notes.corpus.leaks import MAX_SHARE_NAMED, share_naming_their_label
from pipeline_lib.notes.corpus.stages import describe_corpus
from pipeline_lib.notes.features.lexicon import Documents, Lexicon
from pipeline_lib.notes.predictor import NotesPredictor
from pipeline_lib.notes.report.labels import by_label
from pipeline_lib.privacy import (
    WITHHELD,
    as_text,
    masked,
    rounded,
    rounded_count,
)
from pipeline_lib.report.html import Estimate, title_of
from pipeline_lib.report.plots import binned, curves
from pipeline_lib.report.results import Figures, Report, RunResults, estimate, is_withheld
from pipeline_lib.runtime.tables import Summary

LEADERBOARD = [
    ["accuracy", "macro_f1"],
    ["weighted_f1", "top3_accuracy"],
    ["macro_precision", "macro_recall", "weighted_precision", "weighted_recall"],
]
NotesResults = RunResults[NotesPredictor, Documents]


class SetSummary(NamedTuple):
    name: str
    records: str
    median_length: float
    unknown_words: float
    naming_their_label: float
    of_unknown_labels: str


class Confidence(NamedTuple):
    errors: dict[str, float]
    charts: list[Markup]
    rows: list[list[Any]]


def report(results: NotesResults) -> Report:
    figures: Figures = {}
    page = results.render(
        "notes/report/templates/run.html",
        LEADERBOARD,
        partial(_headlines, results.best),
        {name: _period(own["corpus"].summary) for name, own in results.tables.items()},
        encoder=results.model.encoder,
        max_share_named=MAX_SHARE_NAMED,
        populations={n: describe_corpus(own).splitlines() for n, own in results.tables.items()},
        sets=list(_summaries(results, figures)),
        confidence=_confidence(results, figures),
        by_label=[
            by_label(name, one, results.model, figures) for name, one in results.whole_sets.items()
        ],
        neighbours=_neighbours(results.model.encoder),
    )
    return Report(page, figures)


def _headlines(best: str, assessment: Assessment) -> dict[str, str | Estimate]:
    commonest = Estimate(assessment.scores[best].chance()[1], form=".2f")
    return {
        "accuracy": estimate(assessment, best, "accuracy"),
        "commonest label alone": WITHHELD if is_withheld(assessment) else commonest,
        **{title_of(m): estimate(assessment, best, m) for m in ("macro_f1", "top3_accuracy")},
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
            named,
            rounded_count(sum(tested.facts.get("unknown_labels", {}).values())),
        )


def _confidence(results: NotesResults, figures: Figures) -> Confidence:
    errors, calibration, coverage = {}, {}, {}
    shares, rows, ends = np.linspace(0.1, 1, 19), [], np.array([0.0, 1.0])
    for name, assessment in results.whole_sets.items():
        scores = assessment.scores[results.best]
        confidence = scores.probabilities.max(axis=1)
        right = scores.probabilities.argmax(axis=1) == scores.labels
        calibration[name] = binned(confidence, right)
        error = float(np.abs(np.subtract(*calibration[name])).mean())
        order = np.argsort(-confidence, kind="stable")
        accuracy = right[order].cumsum() / np.arange(1, len(order) + 1)
        last = (shares * len(order)).round().astype(int).clip(1) - 1
        coverage[name] = shares, accuracy[last]
        rows += [
            [name, f"{shares[at]:.0%}", confidence[order[last[at]]], accuracy[last[at]]]
            for at in (8, 14, 16, 18)
        ]
        errors[name] = figures[f"{name}/calibration_error"] = error
    if not errors:
        return Confidence({}, [], [])
    charts = [
        curves(calibration, {"perfect": (ends, ends)}, "o", xlabel="confidence", ylabel="accuracy"),
        curves(coverage, {}, xlabel="share of records answered", ylabel="accuracy"),
    ]
    return Confidence(errors, charts, rows)


def _neighbours(encoder: Lexicon) -> list[list[str]]:
    words = encoder.entries["words"][: encoder.common_words]
    shown_at = [at for at, word in enumerate(words) if len(word) > 1 and word.isalpha()]
    if "words" not in encoder.vectors or len(shown_at) < 2:
        return []
    vectors = encoder.vectors["words"][shown_at]
    vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    rows = []
    for row, similarity in enumerate(vectors[:20] @ vectors.T):
        nearest = np.argsort(-similarity, kind="stable")[1:7]
        rows.append(
            [
                words[shown_at[row]],
                ", ".join(f"{words[shown_at[n]]} {similarity[n]:.2f}" for n in nearest),
            ]
        )
    return rows
