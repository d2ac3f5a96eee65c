"""The settings of a notes study."""

from typing import Any, Literal, Self

from pydantic import Field, PositiveInt, field_validator, model_validator

from pipeline_lib.study import models
from pipeline_lib.study.base import BaseStudy, Location, Name, OneOrMore, Population, Settings
from pipeline_lib.study.headings import DIAGNOSIS


class NotesPopulation(Population):
    format: Literal["table"] = "table"
    records: OneOrMore[Location]
    id: str = "id"
    label: str = "label"
    # Columns; or, where `record` names one column that holds it all, headings within that.
    sections: OneOrMore[str] | None = None
    record: str | None = None
    patient: str | None = None
    date: str | None = None

    @model_validator(mode="after")
    def _label_is_no_feature(self) -> Self:
        if not self.sections and not self.record:
            raise ValueError("name the columns of text in `sections`, or one column in `record`")
        for section in [*self.text_columns, *(self.headings or [])]:
            if section.casefold() == self.label.casefold() or DIAGNOSIS.fullmatch(section):
                raise ValueError(
                    f"'{section}' holds the answer, so it cannot be one of the sections"
                )
        return self

    @property
    def text_columns(self) -> list[str]:
        return [self.record] if self.record else self.sections or []

    @property
    def headings(self) -> list[str] | None:
        return self.sections if self.record else None


class Vectors(Settings):
    size: PositiveInt = 100
    window: PositiveInt = 5
    min_count: PositiveInt = 5
    epochs: PositiveInt = 15


MODELS: dict[str, type[Settings]] = {
    "cnn": models.CnnSettings,
    "ngram": models.NgramSettings,
    models.ENSEMBLE: models.EnsembleSettings,
}


class NotesStudy(BaseStudy):
    kind: Literal["notes"]
    populations: dict[Name, NotesPopulation]
    dictionary: OneOrMore[Location] | None = None
    vectors: Vectors = Vectors()
    models: dict[str, Any] = Field(["cnn", "ngram", "ensemble"], validate_default=True)
    select_by: Literal["macro_f1", "weighted_f1", "accuracy", "log_loss"] = "macro_f1"

    @field_validator("models", mode="before")
    @classmethod
    def _known_models(cls, listed: Any) -> dict[str, Settings]:
        return models.parse_models(listed, MODELS)
