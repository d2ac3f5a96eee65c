"""Builds the tables of an onset study."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date

from pipeline_lib.interfaces.builder import Builder
from pipeline_lib.onset.cohorts import stages
from pipeline_lib.onset.cohorts.attrition import attrition_tables
from pipeline_lib.onset.source_profile import profile_source
from pipeline_lib.onset.study import OnsetStudy
from pipeline_lib.runtime.engines import Engine
from pipeline_lib.runtime.tables import Summary, Table, Tables
from pipeline_lib.sources.ingest.cleaning import CleanedSource
from pipeline_lib.sources.source import Source


@dataclass(frozen=True)
class OnsetBuilder(Builder):
    study: OnsetStudy

    def sources(self, population: str) -> list[Source]:
        return stages.sources_of(self.study, population)

    def profile_source(
        self, population: str, sources: Mapping[str, CleanedSource], whole: bool
    ) -> Summary:
        return profile_source(self.study, population, sources, whole)

    def build(self, population: str, engine: Engine, as_of: date | None) -> dict[str, Table]:
        return stages.build(self.study, population, engine, as_of)

    def describe(self, tables: Tables) -> str:
        return attrition_tables(tables)

    def problems(self, population: str, tables: Tables) -> list[str]:
        return next(filter(None, map(stages.problems_of, tables.values())), [])
