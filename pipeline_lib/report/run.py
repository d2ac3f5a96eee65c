"""The report of a run, in the order of TRIPOD+AI. Each kind supplies the sections of its own."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from markupsafe import Markup

from pipeline_lib.evaluation.assessment import Assessment
from pipeline_lib.kind import Kind, Tables
from pipeline_lib.privacy import MASK, SMALL_COUNT, WITHHELD, is_small_count, masked_metrics
from pipeline_lib.report.html import Section, bullets, heading, number, page, table, tag
from pipeline_lib.serving.predictor import Predictor

TITLES = {
    "auroc": "AUROC",
    "auprc": "AUC-PR",
    "observed_expected": "observed / expected",
    "macro_f1": "macro F1",
    "weighted_f1": "weighted F1",
    "top3_accuracy": "top-3 accuracy",
    "brier": "Brier",
}
LIMITS = [
    "This is research software and no medical device. These figures are retrospective, and say "
    "nothing of what happens when the model's output changes care.",
    "The results hold for the populations above. Evaluate the model on any other before using it "
    "there.",
    "Intervals are 95% percentile intervals from resampling patients. They leave out the variation "
    "between one training run and the next.",
    f"Counts of 1-{SMALL_COUNT} patients are shown as {MASK}. So that none can be had by arithmetic, other "
    "counts are rounded or given as a range, and some metrics are withheld.",
]


@dataclass(frozen=True)
class RunResults:
    kind: Kind
    tables: Mapping[str, Tables]  # by population
    assessments: Mapping[str, Assessment]  # by evaluation set
    predictors: Mapping[str, Predictor]
    best: str
    cross_validation: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    version: int | None = None  # if the model is registered already

    @property
    def model(self) -> Predictor:
        return self.predictors[self.best]

    @property
    def showable(self) -> dict[str, Assessment]:
        """The sets that are large enough to be described."""
        return {
            name: one
            for name, one in self.assessments.items()
            if len(one.on.examples) > SMALL_COUNT
        }


def title_of(metric: str) -> str:
    return TITLES.get(metric, metric.replace("_", " "))


def key_of(name: str) -> str:
    """A subgroup or a label as part of a metric's name, for which MLflow allows few signs."""
    return "".join(c if c.isalnum() or c == "-" else "_" for c in name.replace("+", "_plus"))[:100]


def leaderboard(results: RunResults, metrics: Sequence[str]) -> Section:
    best, study, compared = results.best, results.kind.study, results.kind.HEADLINE[:2]
    section = Section("Leaderboard")
    if len(results.predictors) > 1:
        section.add(
            f"{best} was chosen by {title_of(study.select_by)} on held-out training data, before "
            "any figure below was computed. Δ is a model's paired difference from it."
        )
    for name, assessment in results.assessments.items():
        if any(is_small_count(assessment.on.facts.get(size, 0)) for size in ("rows", "cases")):
            section.add(heading(name), f"Withheld, since it rests on {MASK} cases or records.")
            continue
        rows = [_row(assessment, model, best, metrics, compared) for model in assessment.scores]
        deltas = [f"Δ {title_of(metric)}" for metric in compared] * (len(rows) > 1)
        section.add(heading(name), table(["model", *map(title_of, metrics), *deltas], rows))
    if results.cross_validation:
        shown = [metric for metric in results.kind.HEADLINE[:3] if metric != "prevalence"]
        rows = [
            [model, *(Markup("{} ± {}").format(number(r[m]), number(r[f"{m}_sd"])) for m in shown)]
            for model, by_set in results.cross_validation.items()
            for r in [by_set[max(by_set, key=len)]]
        ]
        section.add(
            heading(f"{study.cross_validation.folds}-fold cross-validation, in the study's design"),
            table(["model", *(f"{title_of(metric)}, mean ± SD" for metric in shown)], rows),
        )
    return section


def _row(
    assessment: Assessment, model: str, best: str, metrics: Sequence[str], compared: Sequence[str]
) -> list[str]:
    ours, bests, resamples = (
        assessment.metrics[model],
        assessment.metrics[best],
        assessment.resamples,
    )
    row: list[str] = [tag("b", model) if model == best else model]
    public = masked_metrics(ours, assessment.on.facts)
    for metric in metrics:
        interval = None if metric == "prevalence" else resamples.interval(model, metric)
        withheld = public[metric] is None and ours[metric] is not None
        row.append(WITHHELD if withheld else number(ours[metric], interval))
    for metric in compared if len(assessment.scores) > 1 else []:
        first, second = ours[metric], bests[metric]
        gap = None if first is None or second is None else first - second
        row.append(
            "" if model == best else number(gap, resamples.difference(model, best, metric), "+.3f")
        )
    return row


def render_report(results: RunResults) -> tuple[bytes, dict[str, Any]]:
    """The page, and the figures in it that are worth having as metrics too."""
    sections: list[Section] = results.kind.part("report:sections")(results)
    cautions = [caution for section in sections for caution in section.cautions]
    for name, assessment in results.showable.items():
        metric, chance = assessment.scores[results.best].chance()
        interval = assessment.resamples.interval(results.best, metric)
        if interval is None or interval[0] <= chance:
            cautions.insert(0, f"On {name}, the model is not shown to be better than chance.")
    external = {
        name: results.assessments.get(name) for name in results.kind.study.with_role("external")
    }
    for name, one in external.items():
        if one and one.on.facts.get("overlap_left_out", 0) > len(one.on.examples):
            cautions.append(f"Most of {name} is in the development population, and is left out.")
    if not any(one is None or len(one.on.examples) for one in external.values()):
        cautions.append("The model has not been evaluated on any external population.")
    if cautions:
        sections[0].add(heading("Cautions"), bullets(cautions, "caution"))
    else:
        sections[0].add("None of the checks below raised a caution.")
    sections[-1].add(bullets(LIMITS))
    metrics = {key: value for section in sections for key, value in section.metrics.items()}
    return page(f"{results.kind.study.name}: {results.best}", sections), metrics
