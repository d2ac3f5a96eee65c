"""How the chosen model does by sex, race and age."""

from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np

from pipeline_lib.evaluation.assessment import Assessment
from pipeline_lib.evaluation.bootstrap import resample
from pipeline_lib.onset.report import OnsetResults
from pipeline_lib.onset.report.performance import is_clearly_off, risk_scores_of, with_cases
from pipeline_lib.privacy import SMALL_COUNT, WITHHELD, hidden_parts, rounded, rounded_parts
from pipeline_lib.report.html import NOT_ESTIMABLE, Estimate
from pipeline_lib.report.results import Figures, key_of

AGE_BANDS = [0, 18, 40, 50, 60, 70, 80]
METRICS = ["auroc", "auprc", "prevalence", "observed_expected"]


@dataclass
class Subgroups:
    rows: list[list[Any]] = field(default_factory=list)
    miscalibrated: list[str] = field(default_factory=list)
    unverified: list[str] = field(default_factory=list)  # no figures, or none above chance


def subgroups(results: OnsetResults, figures: Figures) -> dict[str, Subgroups]:
    found = {}
    for name, assessment in with_cases(results).items():
        found[name], figures[f"{name}/subgroups"] = Subgroups(), {}
        for grouping in _groupings(assessment):
            _add(found[name], figures[f"{name}/subgroups"], assessment, results.best, grouping)
    return found


def _groupings(assessment: Assessment) -> list[dict[str, np.ndarray]]:
    people = assessment.on.rows
    band = np.searchsorted(AGE_BANDS, people["age"].to_numpy(), "right") - 1
    names = [f"{low}-{high - 1}" for low, high in pairwise(AGE_BANDS)] + [f"{AGE_BANDS[-1]}+"]
    columns = {name: people[name].fill_null("unknown").to_numpy() for name in ("sex", "race")}
    columns["age"] = np.array(names)[band]
    return [
        {f"{name}: {v}": values == v for v in np.unique(values)} for name, values in columns.items()
    ]


def _add(
    found: Subgroups,
    figures: Figures,
    assessment: Assessment,
    best: str,
    grouping: dict[str, np.ndarray],
) -> None:
    everyone, patients = risk_scores_of(assessment, best), assessment.on.examples.groups
    sizes = {group: int(mask.sum()) for group, mask in grouping.items()}
    cases = {group: int(everyone.labels[mask].sum()) for group, mask in grouping.items()}
    hidden = hidden_parts(cases) | hidden_parts({g: sizes[g] - cases[g] for g in sizes})
    counts = rounded_parts(sizes), rounded_parts(cases)
    for group, mask in grouping.items():
        if sizes[group] <= SMALL_COUNT:
            continue
        row, title = [group, *(texts[group] for texts in counts)], group.replace(":", "", 1)
        if not cases[group] or group in hidden:
            found.rows.append([*row, WITHHELD if cases[group] else NOT_ESTIMABLE])
            found.unverified.append(title)
            continue
        scores = everyone.take(mask)
        draws = resample({"": scores.resampled}, patients.filter(mask), assessment.bootstrap, 0)
        metrics = rounded({m: value for m, value in scores.metrics().items() if m in METRICS})
        figures[key_of(group.replace(": ", "_"))] = metrics
        found.rows.append([*row, *(Estimate(metrics[m], draws.interval("", m)) for m in METRICS)])
        if is_clearly_off(draws.interval("", "observed_expected")) and not mask.all():
            found.miscalibrated.append(f"{title} ({metrics['observed_expected']:.2f})")
        elif (auroc := draws.interval("", "auroc")) is None or auroc[0] <= 0.5:
            found.unverified.append(title)
