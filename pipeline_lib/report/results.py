"""What a run has measured, and the figures that the reports of both kinds show of it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple

from typing_extensions import TypeVar

from pipeline_lib.evaluation.assessment import Assessment
from pipeline_lib.privacy import (
    SMALL_COUNT,
    WITHHELD,
    is_small_count,
    masked,
    masked_metrics,
    rounded,
)
from pipeline_lib.report.html import Estimate, number, render_page, title_of
from pipeline_lib.report.sets import role_in_words, size_in_words
from pipeline_lib.runtime.tables import Tables
from pipeline_lib.serving.predictor import Predictor
from pipeline_lib.training.examples import InputsT

PredictorT = TypeVar("PredictorT", bound=Predictor[Any], default=Predictor)
Figures = dict[str, Any]  # those of a report that are logged as metrics too


class Report(NamedTuple):
    page: bytes
    figures: Figures
    files: Mapping[str, str] = {}  # that are logged beside it, by name


class Headline(NamedTuple):
    """A row of the report's summary."""

    name: str
    role: str
    data: str
    figures: list[str | Estimate]


@dataclass(frozen=True)
class RunResults(Generic[PredictorT, InputsT]):
    tables: Mapping[str, Tables]  # by population
    assessments: Mapping[str, Assessment[InputsT]]  # by evaluation set
    predictors: Mapping[str, PredictorT]
    best: str
    cross_validation: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    version: int | None = None  # if the model is registered already

    @property
    def model(self) -> PredictorT:
        return self.predictors[self.best]

    @property
    def baselines(self) -> list[str]:
        names = [name for one in self.assessments.values() for name in one.scores]
        return [
            n for n in dict.fromkeys([*names, *self.cross_validation]) if n not in self.predictors
        ]

    def gains(self) -> dict[str, dict[str, dict[str, float]]]:
        """By baseline and set: by how much the best model leads, in the first metric."""
        metric = self.model.study.metric_names.headline[0]
        return {
            baseline: {
                name: rounded(one.gain(self.best, baseline, metric))
                for name, one in self.showable.items()
                if baseline in one.scores
            }
            for baseline in self.baselines
        }

    @property
    def showable(self) -> dict[str, Assessment[InputsT]]:
        """The sets that are large enough to be described."""
        sets = self.assessments.items()
        return {name: one for name, one in sets if len(one.on.examples) > SMALL_COUNT}

    @property
    def whole_sets(self) -> dict[str, Assessment[InputsT]]:
        """Those of them that are no variant of another, as `test/case_control` is."""
        return {name: one for name, one in self.showable.items() if "/" not in name}

    def render(
        self,
        template: str,
        tables: Sequence[Sequence[str]],
        headlines: Callable[[Assessment[InputsT]], dict[str, str | Estimate]],
        periods: Mapping[str, str],
        **context: Any,
    ) -> bytes:
        """`tables` has the metrics of each table of the leaderboard.

        For the summary, `headlines` gives a set's figures by title, and `periods` says from when
        each population's records are.
        """
        study = self.model.study
        populations = {study.evaluation_key(name): name for name in self.tables}
        figures = {n: headlines(one) for n, one in self.assessments.items() if n in populations}
        roles = {name: role_in_words(study, name) for name in self.assessments}
        compared = (
            study.metric_names.headline[:2] if len(self.predictors) > 1 or self.baselines else []
        )
        cross_validated = [
            metric for metric in study.metric_names.headline[:3] if metric != "prevalence"
        ]
        external = {name: self.assessments.get(name) for name in study.with_role("external")}
        return render_page(
            template,
            f"{study.name}: {self.best}",
            study=study,
            best=self.best,
            trained_on=None if self.version else periods[study.development],
            roles=roles,
            headline_titles=list(next(iter(figures.values()), [])),
            headlines=[
                Headline(
                    name,
                    roles[name],
                    f"{size_in_words(masked(self.assessments[name].on.facts))}; "
                    + periods[populations[name]],
                    list(own.values()),
                )
                for name, own in figures.items()
            ],
            compared=compared,
            leaderboard={
                name: _leaderboard(one, self.best, tables, compared)
                for name, one in self.assessments.items()
            },
            cross_validated=cross_validated,
            cross_validation=[
                [model, *(_mean_and_sd(by_set[max(by_set, key=len)], m) for m in cross_validated)]
                for model, by_set in self.cross_validation.items()
            ],
            baselines=self.baselines,
            gains=self.gains(),
            at_chance=[n for n, one in self.showable.items() if _is_at_chance(one, self.best)],
            mostly_overlapping=[
                name
                for name, one in external.items()
                if one and one.on.facts.get("overlap_left_out", 0) > len(one.on.examples)
            ],
            sampled=[
                name for name, one in self.assessments.items() if "sample_of_about" in one.on.facts
            ],
            has_external=any(one is None or len(one.on.examples) for one in external.values()),
            **context,
        )


def key_of(name: str) -> str:
    """A subgroup or a label as part of a metric's name, for which MLflow allows few signs."""
    return "".join(c if c.isalnum() or c == "-" else "_" for c in name.replace("+", "_plus"))[:100]


def _mean_and_sd(metrics: Mapping[str, float | None], name: str) -> str:
    return f"{number(metrics[name])} ± {number(metrics[f'{name}_sd'])}"


def _is_at_chance(assessment: Assessment, model: str) -> bool:
    metric, chance = assessment.scores[model].chance()
    interval = assessment.resamples.interval(model, metric)
    return interval is None or interval[0] <= chance


def is_withheld(assessment: Assessment) -> bool:
    return any(is_small_count(assessment.on.facts.get(size, 0)) for size in ("rows", "cases"))


def estimate(assessment: Assessment, model: str, metric: str) -> str | Estimate:
    value = assessment.metrics[model][metric]
    public = masked_metrics({metric: value}, assessment.on.facts)[metric]
    if is_withheld(assessment) or (public is None and value is not None):
        return WITHHELD
    interval = assessment.resamples.interval(model, metric)
    return Estimate(value, None if metric == "prevalence" else interval)


def _leaderboard(
    assessment: Assessment, best: str, tables: Sequence[Sequence[str]], compared: Sequence[str]
) -> list[list[list[str | Estimate]]]:
    """Narrow tables, each with its header, which fit a page. None for a set that is too small."""

    def gap(model: str, metric: str) -> str | Estimate:
        ours, theirs = (assessment.metrics[name][metric] for name in (model, best))
        difference = None if ours is None or theirs is None else ours - theirs
        interval = assessment.resamples.difference(model, best, metric)
        return "" if model == best else Estimate(difference, interval, "+.3f")

    def table(metrics: Sequence[str]) -> list[list[str | Estimate]]:
        gaps = [metric for metric in metrics if metric in compared]
        rows: list[list[str | Estimate]] = [
            ["model", *map(title_of, metrics), *(f"Δ {title_of(metric)}" for metric in gaps)]
        ]
        for model in assessment.metrics:
            figures = [estimate(assessment, model, metric) for metric in metrics]
            rows.append([model, *figures, *(gap(model, metric) for metric in gaps)])
        return rows

    return [] if is_withheld(assessment) else list(map(table, tables))
