"""How the chosen model does: overall, in use, in subgroups, and against what a leak would give."""

from itertools import pairwise
from operator import itemgetter

import numpy as np
import pyarrow.compute as pc
from markupsafe import Markup

from pipeline_lib.evaluation import clinical
from pipeline_lib.evaluation.assessment import Assessment
from pipeline_lib.evaluation.bootstrap import resample
from pipeline_lib.onset.cohort import DIED, LEFT
from pipeline_lib.privacy import FEW, MASK, is_few, shown_parts
from pipeline_lib.report.html import NOT_ESTIMABLE, Section, heading, number, side_by_side, table
from pipeline_lib.report.plots import binned, curves
from pipeline_lib.report.run import Findings, key_of, title_of

TOP_SHARES = [0.01, 0.05, 0.1]
AGE_BANDS = [0, 18, 40, 50, 60, 70, 80]
ENOUGH_CASES = 100
LEAK = 0.6  # an AUROC that the index date has no business reaching
CALIBRATED = (0.9, 1.1)


def with_cases(findings: Findings) -> dict[str, Assessment]:
    return {
        name: assessment
        for name, assessment in findings.assessments.items()
        if FEW < assessment.on.facts["cases"] < assessment.on.facts["rows"]
    }


def _halves(assessment: Assessment) -> np.ndarray:
    return pc.dictionary_encode(assessment.on.examples.groups).indices.to_numpy() % 2 == 0


def plots(findings: Findings) -> Section:
    section = Section("Discrimination and calibration")
    for name, assessment in findings.assessments.items():
        if assessment.on.facts["cases"] < ENOUGH_CASES:
            section.cautions.append(
                f"{name} has fewer than {ENOUGH_CASES} cases, so its figures are rough."
            )
    for name, assessment in with_cases(findings).items():
        section.add(heading(name), side_by_side(_plots(assessment, findings.best)))
        for metric in ("calibration_slope", "observed_expected") if "/" not in name else ():
            interval = assessment.resamples.interval(findings.best, metric)
            if interval and (interval[1] < CALIBRATED[0] or interval[0] > CALIBRATED[1]):
                value = number(assessment.metrics[findings.best][metric], form=".2f")
                section.cautions.append(
                    f"On {name}, {title_of(metric)} is {value}. Recalibrate before use."
                )
    return section


def _plots(assessment: Assessment, best: str) -> list[Markup]:
    labels, roc, precision = assessment.on.examples.labels, {}, {}
    risks = {
        model: assessment.scores[model].probabilities[:, 1] for model in [best, *assessment.scores]
    }
    for model, risk in risks.items():
        limits = np.append(np.quantile(risk[labels == 1], np.linspace(0.98, 0, 50)), 0)
        cases, others = clinical.flagged_at(labels, risk, limits)
        roc[model] = np.append(0, others / others[-1]), np.append(0, cases / cases[-1])
        precision[model] = cases / cases[-1], cases / (cases + others)
    ends, rate = np.array([0.0, 1.0]), labels.mean()
    calibration = binned(risks[best], labels)
    thresholds = np.linspace(0.001, min(0.9, 10 * rate), 50)
    everyone = clinical.net_benefit(labels, np.ones(len(labels)), thresholds)
    benefit = {
        m: (thresholds, clinical.net_benefit(labels, r, thresholds)) for m, r in risks.items()
    }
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


