"""Whether a new model may become the champion."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from pipeline_lib.evaluation.assessment import Assessment, EvaluationSet
from pipeline_lib.evaluation.metrics import Metrics
from pipeline_lib.study.base import Promotion, limits_in_words
from pipeline_lib.study.models import AGE_AND_SEX

CHALLENGER, CHAMPION = "challenger", "champion"
# A calibration slope, or observed / expected, whose whole interval lies outside is clearly off.
CALIBRATED = (0.8, 1.25)


@dataclass(frozen=True)
class Check:
    passed: bool
    reason: str


def cases_in(tested: EvaluationSet) -> int:
    """What a figure rests on: the cases or the others, whichever are fewer, or the records."""
    examples = tested.examples
    if "cases" not in tested.facts:
        return len(examples)
    return int(np.bincount(examples.labels[examples.weights > 0], minlength=2).min())


def enough_cases(tested: EvaluationSet, where: str, least: int) -> Check:
    passed, what = cases_in(tested) >= least, "cases" if "cases" in tested.facts else "records"
    return Check(
        passed, f"{where} has {'at least' if passed else 'fewer than'} {least} {what} to judge on"
    )


def calibration(assessment: Assessment, where: str) -> Iterator[Check]:
    least, most = CALIBRATED
    for metric in ("calibration_slope", "observed_expected"):
        if interval := assessment.resamples.interval(CHALLENGER, metric):
            yield Check(
                interval[1] >= least and interval[0] <= most,
                f"{metric} on {where} lies in {interval[0]:.2f} to {interval[1]:.2f}, which must "
                f"reach into {least} to {most}",
            )


def beats_chance(assessment: Assessment, where: str) -> Check:
    metric, chance = assessment.scores[CHALLENGER].chance()
    if (interval := assessment.resamples.interval(CHALLENGER, metric)) is None:
        return Check(False, f"{metric} on {where} is not estimable")
    return Check(
        interval[0] > chance,
        f"{metric} on {where} lies in {interval[0]:.3f} to {interval[1]:.3f}; chance is "
        f"{chance:.3f}",
    )


def matches_age_and_sex(assessment: Assessment, where: str) -> Iterator[Check]:
    if AGE_AND_SEX in assessment.scores and (
        gain := assessment.gain(CHALLENGER, AGE_AND_SEX, "auroc")
    ):
        yield Check(
            gain["auroc_high"] >= 0,
            f"auroc on {where}, less that of age and sex alone, lies in {gain['auroc_low']:+.3f} "
            f"to {gain['auroc_high']:+.3f}, which must reach 0",
        )


def no_worse(assessment: Assessment, where: str, metric: str, tolerance: float) -> Check:
    ours, theirs = (assessment.metrics[model][metric] for model in (CHALLENGER, CHAMPION))
    interval = assessment.resamples.difference(CHALLENGER, CHAMPION, metric)
    if ours is None or theirs is None or interval is None:
        return Check(False, f"{metric} on {where} cannot be compared with the champion's")
    return Check(
        ours >= theirs - tolerance and interval[1] >= 0,
        f"{metric} on {where} is {ours:.3f} against the champion's {theirs:.3f}; the difference "
        f"lies in {interval[0]:+.3f} to {interval[1]:+.3f}, and may be {-tolerance:+.3f} at worst",
    )


def meets_floors(
    settings: Promotion, metrics: Mapping[str, Metrics], external: list[str]
) -> Iterator[Check]:
    for key, limits in settings.floors.items():
        name, _, metric = key.partition("/")
        (least, *most), wanted = limits, limits_in_words(limits)
        for where in (external or [name]) if name == "external" else [name]:
            value = metrics.get(where, {}).get(metric)
            found = "not estimable" if value is None else f"{value:.3f}"
            passed = value is not None and least <= value <= min(most, default=value)
            yield Check(passed, f"{metric} on {where} is {found}, and must be {wanted}")
