"""The codes from before the observation window, and those of the window to be predicted."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from pipeline_lib.onset.cohorts.index_dates import KEYS, shifted
from pipeline_lib.onset.features.tokens import with_tokens
from pipeline_lib.study.onset import Windows
from pipeline_lib.study.spans import Span


def earlier_codes(
    cohort: DataFrame, events: DataFrame, windows: Windows, tokens: DataFrame, gap: Span
) -> DataFrame:
    """`days_before` counts from a code's last day to the end of the observation window."""
    return (
        cohort.select(*KEYS, shifted(-(gap + windows.observation)).alias("start"))
        .join(events, "patient_id", "inner")
        .where(F.col("date") < F.col("start"))
        .transform(with_tokens, tokens)
        .groupBy(*KEYS, "code")
        .agg(F.max("date").alias("date"))
        .select(*KEYS, "code", F.datediff(shifted(-gap), "date").cast("int").alias("days_before"))
    )


def next_codes(
    cohort: DataFrame, events: DataFrame, windows: Windows, tokens: DataFrame, gap: Span
) -> DataFrame:
    """Labels for the auxiliary tasks, and never features. Only of those who are trained on."""
    bounds = {"start": shifted(-gap), "end": shifted(windows.prediction + -gap)}
    return (
        cohort.where(F.col("split").isin("train", "validation") & (F.col("weight") > 0))
        .select(*KEYS)
        .withColumns(bounds)
        .join(events, "patient_id", "inner")
        .where((F.col("date") >= F.col("start")) & (F.col("date") < F.col("end")))
        .transform(with_tokens, tokens)
        .select(*KEYS, "code")
        .distinct()
    )
