"""Whether a model's confidence can be believed, and what it gains by saying "unsure"."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from markupsafe import Markup

from pipeline_lib.evaluation.assessment import Assessment
from pipeline_lib.evaluation.label_scores import LabelScores
from pipeline_lib.notes.predictor import NotesPredictor
from pipeline_lib.privacy import SMALL_COUNT
from pipeline_lib.report.plots import binned, curves
from pipeline_lib.report.results import Figures

SHARES = np.linspace(0.1, 1, 19)


class Answered(NamedTuple):
    """At the study's own precision."""

    name: str
    share: float | None  # of the records
    precision: float | None


class Confidence(NamedTuple):
    errors: dict[str, float]
    charts: list[Markup]
    rows: list[list[Any]]
    answered: list[Answered]


def confidence(
    sets: Mapping[str, Assessment], model: NotesPredictor, figures: Figures
) -> Confidence:
    errors, calibration, coverage, answered = {}, {}, {}, []
    rows: list[list[Any]] = []
    for name, assessment in sets.items():
        scores = assessment.scores[model.name]
        assert isinstance(scores, LabelScores)
        if (least := model.least_confidence) is not None:
            answered.append(one := _answered(name, scores, least))
            figures[f"{name}/unsure"] = {"answered": one.share, "precision": one.precision}
        _, sureness, right = scores.answers
        if len(right) <= SMALL_COUNT:
            continue
        calibration[name] = binned(sureness, right)
        error = float(np.abs(np.subtract(*calibration[name])).mean())
        order = np.argsort(-sureness, kind="stable")
        precision = right[order].cumsum() / np.arange(1, len(order) + 1)
        last = (SHARES * len(order)).round().astype(int).clip(1) - 1
        coverage[name] = SHARES, precision[last]
        columns: list[list[float]] = [
            one.tolist() for one in (SHARES, sureness.take(order.take(last)), precision.take(last))
        ]
        rows += [
            [name, f"{columns[0][at]:.0%}", columns[1][at], columns[2][at]]
            for at in (8, 14, 16, 18)
        ]
        errors[name] = figures[f"{name}/calibration_error"] = error
    if not errors:
        return Confidence({}, [], [], answered)
    ends = np.array([0.0, 1.0])
    charts = [
        curves(calibration, {"perfect": (ends, ends)}, "o", xlabel="confidence", ylabel="right"),
        curves(coverage, {}, xlabel="share of answers kept", ylabel="right"),
    ]
    return Confidence(errors, charts, rows, answered)


def _answered(name: str, scores: LabelScores, least: float) -> Answered:
    """Rounded, since exact ratios would tell the counts."""
    rows, sureness, right = scores.answers
    records = len(np.unique(rows[sureness >= least]))
    if records <= SMALL_COUNT:
        return Answered(name, None if records else 0.0, None)
    precision = float(right[sureness >= least].mean())
    return Answered(name, round(records / len(scores.labels), 2), round(precision, 2))
