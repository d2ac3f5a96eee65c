"""The days on which a question is asked: the same for everyone, or each patient's own."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from pipeline_lib.onset.cohorts.records import Records
from pipeline_lib.readers.dates import PLACEHOLDERS_FROM
from pipeline_lib.runtime.expressions import tree_reduce
from pipeline_lib.study.criteria import Criterion
from pipeline_lib.study.spans import Span

KEYS = ["patient_id", "index_date"]
# From rows, the columns to group them by, and the index date and each bound by name.
Aggregation = Callable[[DataFrame, list[str], Mapping[str, Column]], DataFrame]


def shifted(span: Span, day: str = "index_date") -> Column:
    """As `Span.after`."""
    moved = F.date_add(day, span.days) if span.days else F.col(day)
    return F.add_months(moved, span.months) if span.months else moved


class IndexDates(ABC):
    @abstractmethod
    def pair(self, rows: DataFrame, **bounds: Span) -> DataFrame:
        """Each row with each of its patient's index dates, and with the days so far from that."""

    def aggregate(self, rows: DataFrame, how: Aggregation, **bounds: Span) -> DataFrame:
        """A row for each patient and index date."""
        days = {name: F.col(name) for name in ["index_date", *bounds]}
        return how(self.pair(rows, **bounds), KEYS, days)

    @abstractmethod
    def candidates(self, patients: DataFrame, activity: DataFrame) -> DataFrame:
        """Everyone who is asked about, with their row of each table if they have one."""

    @abstractmethod
    def where(self, patients: Column) -> "IndexDates": ...


@dataclass(frozen=True)
class CalendarDates(IndexDates):
    days: Sequence[date]

    def pair(self, rows: DataFrame, **bounds: Span) -> DataFrame:
        each = [rows.withColumns(days) for days in self._literals(bounds)]
        return tree_reduce(DataFrame.unionByName, each)

    def aggregate(self, rows: DataFrame, how: Aggregation, **bounds: Span) -> DataFrame:
        """As constants, since Sail takes twice as long if the days are columns."""
        each = [
            how(rows, ["patient_id"], days).withColumn("index_date", days["index_date"])
            for days in self._literals(bounds)
        ]
        return tree_reduce(DataFrame.unionByName, each)

    def _literals(self, bounds: Mapping[str, Span]) -> list[dict[str, Column]]:
        spans = {"index_date": Span(), **bounds}
        return [{name: F.lit(span.after(day)) for name, span in spans.items()} for day in self.days]

    def candidates(self, patients: DataFrame, activity: DataFrame) -> DataFrame:
        # Everyone in either table, so that events with an unknown id are counted and not lost.
        return self.pair(patients).join(activity, KEYS, "full")

    def where(self, patients: Column) -> IndexDates:
        return self


@dataclass(frozen=True)
class ListedDates(IndexDates):
    rows: DataFrame  # distinct, of the `KEYS`

    def pair(self, rows: DataFrame, **bounds: Span) -> DataFrame:
        days = [shifted(span).alias(name) for name, span in bounds.items()]
        return self.rows.select(*KEYS, *days).join(rows, "patient_id", "inner")

    def candidates(self, patients: DataFrame, activity: DataFrame) -> DataFrame:
        return self.rows.join(patients, "patient_id", "left").join(activity, KEYS, "left")

    def where(self, patients: Column) -> "ListedDates":
        return ListedDates(self.rows.where(patients))

    def open_on(self, day: date, prediction: Span) -> "ListedDates":
        """Those whose prediction window holds this day."""
        is_open = (F.col("index_date") <= F.lit(day)) & (shifted(prediction) > F.lit(day))
        return ListedDates(self.rows.where(is_open))


def days_after(records: Records, criterion: Criterion) -> DataFrame:
    """The day after each matching event has ended, or has been recorded if that is later."""
    last_day = F.greatest("date", "end_date")
    return (
        records.events.where(records.codings.matcher(criterion).condition(F.col))
        .where(last_day < F.lit(PLACEHOLDERS_FROM))  # 9999-12-31: it has not ended
        .select("patient_id", F.date_add(last_day, 1).alias("index_date"))
        .distinct()
    )
