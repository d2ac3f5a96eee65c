"""The data stages of an onset study: ingest, the cohort, and the tables beside it."""

import logging
from collections.abc import Callable
from dataclasses import replace
from datetime import date
from typing import Any

from pyspark.sql import Column
from pyspark.sql import functions as F

from pipeline_lib.errors import InputError
from pipeline_lib.onset.cohorts import designs
from pipeline_lib.onset.cohorts.attrition import attrition_table, count_attrition
from pipeline_lib.onset.cohorts.coverage import (
    DAY,
    Coverage,
    coverage_of,
    index_dates,
    uncovered,
)
from pipeline_lib.onset.cohorts.index_dates import (
    CalendarDates,
    IndexDates,
    ListedDates,
    days_after,
    shifted,
)
from pipeline_lib.onset.cohorts.ingested import IngestedPopulation
from pipeline_lib.onset.cohorts.members import members_of
from pipeline_lib.onset.cohorts.signatures import SIGNATURES, signatures_table
from pipeline_lib.onset.cohorts.training_tables import (
    FURTHER,
    auxiliary_labels,
    further_tables,
    sample_tables,
)
from pipeline_lib.onset.features.examples import with_prefix
from pipeline_lib.onset.features.samples import sampled
from pipeline_lib.onset.features.stage import FeatureStage
from pipeline_lib.onset.features.table_names import COUNTS, EXISTING_SCORES
from pipeline_lib.onset.study import OnsetStudy
from pipeline_lib.privacy import masked_count
from pipeline_lib.runtime.engines import Engine
from pipeline_lib.runtime.storage import AnyPath
from pipeline_lib.runtime.tables import Summary, Table, Tables, publish_table
from pipeline_lib.sources.formats.registry import coded_sources
from pipeline_lib.sources.ingest.stage import ingest
from pipeline_lib.sources.source import Source
from pipeline_lib.sources.tables.dated_columns import DATED_COLUMNS, dated_columns_source
from pipeline_lib.sources.tables.index_dates import INDEX_DATES, index_dates_source
from pipeline_lib.study.spans import Span
from pipeline_lib.training.splits import out_of_period, split_of

log = logging.getLogger(__name__)
OUT_OF_PERIOD = "index date outside its split's period"
LATE_LABEL = "training label not known before the test period"
PROSPECTIVE = "prospective_"
NOBODY_FOLLOWED = (
    "Every enrolment ends before the prediction window does, so no risk over that window can be "
    "estimated. Choose an earlier index date or a shorter prediction window."
)


def sources_of(study: OnsetStudy, name: str) -> list[Source]:
    population = study.populations[name]
    files = study.design.cohort and (population.cohort or study.design.cohort)
    sources = coded_sources(population) + ([index_dates_source(files, population)] if files else [])
    if names := study.columns_read(name):
        if not population.dated_columns:
            raise InputError(f"'{name}' needs `dated_columns`, for the model's {', '.join(names)}.")
        sources.append(dated_columns_source(population.dated_columns, names, population))
    return sources


def ingest_population(
    study: OnsetStudy, name: str, engine: Engine, as_of: date | None
) -> tuple[dict[str, Table], Coverage]:
    population = study.populations[name]
    ingested = {source.spec.name: ingest(source, engine) for source in sources_of(study, name)}
    events, patients = ingested["events"].summary, ingested["patients"].rows
    return ingested, coverage_of(population, events, patients, as_of)


def build(study: OnsetStudy, name: str, engine: Engine, as_of: date | None) -> dict[str, Table]:
    ingested, coverage = ingest_population(study, name, engine, as_of)
    log.info("  coverage: %s", coverage)

    stages = _Stages(study, name, engine, ingested, coverage)
    day = as_of or coverage.end + DAY
    tables = stages.for_learning() if stages.labelled else stages.for_scoring(day)
    return ingested | {"corrections": stages.corrections} | tables


def _prefixed(prefix: str, tables: Tables) -> dict[str, Table]:
    return {prefix + name: table for name, table in tables.items()}


