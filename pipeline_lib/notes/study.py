"""A notes study."""

from typing import Any, ClassVar, Literal, Self, cast

from pydantic import Field, ValidationInfo, field_validator, model_validator

from pipeline_lib.notes.models.networks import TransformerSettings
from pipeline_lib.notes.models.registry import MODELS
from pipeline_lib.serving.user_models import user_settings
from pipeline_lib.study.base import BaseStudy, MetricNames, Models
from pipeline_lib.study.models import parse_models
from pipeline_lib.study.notes import Dictionary, Labels, NotesPopulation, Unsure, Vectors
from pipeline_lib.study.settings import Name, is_location, is_stored

ONE_LABEL = MetricNames(
    ["accuracy", "macro_f1", "weighted_f1", "weighted_precision", "log_loss"],
    ["macro_f1", "accuracy", "weighted_f1", "weighted_precision", "top3_accuracy"],
    ["accuracy", "macro_f1"],
)
_OF_SEVERAL = ["macro_f1", "micro_f1", "micro_precision", "micro_recall", "exact_match"]
SEVERAL_LABELS = MetricNames(
    [*_OF_SEVERAL, "weighted_f1", "log_loss"], _OF_SEVERAL, ["micro_f1", "macro_f1"]
)
Populations = dict[Name, NotesPopulation]


def _ordered_like(populations: Populations, trained_on: Populations) -> Populations:
    like = next((one for one in trained_on.values() if one.role == "development"), None)
    return {name: one.in_the_order_of(like or one) for name, one in populations.items()}


class NotesStudy(BaseStudy):
    SPLIT_TABLE: ClassVar = "corpus"

    kind: Literal["notes"]
    populations: Populations
    labels: Labels = Labels()
    dictionary: Dictionary = Dictionary()
    segmenter: Literal["rjieba", "jieba"] = "rjieba"
    vectors: Vectors = Vectors()
    models: Models = Field(cast(Models, ["cnn", "ngram", "ensemble"]), validate_default=True)
    select_by: Literal["macro_f1", "micro_f1", "weighted_f1", "accuracy", "log_loss"] = "log_loss"
    unsure: Unsure | None = None

    @field_validator("populations")
    @classmethod
    def _sections_in_one_order(cls, populations: Populations) -> Populations:
        return _ordered_like(populations, populations)

    @field_validator("models", mode="before")
    @classmethod
    def _known_models(cls, listed: Any, info: ValidationInfo) -> Models:
        return {
            name: model.located(info)
            if isinstance(model, TransformerSettings) and not is_stored(info)
            else model
            for name, model in parse_models(listed, MODELS, user_settings).items()
        }

    @model_validator(mode="after")
    def _selected_by_its_own_metric(self) -> Self:
        if self.select_by not in self.metric_names.limited:
            raise ValueError(
                "`select_by: accuracy` is for one label a record, and `micro_f1` for "
                "`labels.per_record: all`"
            )
        return self

    @model_validator(mode="after")
    def _dated_if_split_by_time(self) -> Self:
        if self.split.test_from and not self.populations[self.development].date:
            raise ValueError(
                "`split.test_from` needs a `date` column in the development population"
            )
        return self

    @property
    def asked(self) -> str:
        return f"Which label{'s' * self.labels.several} does a record have, judged by its text?"

    @property
    def metric_names(self) -> MetricNames:
        return SEVERAL_LABELS if self.labels.several else ONE_LABEL

    def other_question(self, asked: Self) -> str | None:
        if self.labels.several == asked.labels.several:
            return None
        return "all of a record's labels" if self.labels.several else "only a record's first label"

    def on_populations_of(self, other: Self) -> Self:
        """Any precision can be asked of a trained model."""
        populations = _ordered_like(other.populations, self.populations)
        changes = {"unsure": other.unsure, "populations": populations}
        return super().on_populations_of(other).model_copy(update=changes)

    def at_another_site(self) -> dict[str, Any]:
        keys = {"label", "sections", "record"}
        columns = self.populations[self.development].model_dump(include=keys, exclude_none=True)
        site = {"role": "external", "records": "data/notes.csv"} | columns
        asked: dict[str, Any] = {"labels": {"per_record": "all"}} if self.labels.several else {}
        asked |= {"unsure": self.unsure.model_dump()} if self.unsure else {}
        return {"populations": {"site": site}, "dictionary": {"mine": False}} | asked

    @property
    def followed_populations(self) -> list[str]:
        scored = self.with_role("scoring")
        return [name for name in scored if "label" in self.populations[name].model_fields_set]

    @property
    def transformers(self) -> dict[str, TransformerSettings]:
        return {k: v for k, v in self.models.items() if isinstance(v, TransformerSettings)}

    def extra_packages(self, models: list[str]) -> list[str]:
        needed = {
            "jieba": self.segmenter == "jieba",
            "transformers": self.transformers.keys() & models,
        }
        return list(filter(needed.__getitem__, needed))

    @property
    def training_files(self) -> list[str]:
        named = [self.vectors.file, *(model.encoder for model in self.transformers.values())]
        return [one for one in named if one and is_location(one)]
