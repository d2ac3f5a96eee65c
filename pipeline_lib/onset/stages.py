"""The data stages of an onset study: ingest, cohort and counts."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyspark.sql import functions as F
from tabulate import tabulate

from pipeline_lib.engine import Engine
from pipeline_lib.errors import InputError
from pipeline_lib.onset import cohort as designs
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
from pipeline_lib.sources.ingest import Merge, ingest
from pipeline_lib.sources.merge import merge_enrolment, merge_patients
from pipeline_lib.sources.source import value_counts
from pipeline_lib.splits import split_of
from pipeline_lib.study.onset import OnsetStudy
from pipeline_lib.workspace import Summary, Table

log = logging.getLogger(__name__)
MERGES: dict[str, Merge] = {"patients": merge_patients, "enrolment": merge_enrolment}
PROSPECTIVE = "prospective_"


def build(study: OnsetStudy, name: str, engine: Engine, as_of: date | None) -> dict[str, Table]:
    population = study.populations[name]
    ingested = {
        source.shape.name: ingest(source, engine, MERGES.get(source.shape.name))
        for source in coded_sources(population)
    }
    coverage = find_coverage(ingested["events"].summary["days"], population.coverage, as_of)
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

        def write_cohort(folder: Path) -> Summary:
            candidates, everyone = design(self._records()), folder.with_name("candidates")
            engine.write(candidates.frame, everyone)
            members = engine.read(everyone).where(F.col("excluded").isNull()).drop("excluded")
            split = split_of(F.col("patient_id"), study.split, role)
            engine.write(members.withColumn("split", split), folder)
            return facts | _attrition(everyone, candidates.rules)

        inputs = [
            [table.fingerprint for table in self.ingested.values()],
            [facts, self.coverage.hidden_from, role, role == "development" and study.split],
            [study.outcome, study.eligibility, study.windows.model_dump(exclude={"slice_months"})],
        ]
        logic = ["onset/cohort.py", "onset/calendar.py", "onset/stages.py", "splits.py"]
        cohort = engine.workspace.stage("cohort", inputs, logic, write_cohort)
        if not cohort.rows:
            remedy = facts.get("uncovered") or "Loosen the rule that excludes most."
            raise InputError(
                f"The cohort of '{self.name}' is empty. {remedy}\n{attrition_table(cohort)}"
            )

        def write_counts(folder: Path) -> Summary:
            # Implied by the join, but stated so that the scan can skip most events.
            span = pc.min_max(cohort.read(["index_date"])["index_date"]).as_py()
            start = add_months(span["min"], -gap_months - study.windows.observation_months)
            events = self._records().events.where(F.col("date").between(start, span["max"]))
            members = engine.read(cohort.path)
            counts = slice_counts(members, events, study.windows, study.features, gap_months)
            engine.write(counts, folder)
            return {}

        inputs = [cohort.fingerprint, study.windows, study.features.codes]
        counts = engine.workspace.stage("counts", inputs, ["onset/counts.py"], write_counts)
        return {"cohort": cohort, "counts": counts}


def _attrition(candidates: Path, rules: list[str]) -> Summary:
    everyone = pq.read_table(candidates, columns=["excluded", "group"], partitioning=None)
    excluded = value_counts(everyone["excluded"])
    members = everyone.filter(everyone["excluded"].is_null())
    return {
        "candidates": len(everyone),
        "excluded": {rule: excluded.get(rule, 0) for rule in rules},
        "groups": dict(sorted(value_counts(members["group"]).items())),
    }


def attrition_table(cohort: Table) -> str:
    summary = cohort.summary
    days = summary.get("index_dates", [])
    when = days[0] if len(days) == 1 else f"each of {len(days)} index dates"
    remaining = summary["candidates"]
    rows = [[f"patients on {when}" if days else "patients (case-control)", None, remaining]]
    for rule, count in summary["excluded"].items():
        remaining -= count
        rows.append([f"- {rule}", count, remaining])
    rows += [[f"= {group}", None, count] for group, count in summary["groups"].items()]
    return tabulate(rows, ["", "excluded", "left"], intfmt=",")
