"""Merges the repeated rows of a patient: one row of demographics, and unbroken enrolment."""

from datetime import date

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from pipeline_lib.engine import Engine
from pipeline_lib.errors import InputError
from pipeline_lib.storage import Place
from pipeline_lib.workspace import Summary

FACTS = ["birth_date", "sex", "race", "death_date"]
STILL_ENROLLED = date(9000, 1, 1)


def one_row_each(rows: DataFrame) -> DataFrame:
    """A value beats a blank. Of two values the lesser wins, so the order of rows never matters."""
    # Some exports write 1900-01-01 for "alive".
    placeholder = (F.col("death_date") < F.col("birth_date")) | (F.year("death_date") <= 1900)
    death = F.when(placeholder, None).otherwise(F.col("death_date"))
    return (
        rows.withColumn("death_date", death)
        .groupBy("patient_id")
        .agg(*[F.min(fact).alias(fact) for fact in FACTS])
        .select("patient_id", *FACTS)
    )


def unbroken_periods(periods: DataFrame) -> DataFrame:
    """Joins periods that overlap or touch. Both of a period's dates lie inside it."""
    end = F.least(F.col("end_date"), F.lit(STILL_ENROLLED))
    periods = periods.select("patient_id", "start_date", end.alias("end_date")).distinct()
    in_order = Window.partitionBy("patient_id").orderBy("start_date", "end_date")
    reached = F.max("end_date").over(in_order.rowsBetween(Window.unboundedPreceding, -1))
    breaks = F.when(F.col("start_date") <= F.date_add("reached", 1), 0).otherwise(1)
    run = F.sum(breaks).over(in_order.rowsBetween(Window.unboundedPreceding, Window.currentRow))
    return (
        periods.withColumn("reached", reached)
        .withColumn("run", run)
        .groupBy("patient_id", "run")
        .agg(F.min("start_date").alias("start_date"), F.max("end_date").alias("end_date"))
        .select("patient_id", "start_date", "end_date")
    )


def merge_patients(engine: Engine, rows: Place, folder: Place) -> Summary:
    repeated = engine.read(rows)
    engine.write(one_row_each(repeated), folder)
    disagree = [(F.min(fact) != F.max(fact)).alias(fact) for fact in FACTS]
    counts = (
        repeated.groupBy("patient_id")
        .agg(*disagree, F.min("sex").alias("written"))
        .agg(
            *[F.count_if(fact).alias(fact) for fact in FACTS],
            F.count_if(F.col("written") == "0").alias("zeros"),
            F.count_if(F.col("written") == "female").alias("women"),
        )
        .collect()[0]
    )
    if counts["zeros"] and not counts["women"]:
        raise InputError(
            "The patients' sex is written as 0 and 1, which may mean either. Say which under "
            "`patients`, for example `values: {sex: {0: female, 1: male}}`."
        )
    return {"conflicts": {fact: counts[fact] for fact in FACTS}}


def merge_enrolment(engine: Engine, rows: Place, folder: Place) -> Summary:
    engine.write(unbroken_periods(engine.read(rows)), folder)
    return {}
