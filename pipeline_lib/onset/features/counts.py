"""Counts each member's days with each code, and in each care setting, slice by slice."""

from operator import add

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from pipeline_lib.onset.cohorts.distinct_days import days_within
from pipeline_lib.onset.cohorts.index_dates import shifted
from pipeline_lib.onset.features.table_names import SETTING
from pipeline_lib.onset.features.tokens import with_tokens
from pipeline_lib.runtime.expressions import tree_reduce
from pipeline_lib.study.onset import Windows
from pipeline_lib.study.spans import Span


def slice_counts(
    cohort: DataFrame, events: DataFrame, windows: Windows, tokens: DataFrame, gap: Span
) -> DataFrame:
    return _days_each(with_tokens(_in_slices(cohort, events, windows, gap), tokens), windows)


def setting_counts(
    cohort: DataFrame, events: DataFrame, windows: Windows, tokens: DataFrame, gap: Span
) -> DataFrame:
    placed = events.where(F.col("setting").isNotNull()).select(
        "patient_id", "date", F.concat(F.lit(SETTING), "setting").alias("code")
    )
    return _days_each(_in_slices(cohort, placed, windows, gap), windows)


def _in_slices(cohort: DataFrame, events: DataFrame, windows: Windows, gap: Span) -> DataFrame:
    offsets = range(-windows.observation_months, 1, windows.slice_months)
    edges = {f"edge{at}": shifted(Span(months) + -gap) for at, months in enumerate(offsets)}
    first, *inner, last = map(F.col, edges)
    day = F.col("date")
    slice_number = tree_reduce(add, [F.lit(0), *((day >= edge).cast("int") for edge in inner)])
    return (
        cohort.select("patient_id", "index_date")
        .withColumns(edges)
        .join(events, "patient_id", "inner")
        .where((day >= first) & (day < last))
        .withColumn("slice", slice_number.cast("int"))
    )


def _days_each(events: DataFrame, windows: Windows) -> DataFrame:
    days = days_within(F.col("date"), windows.slice_months).cast("int").alias("count")
    return events.groupBy("patient_id", "index_date", "slice", "code").agg(days)
