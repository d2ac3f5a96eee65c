"""How the chosen model does: overall, in use, in subgroups, and against what a leak would give."""

from itertools import pairwise

import numpy as np
import pyarrow.compute as pc
from markupsafe import Markup

from pipeline_lib.evaluation import clinical
from pipeline_lib.evaluation.assessment import Assessment
from pipeline_lib.evaluation.bootstrap import resample
from pipeline_lib.evaluation.metrics import RiskScores
from pipeline_lib.privacy import (
    MASK,
    SMALL_COUNT,
    WITHHELD,
    hidden_parts,
    is_small_count,
    rounded,
    rounded_parts,
)
from pipeline_lib.report.html import NOT_ESTIMABLE, Section, heading, number, side_by_side, table
from pipeline_lib.report.plots import binned, curves
from pipeline_lib.report.run import RunResults, key_of, title_of

TOP_SHARES = [0.01, 0.05, 0.1]
AGE_BANDS = [0, 18, 40, 50, 60, 70, 80]
ENOUGH_CASES = 100
LEAK = 0.6  # an AUROC that the index date has no business reaching
CALIBRATED = (0.9, 1.1)


def with_cases(results: RunResults) -> dict[str, Assessment]:
    return {
        name: assessment
        for name, assessment in results.assessments.items()
        if SMALL_COUNT < assessment.on.facts["cases"] < assessment.on.facts["rows"] - SMALL_COUNT
    }


def _scores(assessment: Assessment, model: str) -> RiskScores:
    scores = assessment.scores[model]
    assert isinstance(scores, RiskScores)
    return scores


def _halves(assessment: Assessment) -> np.ndarray:
    return pc.dictionary_encode(assessment.on.examples.groups).indices.to_numpy() % 2 == 0


def plots(results: RunResults) -> Section:
    section = Section("Discrimination and calibration")
    for name, assessment in results.assessments.items():
        if assessment.on.facts["cases"] < ENOUGH_CASES:
            section.cautions.append(
                f"{name} has fewer than {ENOUGH_CASES} cases, so its figures are rough."
            )
    for name, assessment in with_cases(results).items():
        section.add(heading(name), side_by_side(_plots(assessment, results.best)))
        for metric in ("calibration_slope", "observed_expected") if "/" not in name else ():
            interval = assessment.resamples.interval(results.best, metric)
            if interval and (interval[1] < CALIBRATED[0] or interval[0] > CALIBRATED[1]):
                value = number(assessment.metrics[results.best][metric], form=".2f")
                section.cautions.append(
                    f"On {name}, {title_of(metric)} is {value}. Recalibrate before use."
                )
    return section


def _plots(assessment: Assessment, best: str) -> list[Markup]:
    scores = {model: _scores(assessment, model) for model in [best, *assessment.scores]}
    labels, weights, roc, precision = scores[best].labels, scores[best].weights, {}, {}
    for model, own in scores.items():
        limits = np.append(np.quantile(own.risks[labels == 1], np.linspace(0.98, 0, 50)), 0)
        cases, others = clinical.flagged_at(own, limits)
        roc[model] = np.append(0, others / others[-1]), np.append(0, cases / cases[-1])
        precision[model] = cases / cases[-1], cases / (cases + others)
    ends, rate = np.array([0.0, 1.0]), float(np.average(labels, weights=weights))
    calibration = binned(scores[best].risks, labels, weights)
    thresholds = np.linspace(0.001, min(0.9, 10 * rate), 50)
    treat_all = clinical.risk_scores(labels, np.ones(len(labels)), weights)
    everyone = clinical.net_benefit(treat_all, thresholds)
    benefit = {m: (thresholds, clinical.net_benefit(own, thresholds)) for m, own in scores.items()}
    return [
        curves(
            roc,
            {"chance": (ends, ends)},
            title="ROC",
            xlabel="1 − specificity",
            ylabel="sensitivity",
        ),
        curves(
            precision,
            {"prevalence": (ends, np.full(2, rate))},
            title="Precision and recall",
            xlabel="sensitivity",
            ylabel="PPV",
        ),
        curves(
            {best: calibration},
            {"perfect": (ends * np.max(calibration), ends * np.max(calibration))},
            marker="o",
            title="Calibration, by tenth of risk",
            xlabel="predicted",
            ylabel="observed",
        ),
        curves(
            benefit,
            {"treat all": (thresholds, everyone), "treat none": (thresholds, 0 * thresholds)},
            title="Net benefit",
            xlabel="risk threshold",
            ylabel="net cases per patient",
            ylim=(-rate / 5, rate * 1.05),
        ),
    ]


