"""The parts that study files of both kinds have in common."""

import codecs
import os
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    field_validator,
    model_validator,
)

T = TypeVar("T")


def as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _absolute(path: str, info: ValidationInfo) -> str:
    if "://" in path:
        raise ValueError(f"'{path}' is not a local path; copy or mount the files")
    folder = (info.context or {}).get("folder", Path.cwd())
    return os.path.normpath(folder / Path(path).expanduser())


def _name(name: str) -> str:
    # Names become folders, MLflow keys and Airflow ids.
    if not re.fullmatch(r"\w[\w-]{0,63}", name):
        raise ValueError(f"the name '{name}' may hold only letters, digits, _ and -, 64 at most")
    return name


OneOrMore = Annotated[list[T], BeforeValidator(as_list), Field(min_length=1)]
Location = Annotated[str, Field(min_length=1), AfterValidator(_absolute)]
Name = Annotated[str, AfterValidator(_name)]
Share = Annotated[float, Field(ge=0, lt=1)]
Seed = Annotated[int, Field(ge=0, lt=2**31 - 100)]


class Settings(BaseModel):
    """A block of a study file. Unknown keys are errors, and a blank key takes its default."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, str_strip_whitespace=True, allow_inf_nan=False
    )

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, block: Any) -> Any:
        if not isinstance(block, dict):
            return block
        for key in block:
            if key not in cls.model_fields:
                raise UnknownName("key", str(key), list(cls.model_fields))
        return {key: value for key, value in block.items() if value is not None}


class UnknownName(ValueError):
    """A misspelt key or name, with the nearest one that exists."""

    def __init__(self, what: str, name: str, known: list[str]) -> None:
        from difflib import get_close_matches

        self.name = name
        near = get_close_matches(name.lower(), known, n=1)
        remedy = f"did you mean '{near[0]}'?" if near else f"use one of: {', '.join(known)}"
        super().__init__(f"unknown {what} '{name}'; {remedy}")


class Population(Settings):
    role: Literal["development", "external", "scoring"]
    id_space: str | None = None
    encoding: str = "utf-8"
    date_format: str | None = None
    max_dropped: Annotated[float, Field(ge=0, le=1)] = 0.05

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str) -> str:
        try:
            "".encode(encoding)
        except LookupError:
            raise ValueError(f"unknown encoding '{encoding}'; try utf-8 or gb18030") from None
        return codecs.lookup(encoding).name

    def shares_ids_with(self, other: "Population") -> bool:
        return self.id_space is not None and self.id_space == other.id_space


class Split(Settings):
    validation: Share = 0.1
    test: Share = 0.2
    seed: Seed = 0

    @model_validator(mode="after")
    def _leaves_training_data(self) -> Self:
        if self.validation + self.test >= 1:
            raise ValueError("validation and test leave nothing to train on")
        return self


class Schedule(Settings):
    retrain: str | None = None  # for Airflow: a cron expression or a preset such as @monthly


class BaseStudy(Settings):
    name: Name
    description: str = ""
    populations: dict[Name, Any]
    split: Split = Split()
    seed: Seed = 0
    schedule: Schedule = Schedule()
    models: dict[str, Any]
    select_by: str

    @model_validator(mode="after")
    def _check_populations(self) -> Self:
        if len(self.with_role("development")) != 1:
            raise ValueError("exactly one population must have `role: development`")
        if self.split.test == 0 and not self.with_role("external"):
            raise ValueError("`split.test` may be 0 only if there is an external population")
        if "test" in self.with_role("external"):
            raise ValueError("'test' names the held-out split; give that population another name")
        return self

    def with_role(self, *roles: str) -> list[str]:
        return [name for name, population in self.populations.items() if population.role in roles]

    @property
    def development(self) -> str:
        return self.with_role("development")[0]

    @property
    def labelled_populations(self) -> list[str]:
        return [self.development, *self.with_role("external")]

    def on_populations_of(self, other: Any) -> Self:
        """This study's question, asked of the populations that another file names."""
        return self.model_copy(update={"populations": other.populations})
