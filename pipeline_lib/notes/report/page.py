"""A notes study's report. The layout and the prose are in `templates`."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from markupsafe import Markup

from pipeline_lib.evaluation.metrics import LabelScores
from pipeline_lib.notes.corpus.leaks import MAX_SHARE_NAMED, share_naming_their_label
from pipeline_lib.notes.corpus.stages import describe_corpus
from pipeline_lib.notes.features.examples import RARE
from pipeline_lib.notes.features.lexicon import Documents, Lexicon
from pipeline_lib.notes.predictor import NotesPredictor
from pipeline_lib.privacy import (
    SMALL_COUNT,
    as_text,
    hidden_parts,
    masked,
    rounded,
    rounded_count,
    rounded_parts,
)
from pipeline_lib.report.plots import binned, curves, heatmap
from pipeline_lib.report.results import Figures, Report, RunResults, key_of

METRICS = ["accuracy", "macro_f1", "weighted_f1", "top3_accuracy"]
METRICS += ["macro_precision", "macro_recall", "weighted_precision", "weighted_recall"]
MAX_CLASSES = 80  # in a confusion matrix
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
        METRICS,
        encoder=results.model.encoder,
        max_share_named=MAX_SHARE_NAMED,
        populations={n: describe_corpus(own).splitlines() for n, own in results.tables.items()},
        sets=list(_summaries(results, figures)),
        confidence=_confidence(results, figures),
        by_label=list(_by_label(results, figures)),
        neighbours=_neighbours(results.model.encoder),
    )
    return Report(page, figures)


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


def _by_label(
    results: NotesResults, figures: Figures
) -> Iterator[tuple[str, list[list[Any]], list[Markup]]]:
    for name, assessment in results.whole_sets.items():
        scores = assessment.scores[results.best]
        assert isinstance(scores, LabelScores)
        unknown = assessment.on.facts.get("unknown_labels", {})
        names = [*results.model.encoder.classes, *(label for label in unknown if label != RARE)]
        each = scores.by_class(scores.weights)
        support = np.append(each.pop("support"), np.zeros(len(names))).astype(int)[: len(names)]
        order = [at for at in np.argsort(-support, kind="stable") if support[at]]
        counts = {names[at]: int(support[at]) for at in order} | {RARE: unknown.get(RARE, 0)}
        sizes, hidden, rows = rounded_parts(counts), hidden_parts(counts), []
        for at in order:
            shown = rounded({m: each[m][at] for m in each if names[at] not in hidden})
            rows.append([names[at], sizes[names[at]], *shown.values()])
            figures[f"{name}/f1/{key_of(names[at])}"] = shown.get("f1")
        rows += [[RARE, sizes[RARE]]] if counts[RARE] else []
        yield name, rows, _confusion(scores, names, order[:MAX_CLASSES])


def _confusion(scores: LabelScores, names: list[str], order: list[int]) -> list[Markup]:
    if not order:
        return []
    counts = np.zeros((len(names), len(names)))
    named = scores.labels < len(names)
    np.add.at(counts, (scores.labels[named], scores.ranking[named, 0]), 1)
    guessed = [at for at in np.flatnonzero(counts.sum(axis=0) > SMALL_COUNT) if at not in order]
    columns = [*order, *map(int, guessed)][:MAX_CLASSES]
    cells = counts[order][:, columns]
    axes = [names[at] for at in order], [names[at] for at in columns]
    return [
        heatmap(values, cells, *axes, title=title, xlabel="predicted", ylabel="true")
        for title, values in [
            ("Records", cells),
            ("Share of each true label", cells / counts[order].sum(axis=1)[:, None]),
        ]
    ]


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
