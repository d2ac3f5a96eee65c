"""The sections of a notes study's report."""

import numpy as np
from markupsafe import Markup

from pipeline_lib.evaluation.assessment import Assessment
from pipeline_lib.evaluation.metrics import LabelScores
from pipeline_lib.notes.corpus.leaks import MAX_SHARE_NAMED, share_naming_their_label
from pipeline_lib.notes.features.examples import RARE
from pipeline_lib.notes.features.lexicon import Lexicon
from pipeline_lib.privacy import (
    MASK,
    SMALL_COUNT,
    as_text,
    hidden_parts,
    masked,
    rounded,
    rounded_count,
    rounded_parts,
)
from pipeline_lib.report.html import Section, bullets, heading, side_by_side, table
from pipeline_lib.report.plots import binned, curves, heatmap
from pipeline_lib.report.run import RunResults, key_of, leaderboard

METRICS = ["accuracy", "macro_f1", "weighted_f1", "top3_accuracy"]
METRICS += ["macro_precision", "macro_recall", "weighted_precision", "weighted_recall"]
MUCH_UNKNOWN = 0.15
MAX_CLASSES = 80  # in a confusion matrix
LIMITS = [
    "The labels are those that the records carry, right or wrong. The model can give no other, "
    "however unlike them a record is.",
]


def sections(results: RunResults) -> list[Section]:
    study, encoder = results.kind.study, results.model.encoder
    question = Section("Question").add(*filter(None, [study.description]))
    question.add(
        f"Which of {len(encoder.classes)} labels does a record have, judged by its text? The text "
        f"is segmented by {study.segmenter} with a dictionary of {len(encoder.terms):,} terms."
    )
    whole = {name: one for name, one in results.showable.items() if "/" not in name}
    return [
        question,
        _populations(results, whole),
        leaderboard(results, METRICS),
        _confidence(results, whole),
        _by_class(results, whole),
        _neighbours(encoder),
        Section("Limits").add(bullets(LIMITS)),
    ]


def _populations(results: RunResults, whole: dict[str, Assessment]) -> Section:
    section, rows = Section("Populations"), []
    for name, tables in results.tables.items():
        section.add(heading(name), bullets(results.kind.describe(tables).splitlines()))
    for name, assessment in whole.items():
        texts = assessment.on.rows["text"].to_pylist()
        unknown = float(assessment.on.examples.inputs.unknown_shares.mean())
        named = share_naming_their_label(assessment.on.rows)
        strangers = sum(assessment.on.facts.get("unknown_labels", {}).values())
        size = as_text(masked(assessment.on.facts)["rows"])
        length = f"{np.median(list(map(len, texts))):.0f}"
        rows.append(
            [name, size, length, f"{unknown:.1%}", f"{named:.1%}", rounded_count(strangers)]
        )
        section.metrics[name] = rounded({"unknown_share": unknown, "label_in_text": named})
        if unknown > MUCH_UNKNOWN and name != "test":
            section.cautions.append(
                f"In {name}, the model does not know {unknown:.0%} of the words."
            )
        if named > MAX_SHARE_NAMED:
            section.cautions.append(f"In {name}, {named:.0%} of the texts contain their own label.")
        if strangers:
            section.cautions.append(
                f"{name} has labels that training never saw. They count as missed."
            )
    header = [
        "evaluated on",
        "records",
        "median characters",
        "unknown words",
        "label named in the text",
    ]
    return section.add(table([*header, "records of unknown labels"], rows))


def _confidence(results: RunResults, whole: dict[str, Assessment]) -> Section:
    section, calibration, coverage = Section("Calibration and abstention"), {}, {}
    shares, rows, ends = np.linspace(0.1, 1, 19), [], np.array([0.0, 1.0])
    for name, assessment in whole.items():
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
        section.metrics[f"{name}/calibration_error"] = error
        if error > 0.1:
            section.cautions.append(f"On {name}, confidence is off by {error:.2f} on average.")
    if not whole:
        return section.add("There is no evaluation set to show this on.")
    charts = [
        curves(calibration, {"perfect": (ends, ends)}, "o", xlabel="confidence", ylabel="accuracy"),
        curves(coverage, {}, xlabel="share of records answered", ylabel="accuracy"),
        table(["on", "answered", "least confidence", "accuracy"], rows),
    ]
    return section.add(
        "The model may abstain on the records that it is least sure of.", side_by_side(charts)
    )


def _by_class(results: RunResults, whole: dict[str, Assessment]) -> Section:
    section = Section(f"{results.best} by label")
    for name, assessment in whole.items():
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
            figures = rounded({m: each[m][at] for m in each if names[at] not in hidden})
            rows.append([names[at], sizes[names[at]], *figures.values()])
            section.metrics[f"{name}/f1/{key_of(names[at])}"] = figures.get("f1")
        rows += [[RARE, sizes[RARE]]] if counts[RARE] else []
        section.add(heading(name), table(["label", "records", "precision", "recall", "F1"], rows))
        section.add(
            f"Grey cells hold {MASK} records.",
            side_by_side(_confusion(scores, names, order[:MAX_CLASSES])),
        )
    return section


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


def _neighbours(encoder: Lexicon) -> Section:
    section, words = Section("Word vectors"), encoder.entries["words"][: encoder.common_words]
    shown_at = [at for at, word in enumerate(words) if len(word) > 1 and word.isalpha()]
    if "words" not in encoder.vectors or len(shown_at) < 2:
        return section.add(
            "No word vectors were trained, or too few words are common enough to show."
        )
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
    return section.add(table(["frequent term", "nearest neighbours, by cosine"], rows, "words"))
