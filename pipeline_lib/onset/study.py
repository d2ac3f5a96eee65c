"""An onset study."""

from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar, cast

from pydantic import Field, ValidationInfo, field_validator, model_validator

from pipeline_lib.onset.models.registry import MODELS
from pipeline_lib.onset.question import asked_in_words, outcome_in_brief, window_in_words
from pipeline_lib.serving.user_models import user_settings
from pipeline_lib.study.base import BaseStudy, MetricNames, Models
from pipeline_lib.study.coded_records import OnsetPopulation
from pipeline_lib.study.criteria import Criterion
from pipeline_lib.study.features import ColumnNames, Features
from pipeline_lib.study.models import AGE_AND_SEX, parse_models
from pipeline_lib.study.onset import Design, Eligibility, Outcome, Windows
from pipeline_lib.study.settings import Name, is_stored
from pipeline_lib.study.spans import Span

CriterionT = TypeVar("CriterionT", bound=Criterion)
METRIC_NAMES = MetricNames(
    ["auroc", "auprc", "brier", "calibration_slope", "observed_expected"],
    ["auroc", "auprc", "prevalence", "calibration_slope", "observed_expected"],
    ["auroc", "observed_expected"],
)


class OnsetStudy(BaseStudy):
    SPLIT_TABLE: ClassVar = "cohort"

    kind: Literal["onset"]
    populations: dict[Name, OnsetPopulation]
    outcome: Outcome
    design: Design = Design()
    windows: Windows = Windows()
    eligibility: Eligibility = Eligibility()
    features: Features = Field(Features(), validate_default=True)
    # Columns of `dated_columns` that stand on the leaderboard beside the models.
    existing_scores: ColumnNames = Field(default_factory=list)
    models: Models = Field(
        cast(Models, ["savehr", "logistic", "lightgbm", "ensemble"]), validate_default=True
    )
    # Of a larger cohort, a weighted sample of this size is trained and evaluated on.
    max_members: Annotated[int, Field(ge=1000)] = 250_000
    max_non_cases: Annotated[int, Field(ge=1000)] = 30_000
    select_by: Literal["log_loss", "brier", "auroc", "auprc"] = "log_loss"

    @field_validator("features")
    @classmethod
    def _no_history_for_controls(cls, features: Features, info: ValidationInfo) -> Features:
        """A control is indexed at the end of the record, so its length would tell the label."""
        design = info.data.get("design")
        if design and design.type == "case_control" and features.uses("history"):
            return features.model_copy(update={"leave_out": [*features.leave_out, "history"]})
        return features

    @field_validator("models", mode="before")
    @classmethod
    def _known_models(cls, listed: Any) -> Models:
        return parse_models(listed, MODELS, user_settings)

    @model_validator(mode="after")
    def _design_fits(self) -> Self:
        if self.design.type == "case_control" and self.outcome.repeats:
            raise ValueError(
                "a case-control design needs a first onset, and no outcome that repeats"
            )
        if not self.design.cohort and any(one.cohort for one in self.populations.values()):
            raise ValueError("a population's `cohort` stands in for `design.cohort`; give that too")
        return self

    @model_validator(mode="after")
    def _columns_have_a_source(self, info: ValidationInfo) -> Self:
        if is_stored(info):
            return self
        for name, population in self.populations.items():
            if self.columns_read(name) and not population.dated_columns:
                raise ValueError(
                    f"'{name}' needs `dated_columns`, for {self.columns_read(name)[0]}"
                )
            if population.dated_columns and not (self.features.columns or self.existing_scores):
                raise ValueError(
                    f"say which of the `dated_columns` of '{name}' to use, in `features.columns` "
                    "or `existing_scores`"
                )
        taken = [AGE_AND_SEX, *self.models, *self.existing_scores]
        if len(set(taken)) < len(taken):
            raise ValueError(
                f"the name '{max(taken, key=taken.count)}' is on the leaderboard twice"
            )
        return self

    def columns_read(self, name: str) -> list[str]:
        """Of a population's `dated_columns`. Only development must have the existing scores."""
        population = self.populations[name]
        has_scores = population.role == "development" or (
            population.role == "external" and population.dated_columns
        )
        return list(dict.fromkeys(self.features.columns + self.existing_scores * bool(has_scores)))

    @property
    def metric_names(self) -> MetricNames:
        return METRIC_NAMES

    @property
    def asked(self) -> str:
        return asked_in_words(self.outcome, self.windows)

    def at_another_site(self) -> dict[str, Any]:
        keys: Any = dict.fromkeys(["outcome", "windows", "eligibility"], True)
        keys |= {"design": {"after"}, "features": {"columns"}}
        question = self.model_dump(mode="json", include=keys, exclude_defaults=True)
        tables = ["patients", "events", *(["dated_columns"] if self.features.columns else [])]
        site = {"role": "external"} | {name: f"data/{name}.csv" for name in tables}
        if self.design.cohort:
            question["design"] = {"cohort": "data/cohort.csv"}
        return {"populations": {"site": site}} | {k: v for k, v in question.items() if v}

    @property
    def follow_up(self) -> Span:
        """From the index date until every label is known."""
        return self.windows.prediction + self.outcome.confirmation

    @property
    def gap(self) -> Span:
        """From the end of the observation window to the index date, in the study's own design."""
        return self.windows.prediction if self.design.type == "case_control" else Span()

    @property
    def criteria(self) -> dict[str, Criterion]:
        """All that pick events, by their place in the file."""
        outcome, rules = self.outcome, self.eligibility
        places = [f"outcome.any.{n + 1}" for n in range(len(outcome.any or []))] or ["outcome"]
        branches = zip(places, outcome.branches, strict=True)
        found: dict[str, Criterion] = {place: one for place, one in branches if not one.death}
        for key, criteria in [("require", rules.require), ("exclude", rules.exclude)]:
            found |= {f"eligibility.{key}.{n}": one for n, one in enumerate(criteria, 1)}
        return found | ({"design.after": self.design.after} if self.design.after else {})

    def on_populations_of(self, other: Self) -> Self:
        # Index dates belong with the populations: they have to lie inside their coverage.
        dates = {"dates": other.design.dates, "cohort": other.design.cohort}
        if self.design.after or bool(self.design.cohort) != bool(other.design.cohort):
            dates = {}
        design = self.design.model_copy(update=dates | {"earlier_dates": 0})  # it is trained
        return super().on_populations_of(other).model_copy(update={"design": design})

    def columns_unread_by(self, other: Self, population: str) -> list[str]:
        return [
            name for name in self.features.columns if name not in other.columns_read(population)
        ]

    def other_question(self, asked: Self) -> str | None:
        if (
            not _resemble(self.outcome.branches, asked.outcome.branches)
            or self.outcome.repeats != asked.outcome.repeats
        ):
            ours, theirs = (outcome_in_brief(study.outcome) for study in (self, asked))
            return f"another outcome ({ours}, not {theirs})"
        ours, theirs = (window_in_words(study.windows) for study in (self, asked))
        if ours != theirs:
            return f"another window ({ours}, not {theirs})"
        events = ([study.design.after] if study.design.after else [] for study in (self, asked))
        if not _resemble(*events) or bool(self.design.cohort) != bool(asked.design.cohort):
            return "from other index dates (see `design`)"
        rules, others = self.eligibility, asked.eligibility
        if not (
            _resemble(rules.require, others.require) and _resemble(rules.exclude, others.exclude)
        ):
            return "for other patients (see `require` and `exclude`)"
        return None


def _resemble(ours: Sequence[CriterionT], theirs: Sequence[CriterionT]) -> bool:
    """In any order."""
    return all(
        any(one.resembles(other) for other in others)
        for some, others in [(ours, theirs), (theirs, ours)]
        for one in some
    )
