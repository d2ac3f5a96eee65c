"""The settings of a notes study."""

from typing import Any, Literal, Self

from pydantic import Field, PositiveInt, field_validator, model_validator

from pipeline_lib.study import models
from pipeline_lib.study.base import BaseStudy, Location, Name, OneOrMore, Population, Settings


class NotesPopulation(Population):
    format: Literal["table"] = "table"
    records: OneOrMore[Location]
    id: str = "id"
    label: str = "label"
    sections: OneOrMore[str]
    patient: str | None = None
    date: str | None = None

    @model_validator(mode="after")
    def _label_is_no_feature(self) -> Self:
        if self.label.casefold() in map(str.casefold, self.sections):
            raise ValueError(f"'{self.label}' is the label, so it cannot be one of the sections")
        return self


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
