"""Runs a study's data stages."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from datetime import date

from pipeline_lib.errors import Refusal
from pipeline_lib.runtime.engines import Engine
from pipeline_lib.runtime.tables import Summary, Table, Tables
from pipeline_lib.sources.ingest.cleaning import CleanedSource
from pipeline_lib.sources.source import Source


class Builder(ABC):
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

    @abstractmethod
    def problems(self, population: str, tables: Tables) -> list[str]:
        """Why these tables would give wrong figures or scores."""

    def require_valid(self, population: str, tables: Tables) -> None:
        if problems := self.problems(population, tables):
            raise Refusal(f"Population '{population}': {' '.join(problems)}")
