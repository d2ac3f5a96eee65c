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


def members_to_score(
    predictor: OnsetPredictor, engine: Engine, tables: Tables, some: Column, reasons: bool
) -> DataFrame:
    cohort = engine.read(tables["cohort"].path).where(some)
    names = [name for name in predictor.encoder.tables if name in tables]
    rows = with_features(
        cohort, {name: engine.read(tables[name].path).where(some) for name in names}
    )
    if reasons:
        events = engine.read(tables["events"].path).where(some)
        codings = Codings.of(open_cleaned(tables["events"], EVENTS).outputs)
        seen = without_codes_left_out(events, predictor.study.features, codings)
        rows = rows.join(own_codes(cohort, seen, predictor), KEYS, "left")
    return rows.withColumn("as_of", F.lit(date.fromisoformat(tables["cohort"].summary["as_of"])))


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
