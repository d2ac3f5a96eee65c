"""What the shared workflow needs from a kind of study. `onset` and `notes` each supply it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from datetime import date
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark.sql import DataFrame

from pipeline_lib.evaluation.assessment import EvaluationSet
from pipeline_lib.evaluation.drift import Profile
from pipeline_lib.evaluation.metrics import Scores
from pipeline_lib.runtime.engines import Engine
from pipeline_lib.runtime.storage import AnyPath
from pipeline_lib.runtime.tables import Summary, Table
from pipeline_lib.sources.ingest.cleaning import CleanedSource
from pipeline_lib.sources.source import Source
from pipeline_lib.study.load import Study
from pipeline_lib.study.models import ModelSettings
from pipeline_lib.training.examples import Examples, Folds
from pipeline_lib.training.learner import Learner

if TYPE_CHECKING:
    from pipeline_lib.serving.predictor import Predictor

Tables = Mapping[str, Table]


class Encoder(ABC):
    """The vocabulary and whatever else is fitted on `train` before any model is."""

    classes: list[str]

    @abstractmethod
    def save(self, folder: AnyPath) -> None: ...

    @abstractmethod
    def profile(self, inputs: Any, probabilities: np.ndarray) -> Profile:
        """What drift is measured on."""

    @abstractmethod
    def unknown_share(self, profile: Profile) -> float:
        """Of the codes or words in a profile."""


class Kind(ABC):
    """Each kind's package also has `report.sections` and `explain.explain`."""

    LEARNERS: ClassVar[dict[str, str]]  # imported on use, so only networks pay for torch
    SCORER: ClassVar[type[Scores]]
    HEADLINE: ClassVar[list[str]]  # the leaderboard's metrics; promotion goes by the first
    SCORES: ClassVar[pa.Schema]
    SPLIT_TABLE: ClassVar[str]  # the table that has `split` and `label`

    def __init__(self, study: Any) -> None:
        self.study = study

    def learner(self, settings: ModelSettings, encoder: Encoder) -> Learner:
        return resolve_name(self.LEARNERS[settings.model])(settings, encoder)

    def part(self, name: str) -> Callable:
        """A function of this kind's package that is too heavy to import unless it is needed."""
        modules = {"onset": ("report", "report.patient"), "notes": ("report.page", "report.record")}
        module = modules[self.study.kind][name.startswith("explain")]
        return resolve_name(f"pipeline_lib.{self.study.kind}.{module}:{name.partition(':')[2]}")

    # Data stages

    @abstractmethod
    def sources(self, population: str) -> list[Source]: ...

    @abstractmethod
    def profile_source(
        self, population: str, sources: Mapping[str, CleanedSource], whole: bool
    ) -> Summary:
        """What `check` shows about a population, from its clean rows or a sample of them.

        Under `problems` are the reasons why the study is not valid on it.
        """

    @abstractmethod
    def build(self, population: str, engine: Engine, as_of: date | None) -> dict[str, Table]: ...

    @abstractmethod
    def describe(self, tables: Tables) -> str:
        """Who is in a population's tables and who is not."""

    def require_complete(self, population: str, tables: Tables) -> None:  # noqa: B027
        """Refuses tables that would give wrong figures or scores."""

    # Training and evaluation

    @abstractmethod
    def fit_encoder(self, tables: Tables) -> Encoder: ...

    @abstractmethod
    def load_encoder(self, folder: AnyPath) -> Encoder: ...

    @abstractmethod
    def groups(self, rows: pa.Table) -> pa.Array:
        """For rows of the split table: which must stay in one fold."""

    @abstractmethod
    def split_keys(self, rows: pa.Table) -> pa.ChunkedArray:
        """For the same rows: what their split is a hash of."""

    @abstractmethod
    def folds(self, encoder: Any, tables: Tables) -> Folds:
        """Refuses, with the reason, data that no model can be fitted on."""

    @abstractmethod
    def evaluation_sets(
        self, encoder: Any, population: str, tables: Tables, development: Callable[[], Tables]
    ) -> dict[str, EvaluationSet]: ...

    @abstractmethod
    def reencode(
        self, incumbent: "Predictor", rows: pa.Table, tables: Tables, engine: Engine
    ) -> Examples:
        """The rows of an evaluation set, as a model with other features reads them."""

    def leak_problems(self, development: Tables, judged: pa.Table) -> list[str]:
        """Why no model of these records may be promoted, however well it scores."""
        return []

    def evaluation_key(self, population: str) -> str:
        return "test" if self.study.populations[population].role == "development" else population

    def shares_ids(self, population: str) -> bool:
        ours, development = (
            self.study.populations[n] for n in (population, self.study.development)
        )
        return (
            ours is not development
            and bool(ours.id_space)
            and ours.id_space == development.id_space
        )

    # Scoring

    def pinned_to(self, encoder_folder: AnyPath) -> Study:
        """The study, reading any file of its own from the model and not from the user's disk."""
        return self.study

    def latest_as_of(self, population: str, engine: Engine, cutoff: date) -> date:
        """The last day, up to the cutoff, for which the population's records allow scoring."""
        return cutoff

    @abstractmethod
    def rows_to_score(
        self, engine: Engine, tables: Tables, reasons: bool
    ) -> tuple[list[DataFrame], Summary]:
        """A row for everyone who can be scored, in parts, and a count of the others by reason."""

    @abstractmethod
    def score(
        self, predictor: "Predictor", rows: pa.Table, population: str, reasons: int
    ) -> tuple[pa.Table, Profile]:
        """The `SCORES` of some rows of `rows_to_score`, and a column `reasons` if any are asked for."""

    @abstractmethod
    def predict(self, predictor: "Predictor", raw: pd.DataFrame) -> pd.DataFrame:
        """The registered model's own interface, from raw records."""

    @abstractmethod
    def interface(self) -> tuple[pd.DataFrame, list[str], pa.Schema]:
        """For `predict`: a made-up input, its optional columns, and the output's columns."""


def kind_of(study: Study) -> Kind:
    return resolve_name(f"pipeline_lib.{study.kind}.kind:{study.kind.title()}Kind")(study)
