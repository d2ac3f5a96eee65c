"""The question of an onset study: the outcome, the design, the windows and who is eligible."""

from datetime import date, timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeInt,
    PositiveInt,
    ValidationInfo,
)
from pydantic import model_validator as validator

from pipeline_lib.study.coded_records import CohortFiles
from pipeline_lib.study.criteria import Criterion
from pipeline_lib.study.settings import Day, OneOrMore, Settings, as_list, is_stored
from pipeline_lib.study.spans import Span

Months = Annotated[int, Field(gt=0, le=1200)]
MAX_SLICES = 120
MAX_CRITERIA = 50  # in one list


class Confirm(Settings):
    encounters: PositiveInt = 1
    within_months: Months = 6


class ConfirmThrice(Confirm):
    encounters: PositiveInt = 3


class Branch(Criterion):
    """One way of having the outcome."""

    death: bool = False
    confirm: Confirm = Confirm()

    @validator(mode="before")
    @classmethod
    def _death_alone(cls, block: Any) -> Any:
        if isinstance(block, str) and block.strip().lower() != "death":
            raise ValueError(f"write `death`, or a criterion such as {{codes: {block}}}")
        return {"death": True} if isinstance(block, str) else block

    def _needs_no_codes(self) -> bool:
        return self.death or super()._needs_no_codes()

    @validator(mode="after")
    def _death_is_no_event(self) -> Self:
        if self.death and (self.has_codes or self.setting):
            raise ValueError("list `death` and the criterion apart, under `any`")
        return self

    def resembles(self, other: Self) -> bool:
        return self.death == other.death and super().resembles(other)


class Outcome(Branch):
    confirm: ConfirmThrice = ConfirmThrice()
    any: Annotated[OneOrMore[Branch], Field(max_length=MAX_CRITERIA)] | None = None
    repeats: bool = False

    def _needs_no_codes(self) -> bool:
        return self.any is not None or super()._needs_no_codes()

    @validator(mode="after")
    def _keys_fit_together(self, info: ValidationInfo) -> Self:
        if is_stored(info):
            return self
        if self.any and (keys := self.model_fields_set - {"any", "repeats", "name", "code_set"}):
            raise ValueError(f"beside `any`, `{min(keys)}` belongs in one of its branches")
        for branch in self.any or [self]:
            confirmed = "confirm" in branch.model_fields_set and branch.confirm.encounters > 1
            if confirmed and (self.repeats or branch.death):
                raise ValueError("a death, or an outcome that `repeats`, takes no `confirm`")
        return self

    @property
    def branches(self) -> list[Branch]:
        once = {"confirm": Confirm()}
        return [
            branch.model_copy(update=once) if self.repeats or branch.death else branch
            for branch in self.any or [self]
        ]

    @property
    def confirmation(self) -> Span:
        """The longest that an onset may take to be confirmed."""
        rules = [branch.confirm for branch in self.branches]
        return Span(max((rule.within_months for rule in rules if rule.encounters > 1), default=0))


class Design(Settings):
    type: Literal["prospective", "case_control"] = "prospective"
    dates: OneOrMore[Day] | None = None
    after: Criterion | None = None
    cohort: CohortFiles | None = None
    # Where none of those is given: at most so many further index dates, for training alone.
    earlier_dates: Annotated[int, Field(ge=0, le=20)] = 3

    @validator(mode="after")
    def _one_kind_of_index_date(self) -> Self:
        if sum(map(bool, [self.dates, self.after, self.cohort])) > 1:
            raise ValueError("give one of `dates`, `after` and `cohort`")
        if self.type == "case_control" and self.is_listed:
            raise ValueError("a case-control design takes neither `after` nor `cohort`")
        return self

    @property
    def is_listed(self) -> bool:
        """Whether each patient has index dates of their own, and not the calendar's."""
        return bool(self.after or self.cohort)


class Windows(Settings):
    observation_months: Months = 12
    slice_months: Months = 3
    prediction_months: Months = 15
    buffer_months: NonNegativeInt = 3
    prediction_days: Annotated[int, Field(gt=0, le=36_525)] | None = None
    buffer_days: NonNegativeInt | None = None

    @validator(mode="after")
    def _fit_together(self, info: ValidationInfo) -> Self:
        if self.slices > MAX_SLICES:
            raise ValueError(f"that makes {self.slices} slices, and {MAX_SLICES} are the limit")
        if self.observation_months % self.slice_months:
            raise ValueError("observation_months must be a multiple of slice_months")
        for name in () if is_stored(info) else ("prediction", "buffer"):
            if {f"{name}_months", f"{name}_days"} <= self.model_fields_set:
                raise ValueError(f"give {name}_months or {name}_days, not both")
        if self.buffer.in_months >= self.prediction.in_months:
            raise ValueError(
                f"the buffer ({self.buffer}) must be shorter than the prediction window "
                f"({self.prediction}); set buffer_months or buffer_days"
            )
        return self

    @property
    def slices(self) -> int:
        return self.observation_months // self.slice_months

    @property
    def observation(self) -> Span:
        return Span(self.observation_months)

    @property
    def prediction(self) -> Span:
        days = self.prediction_days
        return Span(self.prediction_months) if days is None else Span(days=days)

    @property
    def buffer(self) -> Span:
        return Span(self.buffer_months) if self.buffer_days is None else Span(days=self.buffer_days)

    def horizon(self, index_date: date) -> tuple[date, date]:
        """The first and the last day on which an onset counts."""
        return self.buffer.after(index_date), self.prediction.after(index_date) - timedelta(1)


class PriorEvents(Criterion):
    """What a patient must, or must not, have had before the index date."""

    min_encounters: PositiveInt = 1
    lookback_months: Months | None = None

    def resembles(self, other: Self) -> bool:
        ours, theirs = ((one.min_encounters, one.lookback_months) for one in (self, other))
        return ours == theirs and super().resembles(other)


PriorEventsList = Annotated[
    list[PriorEvents], BeforeValidator(as_list), Field(max_length=MAX_CRITERIA)
]


class Eligibility(Settings):
    min_age: NonNegativeInt = 30
    max_age: NonNegativeInt = 80
    min_encounters: NonNegativeInt = 5
    within_months: Months = 24
    require: PriorEventsList = Field(default_factory=list)
    exclude: PriorEventsList = Field(default_factory=list)

    @validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.min_age > self.max_age:
            raise ValueError("min_age is above max_age")
        names = [one.name for one in [*self.require, *self.exclude] if one.name]
        if len(set(names)) < len(names):
            raise ValueError("two criteria have the same name")
        return self
