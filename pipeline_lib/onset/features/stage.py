"""The stages that write the tables beside a cohort."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property, partial
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from pipeline_lib.onset.cohorts.buckets import event_buckets
from pipeline_lib.onset.cohorts.matching import Codings
from pipeline_lib.onset.features.frames import FeatureFrames, tables_for, without_codes_left_out
from pipeline_lib.onset.features.table_names import (
    COLUMN,
    COLUMNS,
    COUNTS,
    EXISTING_SCORES,
    HISTORY,
    NEXT_CODES,
    SETTINGS,
    VALUES,
)
from pipeline_lib.onset.features.tokens import token_table
from pipeline_lib.onset.study import OnsetStudy
from pipeline_lib.readers.dates import REAL_YEARS
from pipeline_lib.runtime.engines import Engine
from pipeline_lib.runtime.storage import AnyPath
from pipeline_lib.runtime.tables import Summary, Table, Tables, publish_table
from pipeline_lib.sources.ingest.row_counts import tolerable
from pipeline_lib.sources.ingest.stage import open_cleaned
from pipeline_lib.sources.tables.dated_columns import DATED_COLUMNS
from pipeline_lib.sources.tables.events import EVENTS
from pipeline_lib.study.spans import Span

EARLIEST = date(REAL_YEARS.start, 1, 1)


@dataclass(frozen=True)
class FeatureStage:
    """Features end before the index date, so the as-of date has nothing to hide in them."""

    study: OnsetStudy
    engine: Engine
    cohort: Table
    ingested: Tables
    gap: Span
    max_dropped: float = 1  # of the user's own values, the share whose patient may be unknown

    @cached_property
    def _codings(self) -> Codings:
        return Codings.of(open_cleaned(self.ingested["events"], EVENTS).outputs)

    @cached_property
    def _tokens(self) -> DataFrame:
        return self.engine.frame(token_table(self._codings, self.study.features))

    @cached_property
    def _extent(self) -> tuple[date, date, int]:
        """The cohort's first and last index date, and about how many patients it has."""
        members = self.engine.read(self.cohort.path)
        figures = F.min("index_date"), F.max("index_date"), F.approx_count_distinct("patient_id")
        [(first, last, patients)] = members.agg(*figures).collect()
        return first, last, patients

    def inputs(self) -> dict[str, Table]:
        return {name: self.table(name) for name in tables_for(self.study.features, self._codings)}

    def table(self, name: str, hidden_from: date | None = None) -> Table:
        """`hidden_from` is for `next_codes`, the one table that looks past the index date."""
        features = self.study.features
        inputs: list[Any]
        if names := self._column_names(name):
            inputs = [self.ingested[DATED_COLUMNS].fingerprint, names, self.max_dropped]
        elif name == VALUES:
            inputs = [features.codes_left_out]
        else:
            # The cohort's fingerprint has the other windows.
            slice_months = name in (COUNTS, SETTINGS) and self.study.windows.slice_months
            inputs = [slice_months, features.codes, features.respelt, features.codes_left_out]
        write = partial(self._write, name, hidden_from)
        key = [self.cohort.fingerprint, inputs, hidden_from]
        return publish_table(self.engine.workspace, name, key, write)

    def _column_names(self, table: str) -> list[str]:
        names = {COLUMNS: self.study.features.columns, EXISTING_SCORES: self.study.existing_scores}
        return names.get(table, [])

    def _write(self, name: str, hidden_from: date | None, folder: AnyPath) -> Summary:
        engine, events, (first, last, patients) = self.engine, self.ingested["events"], self._extent
        start, end = self._days_read(name, first, last)
        # Implied by the join, but stated so that the scan can skip most events.
        rows = engine.read(events.path).where(F.col("date").between(start, end))
        rows = rows.where(F.col("date") < F.lit(hidden_from)) if hidden_from else rows
        rows = without_codes_left_out(rows, self.study.features, self._codings)
        members, names = engine.read(self.cohort.path), self._column_names(name)
        cells = engine.read(self.ingested[DATED_COLUMNS].path) if names else None
        dates_each = max(self.cohort.rows / patients, 1)
        parts = [
            FeatureFrames(
                self.study, self._tokens, self.gap, members.where(bucket), rows.where(bucket), cells
            )[name]
            for bucket in event_buckets(engine, self.cohort, dates_each * events.rows)
        ]
        engine.write_parts(parts, folder)
        return {"problems": list(self._column_problems(names, folder))} if names else {}

    def _days_read(self, name: str, first: date, last: date) -> tuple[date, date]:
        """From the first and the last index date."""
        windows = self.study.windows
        if name == NEXT_CODES:
            return (-self.gap).after(first), windows.prediction.after(last)
        if name == HISTORY:
            return EARLIEST, (-windows.observation).after(last)
        if name == VALUES:
            return EARLIEST, last
        return (-(self.gap + windows.observation)).after(first), last

    def _column_problems(self, names: Sequence[str], folder: AnyPath) -> Iterator[str]:
        cells, read = self.ingested[DATED_COLUMNS], self.engine.read
        patients = read(self.ingested["patients"].path).select("patient_id")
        known = patients.join(read(cells.path), "patient_id", "inner").count()
        if not tolerable(unknown := cells.rows - known, known, self.max_dropped):
            yield (
                f"{unknown:,} of the {cells.rows:,} values in `dated_columns` are of ids that are "
                "not among the patients. Look for another spelling, or raise `max_dropped`."
            )
        codes = [row.code for row in read(folder).select("code").distinct().collect()]
        filled = {code.removeprefix(COLUMN).partition("=")[0] for code in codes}
        for name in sorted(set(names) - filled):
            yield (
                f"No member has a value in the column '{name}' from before their index date. Look "
                "at the ids and the dates of `dated_columns`."
            )
