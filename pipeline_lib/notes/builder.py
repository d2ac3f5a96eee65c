"""Builds the tables of a notes study."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date

import numpy as np
import pyarrow.compute as pc

from pipeline_lib.interfaces.builder import Builder
from pipeline_lib.notes.corpus import stages
from pipeline_lib.notes.corpus.dictionary import read_terms
from pipeline_lib.notes.corpus.leaks import (
    MAX_SHARE_NAMED,
    label_problems,
    labels_among,
    leak_problem,
    share_naming_their_label,
)
from pipeline_lib.notes.study import NotesStudy
from pipeline_lib.readers.values import value_counts
from pipeline_lib.runtime.engines import Engine
from pipeline_lib.runtime.storage import open_dataset
from pipeline_lib.runtime.tables import Summary, Table, Tables
from pipeline_lib.runtime.tallies import count_by, tally
from pipeline_lib.sources.ingest.cleaning import KEPT, CleanedSource
from pipeline_lib.sources.notes.records import records_source
from pipeline_lib.sources.source import Source

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class NotesBuilder(Builder):
    study: NotesStudy

    def sources(self, population: str) -> list[Source]:
        return [records_source(self.study.populations[population], self.study.labels.several)]

    def profile_source(
        self, population: str, sources: Mapping[str, CleanedSource], whole: bool
    ) -> Summary:
        records = sources["records"].outputs[KEPT].to_table()
        cells, named = value_counts(records["label"]), share_naming_their_label(records)
        return ({"warning": leak_problem(named)} if named > MAX_SHARE_NAMED else {}) | {
            "problems": label_problems(self.study, population, cells),
            "labels": len(labels_among(self.study, population, cells)),
            "unlabelled": records["label"].null_count,
            "median_characters": int(np.median(pc.utf8_length(records["text"]))),
            "dictionary_terms": len(read_terms(self.study.dictionary.files or [])),
        }

    def build(self, population: str, engine: Engine, as_of: date | None) -> dict[str, Table]:
        tables = stages.build(self.study, population, engine, as_of)
        for problem in self.problems(population, tables):
            log.warning("  warning: %s", problem)
        return tables

    def problems(self, population: str, tables: Tables) -> list[str]:
        labels = count_by(tally(open_dataset(tables["corpus"].path), ["label"]), "label")
        return label_problems(self.study, population, labels)

    def describe(self, tables: Tables) -> str:
        return stages.describe_corpus(tables)