def in_use(results: RunResults) -> Section:
    section, top, lines = Section(f"{results.best} in use"), [], []
    for name, assessment in with_cases(results).items():
        scores = _scores(assessment, results.best)
        for share in TOP_SHARES:
            cases, ppv, sensitivity = clinical.in_top(scores, share)
            figures = [f"{MASK} cases", ""] if is_small_count(cases) else [ppv, sensitivity]
            top.append([name, f"top {share:.0%}", *figures])
            if not is_small_count(cases):
                top_metrics = rounded({"ppv": ppv, "sensitivity": sensitivity})
                section.metrics[f"{name}/top_{share * 100:.0f}"] = top_metrics
        external = name != "test" and "/" not in name
        if external and (found := clinical.recalibration(scores, _halves(assessment))):
            (intercept, slope), after = found[0], found[1].metrics()
            before = assessment.metrics[results.best]
            changes = [
                f"{number(before[m], form='.4g')} → {number(after[m], form='.4g')}"
                for m in ("brier", "observed_expected")
            ]
            line = f"intercept: {intercept:.3f}, slope: {slope:.3f}"
            line = f"version: {results.version or 'N'}, {line}"
            lines.append([name, f"{{{line}}}", *changes])
            section.metrics[f"{name}/recalibration"] = {"intercept": intercept, "slope": slope}
    section.add(table(["on", "highest risks", "PPV", "sensitivity"], top))
    if lines:
        section.add(
            heading("Recalibration"),
            "Put this in the study file as the population's recalibration, and scoring applies it. "
            + ("" if results.version else "N is the version that this run registers. ")
            + "After the arrow, each half of the patients is corrected by the other half's fit.",
            table(["on", "recalibration", "Brier", "observed / expected"], lines),
        )
    return section


def _groupings(assessment: Assessment) -> list[dict[str, np.ndarray]]:
    people = assessment.on.rows
    band = np.searchsorted(AGE_BANDS, people["age"].to_numpy(), "right") - 1
    names = [f"{low}-{high - 1}" for low, high in pairwise(AGE_BANDS)] + [f"{AGE_BANDS[-1]}+"]
    columns = {name: people[name].fill_null("unknown").to_numpy() for name in ("sex", "race")}
    columns["age"] = np.array(names)[band]
    return [
        {f"{name}: {v}": values == v for v in np.unique(values)} for name, values in columns.items()
    ]


def subgroups(results: RunResults) -> Section:
    section, metrics = Section("Subgroups"), ["auroc", "auprc", "prevalence", "observed_expected"]
    for name, assessment in with_cases(results).items():
        everyone, groups, rows = (
            _scores(assessment, results.best),
            assessment.on.examples.groups,
            [],
        )
        for grouping in _groupings(assessment):
            sizes = {group: int(mask.sum()) for group, mask in grouping.items()}
            cases = {group: int(everyone.labels[mask].sum()) for group, mask in grouping.items()}
            hidden = hidden_parts(cases) | hidden_parts({g: sizes[g] - cases[g] for g in sizes})
            counts = rounded_parts(sizes), rounded_parts(cases)
            for group, mask in grouping.items():
                if sizes[group] <= SMALL_COUNT:
                    continue
                rows.append([group, *(texts[group] for texts in counts)])
                if not cases[group] or group in hidden:
                    rows[-1].append(WITHHELD if cases[group] else NOT_ESTIMABLE)
                    continue
                scores = everyone.take(mask)
                draws = resample(
                    {"": scores.resampled}, groups.filter(mask), assessment.bootstrap, 0
                )
                found = rounded({m: value for m, value in scores.metrics().items() if m in metrics})
                rows[-1] += [number(found[m], draws.interval("", m)) for m in metrics]
                section.metrics[f"{name}/subgroups/{key_of(group.replace(': ', '_'))}"] = found
        section.add(heading(name), table(["", "patients", "cases", *map(title_of, metrics)], rows))
    return section


def leak_checks(results: RunResults) -> Section:
    section, rows = Section("Leak checks"), []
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
        model = assessment.metrics[results.best]["auroc"]
        rows.append([name, model, *alone.values()])
        section.metrics[f"{name}/auroc_alone"] = rounded(alone)
        if alone["index_date"] > LEAK:
            section.cautions.append(
                f"On {name}, the index date alone has AUROC {alone['index_date']:.2f}."
            )
        if alone["encounters"] > max(LEAK, (model or 0) - 0.02):
            section.cautions.append(
                f"On {name}, the number of encounters does as well as the model."
            )
    return section.add(
        "The AUROC of one variable alone. If the index date predicts the label, the model can "
        "score by telling eras apart. If the number of encounters does as well as the model, it "
        "may only have learnt who is seen often.",
        table(["on", results.best, "index date alone", "encounters alone"], rows),
    )
