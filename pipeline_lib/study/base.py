"""The parts that study files of both kinds have in common."""

import codecs
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

from pydantic import (
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    SerializeAsAny,
    ValidationInfo,
    field_validator,
    model_validator,
)

from pipeline_lib.errors import InputError
from pipeline_lib.study.models import ModelSettings
from pipeline_lib.study.settings import (
    Day,
    Location,
    Name,
    OneOrMore,
    Seed,
    Settings,
    Share,
    UnknownName,
    is_location,
    is_stored,
)

MAX_RESAMPLES = 10_000


class Layout(Settings):
    """How to get one table out of files that are not simply its rows."""

    worksheets: OneOrMore[str] | None = None
    query: str | None = None  # SQL that the database at the path runs itself
    # SQL over the files, and over the further `tables` by their names.
    select: str | None = None
    tables: dict[Name, OneOrMore[Location]] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _tables_are_selected_from(self) -> Self:
        if self.tables and not self.select:
            raise ValueError("`tables` needs a `select` that says how to join them")
        return self


class Population(Settings):
    role: Literal["development", "external", "scoring"]
    id_space: str | None = None
    encoding: str = "utf-8"
    date_format: str | None = None
    max_dropped: Annotated[float, Field(ge=0, le=1)] = 0.05

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str) -> str:
        try:
            "".encode(encoding)
        except LookupError:
            raise ValueError(f"unknown encoding '{encoding}'; try utf-8 or gb18030") from None
        return codecs.lookup(encoding).name


class Split(Settings):
    validation: Share = 0.1
    test: Share = 0.2
    seed: Seed = 0
    # Splits by time as well: `test` is from this day on, and the others are from before it.
    test_from: Day | None = None
    # Of train and validation together, for calibration. 1 keeps the two splits as they are.
    folds: Annotated[int, Field(ge=1, le=20)] | None = None

    @property
    def membership(self) -> dict[str, Any]:
        """All that decides who is in which split."""
        return self.model_dump(exclude={"folds"})

    @model_validator(mode="after")
    def _leaves_training_data(self) -> Self:
        if self.validation + self.test >= 1:
            raise ValueError("validation and test leave nothing to train on")
        return self


class Tuning(Settings):
    search: Literal["tpe", "grid"] = "tpe"
    trials: PositiveInt | None = None
    minutes: PositiveFloat | None = None
    # For each model to tune, the values of each setting. Without it, every model has its own.
    space: dict[str, dict[str, OneOrMore[Any]] | None] | None = None


class CrossValidation(Settings):
    folds: Annotated[int, Field(ge=2, le=20)] = 5


class Schedule(Settings):
    # For Airflow: cron expressions, or presets such as @monthly.
    retrain: str | None = None
    score: str | None = None


# A least value, or a range.
Limits = Annotated[OneOrMore[float], Field(max_length=2)]


def limits_in_words(limits: list[float]) -> str:
    return f"{limits[0]} to {limits[1]}" if len(limits) > 1 else f"at least {limits[0]}"


class Scoring(Settings):
    folder: Location | None = None  # where scores are published
    top: PositiveInt | None = None  # the length of a ranked list that is published with them
    alerts: dict[str, Limits] = Field(default_factory=dict)  # by metric, for the follow-up
    max_drift: Annotated[float, Field(ge=0, le=1)] = 0.6
    # By how much the share of unknown codes or words may exceed that of training.
    max_unknown: Annotated[float, Field(ge=0, le=1)] | None = None

    @property
    def unknown_limit(self) -> float:
        default = 1 if self.max_drift == 1 else 0.2
        return default if self.max_unknown is None else self.max_unknown


class Promotion(Settings):
    tolerance: Share = 0.005
    beat_chance: bool = True
    match_age_sex: bool = True
    min_cases: NonNegativeInt = 20  # or for notes, records
    calibrated: bool = True
    # By `<population>/<metric>`, where `external` means each of those.
    floors: dict[str, Limits] = Field(default_factory=dict)


Models = dict[Name, SerializeAsAny[ModelSettings]]


class MetricNames(NamedTuple):
    limited: list[str]  # that a floor may name
    headline: list[str]  # the leaderboard's; promotion goes by the first
    summary: list[str]  # the few that a sentence gives


