"""The catalogue of simulated conditions, as arrays."""

from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np
import pyarrow as pa
import yaml
from pydantic import BaseModel, Field

ICD10_FROM = np.datetime64("2015-10-01")


def read_yaml(name: str) -> Any:
    # BaseLoader, so that codes stay text.
    text = files("pipeline_lib.simulate").joinpath(name).read_text("utf-8")
    return yaml.load(text, yaml.BaseLoader)


class Condition(BaseModel):
    rate: float
    coded: float
    codes: list[tuple[str, str]]
    age: float = 0
    male: float = 0
    risks: dict[str, float] = Field(default_factory=dict)
    tests: dict[str, float] = Field(default_factory=dict)
    prodrome: dict[str, float] = Field(default_factory=dict)


class Lab(BaseModel):
    name: str
    unit: str
    tests: list[str]
    mean: float
    spread: tuple[float, float]
    effects: dict[str, float]
    age: float = 0
    digits: int = 0


class Drug(BaseModel):
    name: str
    products: list[str]
    given: dict[str, float]


class AcuteIllness(BaseModel):
    rate: float
    age: float
    risks: dict[str, float]
    complaints: list[str]


@dataclass
class Concepts:
    """Everything that can be recorded, numbered. Each has a code before the change and after it."""

    numbers: dict[tuple[str, ...], int] = field(default_factory=dict)

    def diagnosis(self, icd9: str, icd10: str) -> int:
        return self.numbers.setdefault(("ICD9CM", icd9, "ICD10CM", icd10), len(self.numbers))

    def procedure(self, code: str) -> int:
        return self.numbers.setdefault(("CPT4", code, "CPT4", code), len(self.numbers))

    def coded(self, concepts: np.ndarray, days: np.ndarray) -> dict[str, pa.Array]:
        """The `system` and the `code` of each on its day."""
        spelling = 2 * concepts + (days >= ICD10_FROM)
        names = [part for codes in self.numbers for part in codes]
        return {
            "system": pa.array(names[0::2]).take(spelling),
            "code": pa.array(names[1::2]).take(spelling),
        }


class Catalogue(BaseModel):
    conditions: dict[str, Condition]
    complaints: dict[str, tuple[str, str, float]]
    tests: dict[str, float]
    mortality: dict[str, float]
    labs: dict[str, Lab]
    drugs: dict[str, Drug]
    acute: AcuteIllness

    def by_condition(self, values: dict[str, float]) -> np.ndarray:
        return np.array([values.get(name, 0) for name in self.conditions], np.float32)

    def each(self, attribute: str) -> np.ndarray:
        return np.array([getattr(c, attribute) for c in self.conditions.values()], np.float32)

    def effects(self) -> tuple[np.ndarray, list[tuple[int, int, int, float]]]:
        """Log hazard ratios: a cause-by-condition matrix, and (cause, cause, condition, ratio)."""
        names = list(self.conditions)
        single = np.column_stack([self.by_condition(c.risks) for c in self.conditions.values()])
        pairs = [
            (
                names.index(causes.partition("+")[0]),
                names.index(causes.partition("+")[2]),
                at,
                ratio,
            )
            for at, condition in enumerate(self.conditions.values())
            for causes, ratio in condition.risks.items()
            if "+" in causes
        ]
        return single, pairs


@cache
def catalogue() -> Catalogue:
    return Catalogue(**read_yaml("catalogue.yaml"))
