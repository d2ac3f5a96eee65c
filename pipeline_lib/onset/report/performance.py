"""How the chosen model does: overall, in use, and against what a leak would give."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow.compute as pc

from pipeline_lib.evaluation import clinical
from pipeline_lib.evaluation.assessment import Assessment
from pipeline_lib.evaluation.bootstrap import Interval
from pipeline_lib.evaluation.metrics import RiskScores
from pipeline_lib.onset.features.histories import Histories
from pipeline_lib.onset.features.samples import stands_for
from pipeline_lib.onset.report import OnsetResults
from pipeline_lib.privacy import (
    MASK,
    SMALL_COUNT,
    is_small_count,
    rounded,
)
from pipeline_lib.report.html import Estimate, number, title_of
from pipeline_lib.report.results import Figures, estimate
from pipeline_lib.study.models import AGE_AND_SEX

TOP_SHARES = [0.01, 0.05, 0.1]
CALIBRATED = (0.9, 1.1)
CALIBRATION = ("observed_expected", "calibration_slope")


def with_cases(results: OnsetResults) -> dict[str, Assessment[Histories]]:
    return {
        name: assessment
        for name, assessment in results.assessments.items()
        if SMALL_COUNT < assessment.on.facts["cases"] < assessment.on.facts["rows"] - SMALL_COUNT
    }


def risk_scores_of(assessment: Assessment, model: str) -> RiskScores:
    scores = assessment.scores[model]
    assert isinstance(scores, RiskScores)
    return scores


def _halves(assessment: Assessment) -> np.ndarray:
    return pc.dictionary_encode(assessment.on.examples.groups).indices.to_numpy() % 2 == 0


def headlines(best: str, assessment: Assessment) -> dict[str, str | Estimate]:
    has_baseline = AGE_AND_SEX in assessment.scores
    return {
        "AUROC": estimate(assessment, best, "auroc"),
        **(
            {"age and sex alone": estimate(assessment, AGE_AND_SEX, "auroc")}
            if has_baseline
            else {}
        ),
        **{title_of(metric): estimate(assessment, best, metric) for metric in CALIBRATION},
    }


def is_clearly_off(interval: Interval | None) -> bool:
    return interval is not None and (interval[1] < CALIBRATED[0] or interval[0] > CALIBRATED[1])


def miscalibrated(results: OnsetResults) -> dict[str, list[str]]:
    """By set, what is wrong."""
    found = {
        name: [
            f"{title_of(metric)} is {assessment.metrics[results.best][metric]:.2f}"
            for metric in CALIBRATION
            if is_clearly_off(assessment.resamples.interval(results.best, metric))
        ]
        for name, assessment in with_cases(results).items()
        if "/" not in name
    }
    return {name: faults for name, faults in found.items() if faults}


def highest_risks(results: OnsetResults, figures: Figures) -> Iterator[list[Any]]:
    for name, assessment in with_cases(results).items():
        for share in TOP_SHARES:
            scores, counts = (
                risk_scores_of(assessment, results.best),
                stands_for(assessment.on.rows),
            )
            cases, ppv, sensitivity = clinical.in_top(scores, share, counts)
            if is_small_count(cases):
                yield [name, f"top {share:.0%}", f"{MASK} cases", ""]
                continue
            key = f"{name}/top_{share * 100:.0f}"
            figures[key] = rounded({"ppv": ppv, "sensitivity": sensitivity})
            yield [name, f"top {share:.0%}", ppv, sensitivity]


def recalibrations(results: OnsetResults, figures: Figures) -> Iterator[tuple[str, list[str]]]:
    """For each external population whose risks are off, and that one puts right."""
    for name, assessment in with_cases(results).items():
        intervals = [assessment.resamples.interval(results.best, metric) for metric in CALIBRATION]
        if name == "test" or "/" in name or not any(i and not i[0] <= 1 <= i[1] for i in intervals):
            continue
        scores = risk_scores_of(assessment, results.best)
        if found := clinical.recalibration(scores, _halves(assessment)):
            (intercept, slope), after = found[0], found[1].metrics()
            before = assessment.metrics[results.best]
            changes = [
                f"{number(before[metric], '.4g')} → {number(after[metric], '.4g')}"
                for metric in ("brier", "observed_expected")
            ]
            figures[f"{name}/recalibration"] = {"intercept": intercept, "slope": slope}
            yield name, [f"intercept: {intercept:.3f}, slope: {slope:.3f}", *changes]


def leak_checks(results: OnsetResults, figures: Figures) -> Iterator[list[Any]]:
    """The AUROC of the model, of the index date alone, and of the encounters alone."""
    for name, assessment in with_cases(results).items():
        people, examples = assessment.on.rows, assessment.on.examples
        alone = {
            column: clinical.auroc_alone(
                examples.labels,
                people[column].cast("int32").to_numpy(),
                examples.weights,
                _halves(assessment),
            )
            for column in ("index_date", "encounters")
        }
        figures[f"{name}/auroc_alone"] = rounded(alone)
        yield [name, assessment.metrics[results.best]["auroc"], *alone.values()]
