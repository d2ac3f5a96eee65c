"""A population's tables, as the designs read them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from operator import or_
from typing import Literal

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from pipeline_lib.onset.cohorts.matching import Codings
from pipeline_lib.runtime.expressions import tree_reduce
from pipeline_lib.study.criteria import Criterion


@dataclass(frozen=True)
class Records:
    patients: DataFrame
    events: DataFrame
    codings: Codings
    enrolment: DataFrame | None = None
    # Events without a day that meet a criterion. `earliest` and `latest` bound it, or are null.
    undated: DataFrame | None = None
    corrections: DataFrame | None = None  # see plausibility.py
    # Whose period of enrolment ends only because it was drawn around their last visit.
    ends_at_visit: Literal["nobody's", "some", "everyone's"] = "nobody's"
    # The last day of the coverage. An enrolment that lasts until then loses nobody.
    last_day: date | None = None

    def where(self, patients: Column) -> "Records":
        frames = {name: one for name, one in vars(self).items() if isinstance(one, DataFrame)}
        return replace(self, **{name: one.where(patients) for name, one in frames.items()})  # type: ignore[arg-type]

    def matches(self, criteria: Sequence[Criterion]) -> DataFrame:
        """The events that meet any of these, with a column `match<n>` for each.

        One with only a month or a year has its first day as its `date`, and its last as `latest`.
        """
        conditions = [self.codings.matcher(one).condition(F.col) for one in criteria]
        flags = [condition.alias(f"match{at}") for at, condition in enumerate(conditions)]
        tables = [self.events.withColumn("latest", F.col("date"))]
        if self.undated is not None:
            tables.append(self.undated.withColumnRenamed("earliest", "date"))
        columns: list[str | Column] = ["patient_id", "date", "latest", "end_date", *flags]
        found = [table.where(tree_reduce(or_, conditions)).select(*columns) for table in tables]
        return tree_reduce(DataFrame.unionByName, found)
