"""Each member's results: of tests, and in the user's own columns. One row for each day."""

from collections.abc import Sequence

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from pipeline_lib.onset.cohorts.index_dates import KEYS, shifted
from pipeline_lib.onset.features.table_names import COLUMN
from pipeline_lib.study.spans import Span


def _before(cohort: DataFrame, rows: DataFrame, gap: Span) -> DataFrame:
    return (
        cohort.select(*KEYS, shifted(-gap).alias("end"))
        .join(rows, "patient_id", "inner")
        .where(F.col("date") < F.col("end"))
        .withColumn("days_before", F.datediff("end", "date").cast("int"))
    )


def _daily(results: DataFrame) -> DataFrame:
    """The median, so that one slip among a day's readings does no harm."""
    return results.groupBy(*KEYS, "code", "unit", "days_before").agg(
        F.median("value").alias("value")
    )


def event_values(cohort: DataFrame, events: DataFrame, gap: Span) -> DataFrame:
    valued = events.where(F.col("value").isNotNull()).select(
        "patient_id", "date", F.concat_ws(":", "system", "code").alias("code"), "unit", "value"
    )
    return _daily(_before(cohort, valued, gap))


def column_results(
    cohort: DataFrame, cells: DataFrame, names: Sequence[str], gap: Span
) -> DataFrame:
    """Of a category only the latest counts, as a result of 1 under `COLUMN:smoking=never`."""
    own = _before(cohort, cells.where(F.col("name").isin(list(names))), gap)
    own = own.withColumn("code", F.concat(F.lit(COLUMN), "name"))
    latest = F.min(F.struct("days_before", "category")).alias("latest")
    categories = (
        own.where(F.col("category").isNotNull())
        .groupBy(*KEYS, "code")
        .agg(latest)
        .select(
            *KEYS,
            F.concat_ws("=", "code", "latest.category").alias("code"),
            F.lit(None).cast("string").alias("unit"),
            F.col("latest.days_before").alias("days_before"),
            F.lit(1.0).alias("value"),
        )
    )
    return _daily(own.where(F.col("value").isNotNull())).unionByName(categories)