def in_use(findings: Findings) -> Section:
    section, top, lines = Section(f"{findings.best} in use"), [], []
    for name, assessment in with_cases(findings).items():
        labels, risks = (
            assessment.on.examples.labels,
            assessment.scores[findings.best].probabilities[:, 1],
        )
        for share in TOP_SHARES:
            cases, ppv, sensitivity = clinical.in_top(labels, risks, share)
            figures = [f"{MASK} cases", ""] if is_few(cases) else [ppv, sensitivity]
            top.append([name, f"top {share:.0%}", *figures])
            if not is_few(cases):
                section.metrics[f"{name}/top_{share * 100:.0f}"] = {
                    "ppv": ppv,
                    "sensitivity": sensitivity,
                }
        external = name != "test" and "/" not in name
        if external and (found := clinical.recalibration(labels, risks, _halves(assessment))):
            (intercept, slope), after = found[0], found[1].metrics()
            before = assessment.metrics[findings.best]
            changes = [
                f"{number(before[m], form='.4g')} → {number(after[m], form='.4g')}"
                for m in ("brier", "observed_expected")
            ]
            lines.append([name, f"{{intercept: {intercept:.3f}, slope: {slope:.3f}}}", *changes])
            section.metrics[f"{name}/recalibration"] = {"intercept": intercept, "slope": slope}
    section.add(table(["on", "highest risks", "PPV", "sensitivity"], top))
    if lines:
        section.add(
            heading("Recalibration"),
            "Put this in the study file as the population's recalibration, and scoring applies it. "
            "After the arrow, each half of the patients is corrected by the other half's fit.",
            table(["on", "recalibration", "Brier", "observed / expected"], lines),
        )
    return section


def _groupings(assessment: Assessment) -> list[dict[str, np.ndarray]]:
    people = assessment.on.rows
    band = np.searchsorted(AGE_BANDS, people["age"].to_numpy(), "right") - 1
    names = [f"{low}-{high - 1}" for low, high in pairwise(AGE_BANDS)] + [f"{AGE_BANDS[-1]}+"]
    columns = {name: people[name].fill_null("unknown").to_numpy() for name in ("sex", "race")}
    columns["age"] = np.array(names)[band]
    groupings = [
        {f"{name}: {v}": values == v for v in np.unique(values)} for name, values in columns.items()
    ]
    return [*groupings, {"followed to the end": ~np.isin(people["group"].to_numpy(), [DIED, LEFT])}]


def subgroups(findings: Findings) -> Section:
    section, metrics = Section("Subgroups"), ["auroc", "auprc", "prevalence", "observed_expected"]
    for name, assessment in with_cases(findings).items():
        examples, risks, rows = (
            assessment.on.examples,
            assessment.scores[findings.best].probabilities[:, 1],
            [],
        )
        for grouping in _groupings(assessment):
            sizes = shown_parts({group: int(mask.sum()) for group, mask in grouping.items()})
            cases = shown_parts(
                {g: int(examples.labels[mask].sum()) for g, mask in grouping.items()}
            )
            for group, mask in grouping.items():
                count = examples.labels[mask].sum()
                if mask.sum() <= FEW:
                    continue
                rows.append([group, sizes[group], cases[group]])
                if not count or cases[group] != f"{count:,}":
                    rows[-1].append("withheld" if count else NOT_ESTIMABLE)
                    continue
                scores = clinical.risk_scores(examples.labels[mask], risks[mask])
                draws = resample(
                    {"": scores.weighted}, examples.groups.filter(mask), assessment.bootstrap, 0
                )
                found = dict(zip(metrics, itemgetter(*metrics)(scores.metrics()), strict=True))
                rows[-1] += [
                    number(value, draws.interval("", metric)) for metric, value in found.items()
                ]
                section.metrics[f"{name}/subgroups/{key_of(group.replace(': ', '_'))}"] = found
        section.add(heading(name), table(["", "patients", "cases", *map(title_of, metrics)], rows))
    return section


def leak_checks(findings: Findings) -> Section:
    section, rows = Section("Leak checks"), []
    for name, assessment in with_cases(findings).items():
        people, labels = assessment.on.rows, assessment.on.examples.labels
        alone = {
            column: clinical.auroc_alone(
                labels, people[column].cast("int32").to_numpy(), _halves(assessment)
            )
            for column in ("index_date", "encounters")
        }
        model = assessment.metrics[findings.best]["auroc"]
        rows.append([name, model, *alone.values()])
        section.metrics[f"{name}/auroc_alone"] = alone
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
        table(["on", findings.best, "index date alone", "encounters alone"], rows),
    )
