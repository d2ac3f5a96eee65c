"""Where a population's coded records are, and how their columns are named."""

from datetime import date
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, field_validator
from pydantic import model_validator as validator

from pipeline_lib.study.base import Layout, Population
from pipeline_lib.study.criteria import Setting
from pipeline_lib.study.settings import Day, Location, Month, OneOrMore, Settings, UnknownName
from pipeline_lib.terminology.codes import MIXED, normalise_system

# Of each standard format, the tables or resources that `leave_out` may name.
OPTIONAL_PARTS = {
    "omop": [
        "procedure_occurrence",
        "drug_exposure",
        "measurement",
        "observation",
        "observation_period",
        "concept_ancestor",
    ],
    "fhir": ["Procedure", "MedicationRequest", "MedicationDispense", "Observation"],
}
EVENT_DETAILS = ("value", "unit", "setting", "end_date", "description")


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
    COLUMNS = ("patient_id", "date", "system", "code", "version", *EVENT_DETAILS)
    OPTIONAL = ("system", "code", *EVENT_DETAILS)

    # For claims: the code columns of each system, in place of `system` and `code`.
    codes: dict[str, OneOrMore[str]] = Field(default_factory=dict)
    icd10_from: Day | None = None
    setting: Setting | None = None  # of the rows that state none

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


class CohortFiles(TableFiles):
    """Index dates that were made elsewhere."""

    COLUMNS = ("patient_id", "index_date")

    definition: str | None = None  # which `cohort_definition_id` of OMOP's table


class DatedColumnFiles(TableFiles):
    """Columns of the user's own, which `features.columns` and `existing_scores` name."""

    COLUMNS = ("patient_id", "date")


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
    cohort: CohortFiles | None = None  # in place of `design.cohort`
    dated_columns: DatedColumnFiles | None = None
    leave_out: OneOrMore[str] | None = None
    # What the records' own names for a setting mean. None is any other kind of care.
    settings: dict[str, Setting | None] = Field(default_factory=dict)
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
        for key in ["path"] if is_table else ["patients", "enrolment"]:
            if getattr(self, key) is not None:
                raise ValueError(f"the format '{self.format}' takes no `{key}`")
        optional = OPTIONAL_PARTS.get(self.format, [])
        if self.leave_out and not optional:
            raise ValueError(f"the format '{self.format}' takes no `leave_out`")
        for part in set(self.leave_out or []).difference(optional):
            raise UnknownName("part to leave out", part, optional)
        return self

    @field_validator("coverage")
    @classmethod
    def _in_order(cls, coverage: tuple[date, date]) -> tuple[date, date]:
        if not coverage[0] <= coverage[1] < date(9000, 1, 1):
            raise ValueError("write the first and the last day on which the records are complete")
        return coverage
