"""A criterion picks events: for the outcome, for eligibility, or for index dates."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from pipeline_lib.study.code_sets import bundled_code_set
from pipeline_lib.study.concept_sets import Concept, read_concept_set
from pipeline_lib.study.settings import OneOrMore, Settings, absolute_path, as_list, is_stored
from pipeline_lib.terminology.codes import CONCEPT_IDS
from pipeline_lib.terminology.patterns import normalise_patterns, share_in_common
from pipeline_lib.terminology.units import unit_key

Setting = Annotated[
    Literal["inpatient", "emergency", "outpatient"], BeforeValidator(lambda text: str(text).lower())
]


class ValueRange(Settings):
    min: float | None = None
    max: float | None = None
    unit: OneOrMore[str] | None = None  # a list gives several spellings of one unit

    @model_validator(mode="after")
    def _is_a_range(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError("give `min`, `max` or both")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("min is above max")
        return self

    @property
    def unit_keys(self) -> set[str]:
        return set(map(unit_key, self.unit or []))


class Criterion(Settings):
    name: Annotated[str, Field(min_length=1, max_length=100)] | None = None
    # An empty list says that a system has no such code.
    codes: dict[str, Annotated[list[str], BeforeValidator(as_list)]] = Field(default_factory=dict)
    setting: OneOrMore[Setting] | None = None
    value: ValueRange | None = None
    # Filled from `codes`, so that a stored model needs no other file.
    code_set: str | None = None
    concepts: list[Concept] = Field(default_factory=list)

    @model_validator(mode="before")
    @classmethod
    def _unit_beside_the_value(cls, block: Any) -> Any:
        if not isinstance(block, dict) or not block.get("unit"):
            return block
        if not isinstance(block.get("value"), dict):
            raise ValueError("`unit` needs a `value`, such as {min: 6.5}")
        others = {key: value for key, value in block.items() if key != "unit"}
        return others | {"value": {"unit": block["unit"]} | block["value"]}

    @model_validator(mode="before")
    @classmethod
    def _codes_from_elsewhere(cls, block: Any, info: ValidationInfo) -> Any:
        codes = block.get("codes") if isinstance(block, dict) else None
        if isinstance(codes, str):
            return block | {"code_set": codes}
        if isinstance(codes, dict) and "atlas" in codes:
            concepts = read_concept_set(Path(absolute_path(str(codes["atlas"]), info)))
            patterns = {system: listed for system, listed in codes.items() if system != "atlas"}
            return block | {"codes": patterns, "concepts": concepts}
        return block

    @field_validator("codes", mode="before")
    @classmethod
    def _named_set(cls, codes: Any) -> Any:
        return bundled_code_set(codes) if isinstance(codes, str) else codes

    @field_validator("codes")
    @classmethod
    def _one_spelling(cls, codes: dict[str, list[str]], info: ValidationInfo) -> dict:
        return normalise_patterns(codes, checked=not is_stored(info))

    @model_validator(mode="after")
    def _picks_something(self) -> Self:
        if self.codes and not self.has_codes:
            raise ValueError("list at least one code")
        if not self.has_codes and (self.value or not self._needs_no_codes()):
            raise ValueError("give `codes`" + ("" if self.value else " or a `setting`"))
        return self

    def _needs_no_codes(self) -> bool:
        return self.setting is not None

    @property
    def has_codes(self) -> bool:
        return any(self.codes.values()) or bool(self.concepts)

    @property
    def patterns(self) -> dict[str, list[str]]:
        """The codes, with the ids of the concepts that a concept set includes."""
        ids = [concept.id for concept in self.concepts if not concept.excluded]
        if not ids:
            return self.codes
        return self.codes | {CONCEPT_IDS: [*self.codes.get(CONCEPT_IDS, []), *ids]}

    def resembles(self, other: Self) -> bool:
        """A criterion whose list of codes has merely been revised is still the same."""
        return (
            set(self.setting or []) == set(other.setting or [])
            and self.value == other.value
            and share_in_common(self.patterns, other.patterns) >= 0.5
        )
