"""The blocks of an onset study."""

from datetime import date
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    PrivateAttr,
    ValidationInfo,
    field_validator,
)
from pydantic import model_validator as validator

from pipeline_lib.study.base import Layout, Population
from pipeline_lib.study.code_sets import bundled_code_set
from pipeline_lib.study.settings import (
    Day,
    Location,
    Month,
    OneOrMore,
    Settings,
    UnknownName,
    as_list,
    is_stored,
)
from pipeline_lib.terminology.codes import MIXED, normalise_system
from pipeline_lib.terminology.patterns import normalise_patterns

Months = Annotated[int, Field(gt=0, le=1200)]
MAX_SLICES = 120


class TableFiles(Layout):
    """Files that hold one table, and the names that its columns have in them."""

    COLUMNS: ClassVar[tuple[str, ...]]
    OPTIONAL: ClassVar[tuple[str, ...]] = ()

    path: OneOrMore[Location]
    columns: dict[str, str | None] = Field(default_factory=dict)

    @validator(mode="before")
    @classmethod
    def _path_alone(cls, value: Any) -> Any:
        return {"path": value} if isinstance(value, str | list) else value

    @field_validator("columns")
    @classmethod
    def _known_columns(cls, columns: dict[str, str | None]) -> dict[str, str | None]:
        for name, header in columns.items():
            if name not in cls.COLUMNS:
                raise UnknownName("column", name, list(cls.COLUMNS))
            if header is None and name not in cls.OPTIONAL:
                raise ValueError(f"name the column that holds '{name}'")
        return columns

    def headers(self) -> dict[str, str]:
        """The file's header for each of our columns, without those that are mapped to null."""
        named = {name: self.columns.get(name, name) for name in self.COLUMNS}
        return {name: header for name, header in named.items() if header is not None}


class PatientFiles(TableFiles):
    COLUMNS = ("patient_id", "birth_date", "sex", "race", "death_date")
    OPTIONAL = ("sex", "race", "death_date")

    values: dict[Literal["sex", "race"], dict[str, str]] = Field(default_factory=dict)


class EventFiles(TableFiles):
    COLUMNS = ("patient_id", "date", "system", "code", "version")

    # For claims: the code columns of each system, in place of `system` and `code`.
    codes: dict[str, OneOrMore[str]] = Field(default_factory=dict)
    icd10_from: Day | None = None

    @validator(mode="after")
    def _revisions_can_be_told_apart(self) -> Self:
        mixed = any(normalise_system(system) in MIXED for system in self.codes)
        ways = ("version" in self.columns) + (self.icd10_from is not None)
        if ways > 1 or (mixed and not ways):
            raise ValueError(
                "a column of mixed ICD-9 and ICD-10 needs exactly one of `version` under `columns` "
                "and a change-over date, such as `icd10_from: 2015-10-01`"
            )
        return self


class EnrolmentFiles(TableFiles):
    COLUMNS = ("patient_id", "start_date", "end_date")


class Recalibration(Settings):
    version: PositiveInt | None = None  # of the model that it was fitted for
    intercept: float = 0
    slope: PositiveFloat = 1


class OnsetPopulation(Population):
    format: Literal["table", "omop", "meds", "fhir"] = "table"
    path: Location | None = None
    patients: PatientFiles | None = None
    events: OneOrMore[EventFiles] | None = None
    enrolment: EnrolmentFiles | None = None
    coverage: tuple[Day, Day] | None = None
    # Months that are complete although they hold few events, as in a lockdown.
    quiet_months: OneOrMore[Month] | None = None
    recalibration: Recalibration | None = None

    @validator(mode="after")
    def _keys_fit_the_format(self) -> Self:
        is_table = self.format == "table"
        for key in ["patients", "events"] if is_table else ["path"]:
            if getattr(self, key) is None:
                raise ValueError(f"the format '{self.format}' needs `{key}`")
        for key in ["path"] if is_table else ["patients", "events", "enrolment"]:
            if getattr(self, key) is not None:
                raise ValueError(f"the format '{self.format}' takes no `{key}`")
        return self

    @field_validator("coverage")
    @classmethod
    def _in_order(cls, coverage: tuple[date, date]) -> tuple[date, date]:
        if not coverage[0] <= coverage[1] < date(9000, 1, 1):
            raise ValueError("write the first and the last day on which the records are complete")
        return coverage


class Confirm(Settings):
    encounters: PositiveInt = 3
    within_months: Months = 6


class Outcome(Settings):
    # An empty list says that a system has no code for the outcome.
    codes: dict[str, Annotated[list[str], BeforeValidator(as_list)]]
    confirm: Confirm = Confirm()

    @field_validator("codes", mode="before")
    @classmethod
    def _named_set(cls, codes: Any) -> Any:
        return bundled_code_set(codes) if isinstance(codes, str) else codes

    @field_validator("codes")
    @classmethod
    def _one_spelling(cls, codes: dict[str, list[str]], info: ValidationInfo) -> dict:
        if not any(codes.values()):
            raise ValueError("list at least one code")
        return normalise_patterns(codes, checked=not is_stored(info))


class Design(Settings):
    type: Literal["prospective", "case_control"] = "prospective"
    dates: OneOrMore[Day] | None = None


class Windows(Settings):
    observation_months: Months = 12
    slice_months: Months = 3
    prediction_months: Months = 15
    buffer_months: NonNegativeInt = 3

    @validator(mode="after")
    def _fit_together(self) -> Self:
        if self.slices > MAX_SLICES:
            raise ValueError(f"that makes {self.slices} slices, and {MAX_SLICES} are the limit")
        if self.observation_months % self.slice_months:
            raise ValueError("observation_months must be a multiple of slice_months")
        if self.buffer_months >= self.prediction_months:
            raise ValueError("buffer_months must be less than prediction_months")
        return self

    @property
    def slices(self) -> int:
        return self.observation_months // self.slice_months


class Eligibility(Settings):
    min_age: NonNegativeInt = 30
    max_age: NonNegativeInt = 80
    min_encounters: NonNegativeInt = 5
    within_months: Months = 24

    @validator(mode="after")
    def _ages_in_order(self) -> Self:
        if self.min_age > self.max_age:
            raise ValueError("min_age is above max_age")
        return self


class Features(Settings):
    codes: Literal["icd10_category", "category", "full", "ccs"] = "icd10_category"
    min_count: NonNegativeInt = 50
    descriptions: Location | None = None  # a table of system, code and description
    # Set from a model's vocabulary: the token of each code that it learnt under another spelling.
    _respelt: dict[str, str] = PrivateAttr(default_factory=dict)

    @property
    def respelt(self) -> dict[str, str]:
        return self._respelt

    def with_respelt(self, tokens: dict[str, str]) -> Self:
        copy = self.model_copy()
        copy._respelt = tokens
        return copy
