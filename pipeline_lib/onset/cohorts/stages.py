"""The data stages of an onset study: ingest, cohort and counts."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property, partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from pipeline_lib.errors import InputError
from pipeline_lib.onset.cohorts import designs
from pipeline_lib.onset.cohorts.attrition import attrition_table, count_attrition
from pipeline_lib.onset.cohorts.buckets import event_buckets
from pipeline_lib.onset.cohorts.coverage import (
    DAY,
    Coverage,
    add_months,
    coverage_of,
    follow_up_months,
    index_dates,
    uncovered,
)
from pipeline_lib.onset.cohorts.members import write_members
from pipeline_lib.onset.cohorts.outcome_review import OutcomeReview, unconfirmed
from pipeline_lib.onset.cohorts.plausibility import (
    PatientReview,
    periods_end_at_visits,
    review_patients,
)
from pipeline_lib.onset.features.counts import features_for, slice_counts
from pipeline_lib.onset.study import OnsetStudy
from pipeline_lib.privacy import masked_count
from pipeline_lib.runtime.engines import Engine
from pipeline_lib.runtime.storage import AnyPath
from pipeline_lib.runtime.tables import Summary, Table, Tables, publish_table
from pipeline_lib.sources.formats.registry import coded_sources
from pipeline_lib.sources.ingest.row_counts import FEW_ROWS
from pipeline_lib.sources.ingest.stage import ingest, open_cleaned
from pipeline_lib.sources.tables.events import EVENTS
from pipeline_lib.sources.tables.people import PATIENTS
from pipeline_lib.training.splits import out_of_period, split_of

log = logging.getLogger(__name__)
OUT_OF_PERIOD = "index date outside its split's period"
LATE_LABEL = "training label not known before the test period"
PROSPECTIVE = "prospective_"
NOBODY_FOLLOWED = (
    "Every enrolment ends before the prediction window does, so no risk over that window can be "
    "estimated. Choose an earlier index date or a shorter `windows.prediction_months`."
)


def ingest_population(
    study: OnsetStudy, name: str, engine: Engine, as_of: date | None
) -> tuple[dict[str, Table], Coverage]:
    population = study.populations[name]
    ingested = {source.spec.name: ingest(source, engine) for source in coded_sources(population)}
    events, patients = ingested["events"].summary, ingested["patients"].rows
    return ingested, coverage_of(population, events, patients, as_of)


def build(study: OnsetStudy, name: str, engine: Engine, as_of: date | None) -> dict[str, Table]:
    population = study.populations[name]
    ingested, coverage = ingest_population(study, name, engine, as_of)
    log.info("  coverage: %s", coverage)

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
        fault = uncovered(self.study, self.coverage, days, labelled)
        facts = {"index_dates": days, "labelled": labelled, "uncovered": fault}
        last_day = None
        if labelled and "enrolment" in self.ingested:
            last_day = min(self.coverage.end, add_months(days[-1], follow_up_months(self.study)))
        return self._cohort_and_counts(
            lambda records: designs.prospective(
                replace(records, last_day=last_day), self.study, days, labelled
            ),
            facts | {"followed_to": last_day},
            gap_months=0,
        )

    def case_control(self) -> dict[str, Table]:
        coverage = self.coverage
        fault = coverage.fault(coverage.start, coverage.end + DAY, "The case-control design")
        return self._cohort_and_counts(
            lambda records: designs.case_control(records, self.study, coverage),
            {"first_day": coverage.start, "last_day": coverage.last_plausible, "uncovered": fault},
            gap_months=self.study.windows.prediction_months,
        )

    @cached_property
    def _outcome(self) -> OutcomeReview:
        review = OutcomeReview(self.study.outcome, open_cleaned(self.ingested["events"], EVENTS))
        review.require_none_lost()
        return review

    @cached_property
    def _patients(self) -> PatientReview:
        patients, population = self.ingested["patients"], self.study.populations[self.name]
        rows = open_cleaned(patients, PATIENTS)
        return review_patients(patients.read(), rows, self._outcome.events, population)

    def _records(self) -> designs.Records:
        undated, corrections = self._outcome.undated(), self._patients.corrections
        frames = {name: self.engine.read(table.path) for name, table in self.ingested.items()}
        if hidden_from := self.coverage.hidden_from:
            frames["events"] = frames["events"].where(F.col("date") < F.lit(hidden_from))
            earliest = pc.field("earliest")
            undated = undated.filter(earliest.is_null() | (earliest < hidden_from))
        records = designs.Records(
            frames["patients"],
            frames["events"],
            frames.get("enrolment"),
            self._outcome.matched,
            self._frame(undated),
            self._frame(corrections),
        )
        if self.study.populations[self.name].format != "omop" or "enrolment" not in frames:
            return records
        everyone = periods_end_at_visits(self.ingested["enrolment"].read())
        return replace(records, ends_at_visit="everyone's" if everyone else "some")

    def _frame(self, table: pa.Table) -> DataFrame | None:
        return self.engine.spark.createDataFrame(table) if len(table) else None

    def _problems(self, groups: dict[str, int]) -> list[str]:
        """Reasons why the labels would be wrong."""
        if self.study.populations[self.name].role == "scoring":
            return []
        cases = groups.get(designs.CASE, 0)
        onsets = cases + groups.get(designs.UNCONFIRMED, 0)
        seldom = unconfirmed(self.study.outcome, onsets, cases) if onsets > FEW_ROWS else None
        return [*self._outcome.omissions(), *filter(None, [seldom])]

    def _reaches_the_test_period(self, split: Column, days: list[date] | None) -> Column:
        """True of a training row whose label a model of that time could not have had."""
        if (test_from := self.study.split.test_from) is None:
            return F.lit(False)
        # A case-control cohort has no `days`, and its index dates lie at the end of the window.
        window = self.study.windows.prediction_months
        ends = F.add_months("index_date", window if days else 0)
        confirmed = F.add_months(
            "index_date", follow_up_months(self.study) - (0 if days else window)
        )
        first_test_day = min((day for day in days or [] if day >= test_from), default=test_from)
        late = (ends > F.lit(test_from)) | (confirmed > F.lit(first_test_day))
        return split.isin("train", "validation") & late

    def _cohort_and_counts(
        self,
        design: Callable[[designs.Records], designs.Candidates],
        facts: dict[str, Any],
        gap_months: int,
    ) -> dict[str, Table]:
        study, engine, role = self.study, self.engine, self.study.populations[self.name].role

        def write_cohort(folder: AnyPath) -> Summary:
            records, everyone = self._records(), folder.with_name("candidates")
            split = split_of(F.col("patient_id"), study.split, role)
            untimely = out_of_period(split, F.col("index_date"), study.split)
            excluded = F.coalesce(
                "excluded",
                F.when(untimely, OUT_OF_PERIOD),
                F.when(self._reaches_the_test_period(split, facts.get("index_dates")), LATE_LABEL),
            )
            buckets = event_buckets(
                engine, self.ingested["patients"], self.ingested["events"], facts
            )
            parts = [design(records.where(bucket)) for bucket in buckets]
            columns = {"excluded": excluded, "split": split}
            engine.write_parts([part.frame.withColumns(columns) for part in parts], everyone)
            estimable = write_members(everyone, folder)
            by_time = role == "development" and study.split.test_from is not None
            attrition = count_attrition(
                everyone, parts[0].rules + ([OUT_OF_PERIOD, LATE_LABEL] if by_time else [])
            )
            problems = self._problems(attrition["groups"]) + (
                [] if estimable else [NOBODY_FOLLOWED]
            )
            return facts | attrition | {"doubts": problems, "implausible": self._patients.counts}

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
        cohort = publish_table(engine.workspace, "cohort", inputs, write_cohort)
        for what, count in cohort.summary["implausible"].items():
            if count:
                log.warning("  warning: patients %s: %s", what, masked_count(count))
        # The tables can still be looked at; training and scoring refuse them.
        for fault in problems_of(cohort):
            log.warning("  warning: %s", fault)
        if not cohort.rows:
            remedy = facts.get("uncovered") or "Loosen the rule that excludes most."
            raise InputError(
                f"The cohort of '{self.name}' is empty. {remedy}\n{attrition_table(cohort)}"
            )
        counts = counts_stage(study, engine, cohort, self.ingested["events"], gap_months)
        return {"cohort": cohort, "counts": counts}


def deployed_prefix(tables: Tables) -> str:
    """Of the prospective tables, on which a model is calibrated and judged."""
    return PROSPECTIVE if PROSPECTIVE + "cohort" in tables else ""


def problems_of(table: Table) -> list[str]:
    return list(filter(None, [table.summary.get("uncovered"), *table.summary.get("doubts", [])]))


def counts_stage(
    study: OnsetStudy, engine: Engine, cohort: Table, events: Table, gap_months: int
) -> Table:
    """The window ends before the index date, so the as-of date has nothing to hide in it."""

    def write(folder: AnyPath) -> Summary:
        # Implied by the join, but stated so that the scan can skip most events.
        span = pc.min_max(cohort.read(["index_date"])["index_date"]).as_py()
        start = add_months(span["min"], -gap_months - study.windows.observation_months)
        recent = engine.read(events.path).where(F.col("date").between(start, span["max"]))
        members = engine.read(cohort.path)
        last_icd9 = max(events.summary["months"].get("ICD9CM", []), default="")
        features = features_for(study.features, has_icd9=last_icd9 >= f"{start:%Y-%m}")
        count = partial(
            slice_counts, windows=study.windows, features=features, gap_months=gap_months
        )
        buckets = event_buckets(engine, cohort, events, cohort.summary)
        parts = [count(members.where(bucket), recent.where(bucket)) for bucket in buckets]
        engine.write_parts(parts, folder)
        return {}

    inputs = [cohort.fingerprint, study.windows, study.features.codes, study.features.respelt]
    return publish_table(engine.workspace, "counts", inputs, write)
