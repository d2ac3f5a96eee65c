"""The blocks of a notes study."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    NonNegativeInt,
    PositiveInt,
    ValidationInfo,
    model_validator,
)

from pipeline_lib.study.base import Layout, Population
from pipeline_lib.study.settings import Location, OneOrMore, Settings, is_stored
from pipeline_lib.terminology.headings import is_diagnosis
from pipeline_lib.terminology.labels import normalise_label
from pipeline_lib.text import plain

Label = Annotated[str, AfterValidator(normalise_label)]


class NotesPopulation(Population, Layout):
    format: Literal["table"] = "table"
    records: OneOrMore[Location]
    id: str | None = None  # by default the column `id` if there is one, or else the file and row
    label: str = "label"
    # Columns; or, where `record` names one column that holds it all, headings within that.
    sections: OneOrMore[str] | None = None
    record: str | None = None
    patient: str | None = None
    date: str | None = None
    # This population's labels in the study's words. One that is mapped to null is left out.
    label_map: dict[Label, Label | None] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _label_is_no_feature(self, info: ValidationInfo) -> Self:
        if is_stored(info):
            return self
        if not self.sections and not self.record:
            raise ValueError("name the columns of text in `sections`, or one column in `record`")
        for section in [*self.text_columns, *(self.headings or [])]:
            if section.casefold() == self.label.casefold() or is_diagnosis(section):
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

    def in_the_order_of(self, other: "NotesPopulation") -> Self:
        """The sections that both have, since a model learns which places in a text tell most."""
        if not self.sections:
            return self
        places = {plain(name): at for at, name in enumerate(other.sections or [])}
        shared = [name for name in self.sections if plain(name) in places]
        in_order = iter(sorted(shared, key=lambda name: places[plain(name)]))
        sections = [next(in_order) if name in shared else name for name in self.sections]
        return self.model_copy(update={"sections": sections})


class Dictionary(Settings):
    files: OneOrMore[Location] | None = None
    mine: bool = True
    min_patients: Annotated[int, Field(ge=2)] = 5
    min_cohesion: float = 5
    min_entropy: float = 1
    max_terms: PositiveInt = 5000

    @model_validator(mode="before")
    @classmethod
    def _files_alone(cls, value: Any) -> Any:
        return {"files": value} if isinstance(value, str | list) else value


class Vectors(Settings):
    file: Location | None = None  # in word2vec's format, to start from; it then sets the size
    method: Literal["cbow", "skip_gram"] | None = None  # by default the paper's models get CBOW
    size: PositiveInt = 100
    window: PositiveInt = 5
    min_count: PositiveInt = 5
    epochs: NonNegativeInt | None = None

    @model_validator(mode="after")
    def _starts_from_a_local_file(self) -> Self:
        if "://" in (self.file or ""):
            raise ValueError("`file` must be a local file")
        if self.epochs == 0 and not self.file:
            raise ValueError("`epochs: 0` needs a `file` to take the vectors from")
        return self


class Labels(Settings):
    """Which labels to tell apart. Records with any other take no part."""

    per_record: Literal["first", "all"] = "first"
    only: OneOrMore[Label] | None = None
    exclude: OneOrMore[Label] | None = None
    top: Annotated[int, Field(ge=2)] | None = None
    max_each: PositiveInt | None = None

    @model_validator(mode="after")
    def _sampled_by_one_label(self) -> Self:
        if self.several and self.max_each:
            raise ValueError("`max_each` needs one label a record; use a model's `class_weights`")
        return self

    @property
    def several(self) -> bool:
        return self.per_record == "all"

    @property
    def restricted(self) -> bool:
        return bool(self.only or self.exclude or self.top)


class Unsure(Settings):
    """The model answers only where at least this share of its answers is right."""

    precision: Annotated[float, Field(ge=0.5, le=0.99)]