class BaseStudy(Settings):
    SPLIT_TABLE: ClassVar[str]  # the table that has `split` and `label`

    name: Name
    kind: str
    description: str = ""
    imported: bool = False  # its model comes from another site, so it needs nothing to train on
    populations: Mapping[Name, Population]
    split: Split = Split()
    seed: Seed = 0
    schedule: Schedule = Schedule()
    scoring: Scoring = Scoring()
    promotion: Promotion = Promotion()
    models: Models
    tuning: Tuning | None = None
    cross_validation: CrossValidation | None = None
    bootstrap: Annotated[int, Field(ge=20)] = 300
    select_by: str

    @field_validator("bootstrap")
    @classmethod
    def _ends_in_time(cls, resamples: int, info: ValidationInfo) -> int:
        if resamples > MAX_RESAMPLES and not is_stored(info):
            raise ValueError(f"{MAX_RESAMPLES:,} resamples are the limit; 300 are usually enough")
        return resamples

    @model_validator(mode="after")
    def _check_populations(self) -> Self:
        if len(self.with_role("development")) not in ((0, 1) if self.imported else (1,)):
            raise ValueError("exactly one population must have `role: development`")
        if not self.populations:
            raise ValueError("list at least one population")
        if self.split.test == 0 and not self.with_role("external") and not self.cross_validation:
            raise ValueError(
                "`split.test` may be 0 only if there is an external population or cross-validation"
            )
        if self.split.validation == 0 and self.split.folds == 1:
            raise ValueError("`split.folds: 1` needs a validation split to calibrate on")
        for name in {"test", "external", "cross_validation", "held_out"} & set(
            self.with_role("external")
        ):
            raise ValueError(f"'{name}' is a name of ours; give that population another")
        return self

    @model_validator(mode="after")
    def _check_search_spaces(self) -> Self:
        for model in (self.tuning and self.tuning.space) or []:
            if model not in self.models:
                raise UnknownName("model to tune", model, list(self.models))
            self.search_space(model)
        return self

    @model_validator(mode="after")
    def _check_floors(self) -> Self:
        sets = ["test", "external", *self.with_role("external")]
        known = [f"{name}/{metric}" for name in sets for metric in self.metric_names.limited]
        for key in self.promotion.floors.keys() - known:
            raise UnknownName("floor", key, known)
        with_intervals = [metric for metric in self.metric_names.limited if metric != "log_loss"]
        for key in self.scoring.alerts.keys() - with_intervals:
            raise UnknownName("metric to alert on", key, with_intervals)
        return self

    def search_space(self, model: str) -> dict[str, list[Any]]:
        stated = self.tuning and self.tuning.space
        if not self.tuning or (stated and model not in stated):
            return {}
        settings = self.models[model]
        return {
            key: [getattr(settings.changed({key: value}), key) for value in values]
            for key, values in ((stated or {}).get(model) or settings.SPACE).items()
        }

    def with_role(self, *roles: str) -> list[str]:
        return [name for name, population in self.populations.items() if population.role in roles]

    @property
    def metric_names(self) -> MetricNames:
        raise NotImplementedError

    def extra_packages(self, models: list[str]) -> list[str]:
        """What these of its models need beside Cohortline's own dependencies."""
        return []

    @property
    def training_files(self) -> list[str]:
        """The files and folders that training reads beside the tables."""
        return []

    @property
    def development(self) -> str:
        for name in self.with_role("development"):
            return name
        raise InputError(
            f"The study '{self.name}' has no population with `role: development` to train on."
        )

    @property
    def asked(self) -> str:
        """The question, in a sentence or two."""
        raise NotImplementedError

    @property
    def labelled_populations(self) -> list[str]:
        return [*self.with_role("development"), *self.with_role("external")]

    @property
    def evaluated_populations(self) -> list[str]:
        if self.split.test == 0:
            return self.with_role("external")
        return self.labelled_populations

    @property
    def scored_populations(self) -> list[str]:
        """Those that the scoring DAG scores."""
        return self.with_role("scoring") or self.with_role("development")

    @property
    def followed_populations(self) -> list[str]:
        """Those of them whose outcomes come in, for the scoring DAG to follow up."""
        return self.scored_populations

    def evaluation_key(self, population: str) -> str:
        return "test" if self.populations[population].role == "development" else population

    def shares_ids(self, population: str) -> bool:
        """Whether an id means the same patient there as in the development population."""
        space = self.populations[population].id_space
        return bool(space) and any(
            name != population and self.populations[name].id_space == space
            for name in self.with_role("development")
        )

    def with_role_of(self, population: str, role: str) -> Self:
        recast = self.populations[population].model_copy(update={"role": role})
        return self.model_copy(update={"populations": {**self.populations, population: recast}})

    def on_populations_of(self, other: Self) -> Self:
        """This study's question, asked of the populations that another file names."""
        return self.model_copy(update={"populations": other.populations, "scoring": other.scoring})

    def without_sources(self) -> dict[str, Any]:
        """As JSON for a model, which may be handed on: no path, query or label of the files."""

        def stripped(value: Any) -> Any:
            if isinstance(value, dict):
                return {key: stripped(inner) for key, inner in value.items()}
            if isinstance(value, list):
                return list(map(stripped, value))
            return "withheld" if is_location(value) else value

        of_files = dict.fromkeys(["query", "select", "tables", "worksheets"], True)
        tables = dict.fromkeys(["patients", "enrolment", "cohort", "dated_columns"], of_files)
        population = of_files | tables | {"events": {"__all__": of_files}, "label_map": True}
        private: Any = {"populations": {"__all__": population}, "design": {"cohort": of_files}}
        return stripped(self.model_dump(mode="json", exclude=private))

    def at_another_site(self) -> dict[str, Any]:
        """The keys of a study file that asks this question of a population yet to be named."""
        raise NotImplementedError

    def columns_unread_by(self, other: Self, population: str) -> list[str]:
        """The user's own columns that this study's model needs, and the other's tables lack."""
        return []

    def other_question(self, asked: Self) -> str | None:
        """How the question that another file of this kind asks differs from this one's."""
        return None
