"""Gathers all that a model needs of a member into one row."""

from collections.abc import Mapping
from datetime import date

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from pipeline_lib.onset.cohorts.index_dates import KEYS
from pipeline_lib.onset.cohorts.matching import Codings
from pipeline_lib.onset.explanations.reasons import own_codes
from pipeline_lib.onset.features.frames import without_codes_left_out
from pipeline_lib.onset.features.table_names import INPUTS, FeatureRows
from pipeline_lib.onset.features.tokens import token_table
from pipeline_lib.onset.predictor import OnsetPredictor
from pipeline_lib.runtime.engines import Engine
from pipeline_lib.runtime.tables import Tables
from pipeline_lib.sources.ingest.stage import open_cleaned
from pipeline_lib.sources.tables.events import EVENTS


def with_features(cohort: DataFrame, frames: Mapping[str, DataFrame]) -> DataFrame:
    """A row for each member, with a list for each table, so that no batch holds part of one."""
    members = cohort.select(*KEYS, "age", "sex", "race")
    for name, frame in frames.items():
        entry = F.struct(*(column for column in frame.columns if column not in KEYS))
        lists = frame.groupBy(*KEYS).agg(F.collect_list(entry).alias(name))
        members = members.join(lists, KEYS, "left")
    return members


class MembersToScore:
    def __init__(
        self, predictor: OnsetPredictor, engine: Engine, tables: Tables, reasons: bool
    ) -> None:
        self.predictor, self.cohort = predictor, engine.read(tables["cohort"].path)
        self.as_of = date.fromisoformat(tables["cohort"].summary["as_of"])
        names = [name for name in predictor.encoder.tables if name in tables]
        self.features = {name: engine.read(tables[name].path) for name in names}
        self.events = None
        if reasons:
            codings = Codings.of(open_cleaned(tables["events"], EVENTS).outputs)
            events = engine.read(tables["events"].path)
            self.events = without_codes_left_out(events, predictor.study.features, codings)
            self.tokens = engine.frame(token_table(codings, predictor.study.features))

    def where(self, patients: Column) -> DataFrame:
        cohort = self.cohort.where(patients)
        rows = with_features(
            cohort, {name: one.where(patients) for name, one in self.features.items()}
        )
        if self.events is not None:
            codes = own_codes(cohort, self.events.where(patients), self.tokens, self.predictor)
            rows = rows.join(codes, KEYS, "left")
        return rows.withColumn("as_of", F.lit(self.as_of))


def feature_rows(members: pa.Table) -> FeatureRows:
    lists = {
        name: members[name].combine_chunks() for name in INPUTS if name in members.column_names
    }
    return {
        name: pa.Table.from_struct_array(own.flatten()).append_column(
            "row", pc.list_parent_indices(own)
        )
        for name, own in lists.items()
    }
