"""Which features the models of an onset study see."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, NonNegativeInt, PrivateAttr, field_validator

from pipeline_lib.study.settings import Location, Settings, UnknownName, as_list
from pipeline_lib.terminology.codes import DRUGS
from pipeline_lib.terminology.patterns import normalise_patterns

KINDS = ["sex", "race", "age", "drugs", "settings", "values", "history", "families"]
# A served model's input has these already, so a column of the user's own cannot be called so.
_RESERVED = {"patient_id", "as_of", "birth_date", "sex", "race", "death_date", "date", "system"}
_RESERVED |= {"code", "value", "unit", "setting", "end_date"}
MAX_COLUMNS = 200


def _column_name(name: Any) -> Any:
    if str(name).strip() in _RESERVED:
        raise ValueError(f"'{name}' is a name of ours; rename that column, as with `select`")
    return name


ColumnName = Annotated[str, BeforeValidator(_column_name), Field(pattern=r"^[^*?=;]{1,64}$")]
ColumnNames = Annotated[list[ColumnName], BeforeValidator(as_list), Field(max_length=MAX_COLUMNS)]


def _kind_or_codes(entry: Any) -> str | dict[str, list[str]]:
    if isinstance(entry, str) and ":" in entry:
        entry = dict([entry.split(":", 1)])
    if isinstance(entry, dict):
        codes = {str(system): list(map(str, as_list(some))) for system, some in entry.items()}
        return normalise_patterns(codes)
    if (kind := str(entry).strip().lower()) not in KINDS:
        raise UnknownName("feature", str(entry), KINDS)
    return kind


class Features(Settings):
    codes: Literal["icd10_category", "category", "full", "ccs"] = "icd10_category"
    min_count: NonNegativeInt = 50
    descriptions: Location | None = None  # a table of system, code and description
    columns: ColumnNames = Field(default_factory=list)  # of each population's `dated_columns`
    leave_out: list[str | dict[str, list[str]]] = Field(default_factory=list)
    # Set from a model's vocabulary: the token of each code that it learnt under another spelling.
    _respelt: dict[str, str] = PrivateAttr(default_factory=dict)

    @field_validator("leave_out", mode="before")
    @classmethod
    def _one_spelling(cls, entries: Any) -> list[str | dict[str, list[str]]]:
        return list(map(_kind_or_codes, as_list(entries)))

    def uses(self, kind: str) -> bool:
        return kind not in self.leave_out

    @property
    def codes_left_out(self) -> dict[str, list[str]]:
        patterns = {system: ["*"] for system in DRUGS if not self.uses("drugs")}
        for entry in self.leave_out:
            for system, some in entry.items() if isinstance(entry, dict) else ():
                patterns[system] = [*patterns.get(system, []), *some]
        return patterns

    @property
    def respelt(self) -> dict[str, str]:
        return self._respelt

    def with_respelt(self, tokens: dict[str, str]) -> Self:
        copy = self.model_copy()
        copy._respelt = tokens
        return copy
