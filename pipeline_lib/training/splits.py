"""Assigns splits by a seeded hash, so that nobody changes split as the data grows."""

from pyspark.sql import Column
from pyspark.sql import functions as F

from pipeline_lib.study.base import Split


def position_of(digest: Column) -> Column:
    """From 0 up to 2**32."""
    return F.conv(F.substring(digest, 1, 8), 16, 10).cast("long")


def split_of(key: Column, split: Split, role: str) -> Column:
    """`train`, `validation` or `test`. Other populations stay whole, under their role's name."""
    if role != "development":
        return F.lit(role)
    position = position_of(F.md5(F.concat(F.lit(f"{split.seed}:"), key)))
    return (
        F.when(position < int(split.test * 2**32), "test")
        .when(position < int((split.test + split.validation) * 2**32), "validation")
        .otherwise("train")
    )


def out_of_period(name: Column, day: Column, split: Split) -> Column:
    """With a split by time, true of a test row before it and of a training row after it."""
    if split.test_from is None:
        return F.lit(False)
    return name.isin("train", "validation", "test") & (
        (name == "test") != (day >= F.lit(split.test_from))
    )
