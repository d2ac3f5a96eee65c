"""A notes study."""

from typing import Any, ClassVar, Literal, Self, cast

from pydantic import Field, field_validator, model_validator

from pipeline_lib.notes.models.registry import MODELS
from pipeline_lib.serving.user_models import user_settings
from pipeline_lib.study.base import BaseStudy, Models
from pipeline_lib.study.models import parse_models
from pipeline_lib.study.notes import Dictionary, Labels, NotesPopulation, Vectors
from pipeline_lib.study.settings import Name


class NotesStudy(BaseStudy):
    METRICS: ClassVar = ["accuracy", "macro_f1", "weighted_f1", "weighted_precision", "log_loss"]
    HEADLINE: ClassVar = [
        "macro_f1",
        "accuracy",
        "weighted_f1",
        "weighted_precision",
        "top3_accuracy",
    ]
    SUMMARY: ClassVar = ["accuracy", "macro_f1"]
    SPLIT_TABLE: ClassVar = "corpus"

    kind: Literal["notes"]
    populations: dict[Name, NotesPopulation]
    labels: Labels = Labels()
    dictionary: Dictionary = Dictionary()
    segmenter: Literal["rjieba", "jieba"] = "rjieba"
    vectors: Vectors = Vectors()
    models: Models = Field(cast(Models, ["cnn", "ngram", "ensemble"]), validate_default=True)
    select_by: Literal["macro_f1", "weighted_f1", "accuracy", "log_loss"] = "macro_f1"

    @field_validator("models", mode="before")
    @classmethod
    def _known_models(cls, listed: Any) -> Models:
        return parse_models(listed, MODELS, user_settings)

    @model_validator(mode="after")
    def _dated_if_split_by_time(self) -> Self:
        if self.split.test_from and not self.populations[self.development].date:
            raise ValueError(
                "`split.test_from` needs a `date` column in the development population"
            )
        return self

    @property
    def asked(self) -> str:
        return "Which label does a record have, judged by its text?"

    def at_another_site(self) -> dict[str, Any]:
        keys = {"label", "sections", "record"}
        columns = self.populations[self.development].model_dump(include=keys, exclude_none=True)
        site = {"role": "external", "records": "data/notes.csv"} | columns
        return {"populations": {"site": site}, "dictionary": {"mine": False}}

    @property
    def followed_populations(self) -> list[str]:
        scored = self.with_role("scoring")
        return [name for name in scored if "label" in self.populations[name].model_fields_set]

    @property
    def extra_packages(self) -> list[str]:
        return ["jieba"] if self.segmenter == "jieba" else []
