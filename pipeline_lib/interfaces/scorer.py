"""Applies one trained model to a population's tables."""

from abc import ABC, abstractmethod
from datetime import date
from typing import ClassVar

import pyarrow as pa
from pyspark.sql import DataFrame

from pipeline_lib.evaluation.drift import Profile
from pipeline_lib.runtime.engines import Engine
from pipeline_lib.runtime.tables import Summary, Tables


class Scorer(ABC):
    RANKED_BY: ClassVar[str]  # the column that orders a ranked list

    @property
    @abstractmethod
    def schema(self) -> pa.Schema:
        """Of the scores."""

    def latest_as_of(self, population: str, engine: Engine, cutoff: date) -> date:
        """The last day, up to the cutoff, for which the population's records allow scoring."""
        return cutoff

    @abstractmethod
    def rows_to_score(
        self, engine: Engine, tables: Tables, reasons: bool
    ) -> tuple[list[DataFrame], Summary]:
        """A row for everyone who can be scored, in parts, and a count of the others by reason."""

    @abstractmethod
    def score(self, rows: pa.Table, population: str, reasons: int) -> tuple[pa.Table, Profile]:
        """For some of those rows. The scores have a column `reasons` if any are asked for."""

    def ranked(self, scores: pa.Table, count: int) -> pa.Table:
        """The highest scores first, and among equals in the order of their ids."""
        order = [(self.RANKED_BY, "descending"), (self.schema.names[0], "ascending")]
        return scores.sort_by(order).slice(0, count)

    def with_horizon(self, ranked: pa.Table) -> pa.Table:
        """Says over what period each score holds, if it is of one."""
        return ranked

    @abstractmethod
    def explain(
        self, population: str, tables: Tables, identity: str, engine: Engine, title: str
    ) -> tuple[Summary, bytes]:
        """One patient's or record's score with its reasons, and the same as a page."""
