"""What the shared workflow needs from a kind of study. `onset` and `notes` each supply it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark.sql import DataFrame

from pipeline_lib.engine import Engine
from pipeline_lib.sources.source import Source
from pipeline_lib.study.load import Study
from pipeline_lib.training.examples import Examples, Folds
from pipeline_lib.training.learner import Learner
from pipeline_lib.workspace import Summary, Table

if TYPE_CHECKING:
    from pipeline_lib.predictor import Predictor

Tables = Mapping[str, Table]


class Encoder(ABC):
    """The vocabulary and whatever else is fitted on `train` before any model is."""

    classes: list[str]

    @abstractmethod
    def save(self, folder: Path) -> None: ...


@dataclass(frozen=True)
class EvaluationSet:
    examples: Examples
    facts: Summary = field(default_factory=dict)  # its size, and what was left out or unknown


class Kind(ABC):
    LEARNERS: ClassVar[dict[str, str]]  # imported on use, so only networks pay for torch
    HEADLINE: ClassVar[list[str]]  # the metrics of the leaderboard
    SCORES: ClassVar[pa.Schema]

    def __init__(self, study: Any) -> None:
        self.study = study

    def learner(self, model: str, encoder: Encoder) -> Learner:
        return resolve_name(self.LEARNERS[model])(self.study.models[model], encoder)

    # Data stages

    @abstractmethod
    def sources(self, population: str) -> list[Source]: ...

    @abstractmethod
    def survey(self, population: str, rows: Mapping[str, pa.Table], whole: bool) -> Summary:
        """What `check` shows about a population, from its clean rows or a sample of them."""

    @abstractmethod
    def build(self, population: str, engine: Engine, as_of: date | None) -> dict[str, Table]: ...

    @abstractmethod
    def describe(self, tables: Tables) -> str:
        """Who is in a population's tables and who is not."""

    # Training and evaluation

    @abstractmethod
    def require_complete(self, population: str, tables: Tables) -> None:
        """Refuses tables that would give wrong figures or scores."""

    @abstractmethod
    def fit_encoder(self, tables: Tables) -> Encoder: ...

    @abstractmethod
    def load_encoder(self, folder: Path) -> Encoder: ...

    @abstractmethod
    def folds(self, encoder: Any, tables: Tables) -> Folds:
        """Refuses, with the reason, data that no model can be fitted on."""

    @abstractmethod
    def evaluation_sets(
        self, encoder: Any, population: str, tables: Tables, development: Callable[[], Tables]
    ) -> dict[str, EvaluationSet]: ...

    @abstractmethod
    def metrics(self, labels: np.ndarray, probabilities: np.ndarray) -> dict[str, float | None]: ...

    # Scoring

    def pinned_to(self, encoder_folder: Path) -> Study:
        """The study, reading any file of its own from the model and not from the user's disk."""
        return self.study

    @abstractmethod
    def to_score(self, engine: Engine, tables: Tables) -> tuple[DataFrame, Summary]:
        """A row for everyone who can be scored, and a count of the others by reason."""

    @abstractmethod
    def score(self, predictor: "Predictor", rows: pa.Table) -> pa.Table:
        """The `SCORES` of some rows of `to_score`."""

    @abstractmethod
    def predict(self, predictor: "Predictor", raw: pd.DataFrame) -> pd.DataFrame:
        """The registered model's own interface, from raw records."""

    @abstractmethod
    def interface(self) -> tuple[pd.DataFrame, list[str], pa.Schema]:
        """For `predict`: a made-up input, its optional columns, and the output's columns."""

    def evaluation_key(self, population: str) -> str:
        return "test" if self.study.populations[population].role == "development" else population


def kind_of(study: Study) -> Kind:
    return resolve_name(f"pipeline_lib.{study.kind}.kind:{study.kind.title()}Kind")(study)
