"""How the chosen model does on each label, and what it takes each for."""

from typing import Any, NamedTuple

import numpy as np

from pipeline_lib.evaluation.assessment import Assessment
from pipeline_lib.evaluation.label_scores import LabelScores
from pipeline_lib.notes.features.examples import RARE
from pipeline_lib.notes.predictor import NotesPredictor
from pipeline_lib.privacy import SMALL_COUNT, hidden_parts, rounded, rounded_count, rounded_parts
from pipeline_lib.report.heatmaps import Heatmap, heatmap
from pipeline_lib.report.results import Figures, key_of

POOR_RECALL = 0.5
MATRIX_LABELS = 14  # as many as fit across a page
CONFUSIONS = 10


class ByLabel(NamedTuple):
    name: str  # of the evaluation set
    rows: list[list[Any]]
    poorly_recalled: list[str]
    unverified: list[str]
    matrix: Heatmap | None
    confusions: list[list[str]]


def by_label(
    name: str, assessment: Assessment, predictor: NotesPredictor, figures: Figures
) -> ByLabel:
    scores, classes = assessment.scores[predictor.name], predictor.encoder.classes
    assert isinstance(scores, LabelScores)
    unknown = assessment.on.facts.get("unknown_labels", {})
    names = [*classes, *(label for label in unknown if label != RARE)]
    each = scores.by_class(scores.weights)
    support = np.append(each.pop("support"), np.zeros(len(names))).astype(int)[: len(names)]
    order = [int(at) for at in np.argsort(-support, kind="stable") if support[at]]
    counts = {names[at]: int(support[at]) for at in order} | {RARE: unknown.get(RARE, 0)}
    sizes, hidden, rows = rounded_parts(counts), hidden_parts(counts), []
    for at in order:
        metrics = rounded({m: each[m][at] for m in each if names[at] not in hidden})
        rows.append([predictor.encoder.title_of(names[at]), sizes[names[at]], *metrics.values()])
        figures[f"{name}/f1/{key_of(names[at])}"] = metrics.get("f1")
    rows += [[RARE, sizes[RARE]]] if counts[RARE] else []

    shown, recall = [at for at in order if names[at] not in hidden], each["recall"]
    poor = [at for at in shown if at < len(classes) and recall[at] < POOR_RECALL]
    confused, several = np.zeros((len(names), len(names)), int), predictor.encoder.several
    if not several:  # where no one label is taken for another
        named = scores.labels < len(names)
        np.add.at(confused, (scores.labels[named], scores.ranking[named, 0]), 1)
    return ByLabel(
        name,
        rows,
        [f"{names[at]} ({recall[at]:.0%})" for at in sorted(poor, key=recall.__getitem__)],
        [label for at, label in enumerate(classes) if at not in shown],
        None if several else _matrix(confused, names, shown[:MATRIX_LABELS]),
        _confusions(confused, names, shown),
    )


def _matrix(confused: np.ndarray, names: list[str], shown: list[int]) -> Heatmap:
    cells, totals = confused[np.ix_(shown, shown)], confused[shown].sum(axis=1)
    others = ["other"] if (totals > cells.sum(axis=1)).any() else []
    cells = np.column_stack([cells, totals - cells.sum(axis=1)])
    return heatmap(
        "true label ↓, predicted →",
        [names[at] for at in shown],
        cells,
        np.sqrt(cells / totals[:, None]),
        cells,
        lambda count: rounded_count(int(count)),
        others,
    )


def _confusions(confused: np.ndarray, names: list[str], shown: list[int]) -> list[list[str]]:
    """The masked ones are in the order of their labels, which tells nothing of their counts."""
    pairs = [(true, int(at)) for true in shown for at in confused[true].nonzero()[0] if at != true]
    commonest = sorted(pairs, key=lambda pair: -confused[pair])[:CONFUSIONS]
    commonest.sort(key=lambda pair: (-max(confused[pair], SMALL_COUNT), pair))
    return [[names[i], names[j], rounded_count(int(confused[i, j]))] for i, j in commonest]