class _Stages(IngestedPopulation):
    def for_learning(self) -> dict[str, Table]:
        tables, study = self.prospective(), self.study
        if study.design.type == "case_control":
            tables = self.case_control() | _prefixed(PROSPECTIVE, tables)
        if study.populations[self.name].role == "development":
            tables |= auxiliary_labels(self, sampled(tables)["cohort"], study.gap)
            tables |= _prefixed(FURTHER, further_tables(self, tables["cohort"]))
        return tables

    def prospective(self) -> dict[str, Table]:
        study, coverage = self.study, self.coverage
        if study.design.is_listed:
            facts: Summary = {"followed_to": coverage.end, "months": coverage.months}
            return self._prospective(facts, self._listed_dates)
        days = index_dates(study, coverage)
        last_day = min(coverage.end, study.follow_up.after(days[-1]))
        facts = {
            "index_dates": days,
            "months": coverage.months,
            "uncovered": uncovered(study, coverage, days, True),
            "followed_to": last_day if "enrolment" in self.ingested else None,
        }
        return self._prospective(facts, lambda _: CalendarDates(days))

    def for_scoring(self, day: date) -> dict[str, Table]:
        facts: Summary = {
            "as_of": day,
            "uncovered": uncovered(self.study, self.coverage, [day], False),
        }
        if not self.study.design.is_listed:
            return self._prospective(facts | {"index_dates": [day]}, lambda _: CalendarDates([day]))
        window = self.study.windows.prediction
        return self._prospective(
            facts, lambda folder: self._listed_dates(folder).open_on(day, window)
        )

    def _prospective(
        self, facts: dict[str, Any], dates: Callable[[AnyPath], IndexDates]
    ) -> dict[str, Table]:
        # A calendar date that does not fit the coverage is a mistake; a patient's own is left out.
        coverage = self.coverage if self.study.design.is_listed else None

        def parts(folder: AnyPath) -> list[designs.Candidates]:
            records, index = (
                replace(self.records, last_day=facts.get("followed_to")),
                dates(folder),
            )
            return [
                designs.prospective(
                    records.where(one), self.study, index.where(one), self.labelled, coverage
                )
                for one in self.buckets(len(facts.get("index_dates", [None])))
            ]

        span = coverage and [coverage.start, coverage.end, coverage.thin]
        return self._cohort_and_features(parts, facts | {"labelled": self.labelled}, Span(), span)

    def case_control(self) -> dict[str, Table]:
        coverage = self.coverage
        fault = coverage.fault(coverage.start, coverage.end + DAY, "The case-control design")
        span = {"first_day": coverage.start, "last_day": coverage.last_plausible}
        return self._cohort_and_features(
            lambda _: [
                designs.case_control(self.records.where(one), self.study, coverage)
                for one in self.buckets(1)
            ],
            span | {"months": coverage.months, "uncovered": fault},
            self.study.gap,
        )

    def _listed_dates(self, cohort: AnyPath) -> ListedDates:
        if not (criterion := self.study.design.after):
            return ListedDates(self.engine.read(self.ingested[INDEX_DATES].path))
        # Written down, since several joins read them and Sail caches nothing.
        self.engine.write(
            days_after(self.records, criterion), folder := cohort.with_name(INDEX_DATES)
        )
        return ListedDates(self.engine.read(folder))

    def _reaches_the_test_period(self, split: Column, days: list[date], gap: Span) -> Column:
        """True of a training row whose label a model of that time could not have had."""
        if (test_from := self.study.split.test_from) is None:
            return F.lit(False)
        # With a gap, the index date lies at the end of the prediction window.
        window = Span() if gap else self.study.windows.prediction
        first_test_day = min((day for day in days if day >= test_from), default=test_from)
        confirmed = shifted(window + self.study.outcome.confirmation)
        late = (shifted(window) > F.lit(test_from)) | (confirmed > F.lit(first_test_day))
        return split.isin("train", "validation") & late

    def _cohort_and_features(
        self,
        design: Callable[[AnyPath], list[designs.Candidates]],
        facts: dict[str, Any],
        gap: Span,
        further_inputs: Any = None,
    ) -> dict[str, Table]:
        study, engine, role = self.study, self.engine, self.study.populations[self.name].role

        def write_cohort(folder: AnyPath) -> Summary:
            parts, everyone = design(folder), folder.with_name("candidates")
            split = split_of(F.col("patient_id"), study.split, role)
            late = self._reaches_the_test_period(split, facts.get("index_dates", []), gap)
            excluded = F.coalesce(
                "excluded",
                F.when(out_of_period(split, F.col("index_date"), study.split), OUT_OF_PERIOD),
                F.when(late, LATE_LABEL),
            )
            columns = {"excluded": excluded, "split": split}
            engine.write_parts([part.frame.withColumns(columns) for part in parts], everyone)
            members = members_of(engine, everyone)
            engine.write(members.frame, folder)
            by_time = role == "development" and study.split.test_from is not None
            rules = parts[0].rules + ([OUT_OF_PERIOD, LATE_LABEL] if by_time else [])
            attrition = count_attrition(members.tally, rules, folder)
            unfollowed = [] if members.estimable else [NOBODY_FOLLOWED]
            review = {
                "problems": self.problems(attrition) + unfollowed,
                "notes": self.review.notes(),
                "units": self.review.criteria.units(),
                "implausible": self.corrections.summary,
            }
            return facts | attrition | review

        inputs = self.cohort_inputs([facts, further_inputs])
        cohort = publish_table(engine.workspace, "cohort", inputs, write_cohort)
        for what, count in cohort.summary["implausible"].items():
            if count:
                log.warning("  warning: patients %s: %s", what, masked_count(count))
        for note in cohort.summary["notes"]:
            log.warning("  note: %s", note)
        # The tables can still be looked at; training and scoring refuse them.
        for fault in problems_of(cohort):
            log.warning("  warning: %s", fault)
        if not cohort.rows:
            raise InputError(
                f"The cohort of '{self.name}' is empty. {self._why_empty(cohort)}\n"
                f"{attrition_table(cohort)}"
            )
        tolerated = study.populations[self.name].max_dropped
        stage = FeatureStage(study, engine, cohort, self.ingested, gap, tolerated)
        tables = {"cohort": cohort} | stage.inputs()
        if not self.labelled:
            return tables
        if study.existing_scores and DATED_COLUMNS in self.ingested:
            tables[EXISTING_SCORES] = stage.table(EXISTING_SCORES)
        if study.with_role("external"):
            tables[SIGNATURES] = signatures_table(self, cohort, tables[COUNTS])
        return tables | sample_tables(self, cohort, gap)

    def _why_empty(self, cohort: Table) -> str:
        if problems := problems_of(cohort):
            return problems[0]
        if cohort.summary["candidates"]:
            return "Loosen the rule that excludes most."
        return f"Nobody has an index date{'' if self.labelled else ' whose window is still open'}."


def deployed_prefix(tables: Tables) -> str:
    """Of the prospective tables, on which a model is calibrated and judged."""
    return PROSPECTIVE if PROSPECTIVE + "cohort" in tables else ""


def deployed(tables: Tables) -> Tables:
    return with_prefix(tables, deployed_prefix(tables))


def problems_of(table: Table) -> list[str]:
    return list(filter(None, [table.summary.get("uncovered"), *table.summary.get("problems", [])]))
