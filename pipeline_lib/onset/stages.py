"""The data stages of an onset study: ingest, cohort and counts."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from functools import partial
from typing import Any

import pyarrow.compute as pc
from pyspark.sql import functions as F

from pipeline_lib.engine import Engine
from pipeline_lib.errors import InputError
from pipeline_lib.onset import cohort as designs
from pipeline_lib.onset.attrition import attrition_table, count_attrition
from pipeline_lib.onset.buckets import event_buckets
from pipeline_lib.onset.calendar import (
    DAY,
    Coverage,
    add_months,
    find_coverage,
    index_dates,
    require_windows,
)
from pipeline_lib.onset.counts import slice_counts
from pipeline_lib.sources.formats import coded_sources
from pipeline_lib.sources.ingest import ingest
from pipeline_lib.splits import out_of_period, split_of
from pipeline_lib.storage import Place, parquet_files, read_parquet, write_parquet
from pipeline_lib.study.onset import OnsetStudy
from pipeline_lib.workspace import Summary, Table

log = logging.getLogger(__name__)
OUT_OF_PERIOD = "index date outside its split's period"
PROSPECTIVE = "prospective_"


def ingest_population(
    study: OnsetStudy, name: str, engine: Engine, as_of: date | None
) -> tuple[dict[str, Table], Coverage]:
    population = study.populations[name]
    ingested = {source.shape.name: ingest(source, engine) for source in coded_sources(population)}
    return ingested, find_coverage(ingested["events"].summary["days"], population.coverage, as_of)


def build(study: OnsetStudy, name: str, engine: Engine, as_of: date | None) -> dict[str, Table]:
    population = study.populations[name]
    ingested, coverage = ingest_population(study, name, engine, as_of)
    strays = f", apart from {coverage.stray_events:,} stray dates" if coverage.stray_events else ""
    log.info("  coverage: %s to %s%s", coverage.start, coverage.end, strays)

    stages = _Stages(study, name, engine, ingested, coverage)
    if population.role == "scoring":
        return ingested | stages.prospective([as_of or coverage.end + DAY], labelled=False)
    tables = stages.prospective(index_dates(study, coverage), labelled=True)
    if study.design.type == "case_control":
        renamed = {PROSPECTIVE + key: table for key, table in tables.items()}
        tables = stages.case_control() | renamed
    return ingested | tables


@dataclass(frozen=True)
class _Stages:
    study: OnsetStudy
    name: str
    engine: Engine
    ingested: dict[str, Table]
    coverage: Coverage

    def prospective(self, days: list[date], labelled: bool) -> dict[str, Table]:
        uncovered = None
        try:
            for day in days:
                require_windows(self.study, self.coverage, day, labelled)
        except InputError as error:
            # The tables can still be looked at; training and scoring refuse them.
            uncovered = str(error)
            log.warning("  warning: %s", uncovered)
        return self._cohort_and_counts(
            lambda records: designs.prospective(records, self.study, days, labelled),
            {"index_dates": days, "labelled": labelled, "uncovered": uncovered},
            gap_months=0,
        )

    def case_control(self) -> dict[str, Table]:
        return self._cohort_and_counts(
            lambda records: designs.case_control(records, self.study, self.coverage),
            {"first_day": self.coverage.start, "last_day": self.coverage.last_plausible},
            gap_months=self.study.windows.prediction_months,
        )

    def _records(self) -> designs.Records:
        frames = {name: self.engine.read(table.path) for name, table in self.ingested.items()}
        if self.coverage.hidden_from:
            visible = F.col("date") < F.lit(self.coverage.hidden_from)
            frames["events"] = frames["events"].where(visible)
        return designs.Records(**frames)

    def _cohort_and_counts(
        self,
        design: Callable[[designs.Records], designs.Candidates],
        facts: dict[str, Any],
        gap_months: int,
    ) -> dict[str, Table]:
        study, engine, role = self.study, self.engine, self.study.populations[self.name].role

        def write_cohort(folder: Place) -> Summary:
            records, everyone = self._records(), folder.with_name("candidates")
            split = split_of(F.col("patient_id"), study.split, role)
            untimely = out_of_period(split, F.col("index_date"), study.split)
            excluded = F.coalesce("excluded", F.when(untimely, OUT_OF_PERIOD))
            buckets = event_buckets(
                engine, self.ingested["patients"], self.ingested["events"], facts
            )
            parts = [design(records.where(bucket)) for bucket in buckets]
            columns = {"excluded": excluded, "split": split}
            engine.write_parts([part.frame.withColumns(columns) for part in parts], everyone)
            _keep_members(everyone, folder)
            by_time = role == "development" and study.split.test_from is not None
            return facts | count_attrition(everyone, parts[0].rules + [OUT_OF_PERIOD] * by_time)

        inputs = [
            [table.fingerprint for table in self.ingested.values()],
            [
                facts,
                self.coverage.hidden_from,
                role,
                role == "development" and study.split.membership,
            ],
            [study.outcome, study.eligibility, study.windows.model_dump(exclude={"slice_months"})],
        ]
        logic = [
            "onset/cohort.py",
            "onset/calendar.py",
            "onset/days.py",
            "onset/stages.py",
            "splits.py",
        ]
        cohort = engine.workspace.stage("cohort", inputs, logic, write_cohort)
        if not cohort.rows:
            remedy = facts.get("uncovered") or "Loosen the rule that excludes most."
            raise InputError(
                f"The cohort of '{self.name}' is empty. {remedy}\n{attrition_table(cohort)}"
            )
        counts = counts_stage(study, engine, cohort, self.ingested["events"], gap_months)
        return {"cohort": cohort, "counts": counts}


def _keep_members(candidates: Place, folder: Place) -> None:
    for file in parquet_files(candidates):
        members = read_parquet(file, filters=pc.field("excluded").is_null())
        write_parquet(folder / file.name, members.drop_columns("excluded"))


def counts_stage(
    study: OnsetStudy, engine: Engine, cohort: Table, events: Table, gap_months: int
) -> Table:
    """The window ends before the index date, so the as-of date has nothing to hide in it."""

    def write(folder: Place) -> Summary:
        # Implied by the join, but stated so that the scan can skip most events.
        span = pc.min_max(cohort.read(["index_date"])["index_date"]).as_py()
        start = add_months(span["min"], -gap_months - study.windows.observation_months)
        recent = engine.read(events.path).where(F.col("date").between(start, span["max"]))
        members = engine.read(cohort.path)
        count = partial(
            slice_counts, windows=study.windows, features=study.features, gap_months=gap_months
        )
        buckets = event_buckets(engine, cohort, events, cohort.summary)
        parts = [count(members.where(bucket), recent.where(bucket)) for bucket in buckets]
        engine.write_parts(parts, folder)
        return {}

    inputs = [cohort.fingerprint, study.windows, study.features.codes]
    return engine.workspace.stage(
        "counts", inputs, ["onset/counts.py", "onset/days.py", "icd.py"], write
    )
