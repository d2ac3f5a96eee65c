"""The tables that only training reads: those of further rows, and auxiliary labels."""

import logging
from dataclasses import replace
from datetime import date

from pyspark.sql import functions as F

from pipeline_lib.onset.cohorts import designs
from pipeline_lib.onset.cohorts.earlier_dates import earlier_dates, write_sample
from pipeline_lib.onset.cohorts.index_dates import CalendarDates
from pipeline_lib.onset.cohorts.ingested import IngestedPopulation
from pipeline_lib.onset.cohorts.members import write_members
from pipeline_lib.onset.cohorts.prevalent import learns_from_prevalent, write_prevalent
from pipeline_lib.onset.features.stage import FeatureStage
from pipeline_lib.onset.features.table_names import NEXT_CODES
from pipeline_lib.runtime.storage import AnyPath
from pipeline_lib.runtime.tables import Summary, Table, publish_table
from pipeline_lib.study.spans import Span
from pipeline_lib.training.splits import split_of

log = logging.getLogger(__name__)
FURTHER = "further_"


def further_tables(population: IngestedPopulation, cohort: Table) -> dict[str, Table]:
    """Members at earlier index dates, and prevalent patients. One cohort saves scans of events."""
    study, engine = population.study, population.engine
    days, with_prevalent = earlier_dates(study, population.coverage), learns_from_prevalent(study)
    if not days and not with_prevalent:
        return {}

    def write(folder: AnyPath) -> Summary:
        if days:
            _write_earlier(population, days, folder)
        has_prevalent = with_prevalent and write_prevalent(cohort, folder)
        return {"index_dates": days, "has_prevalent": has_prevalent}

    inputs = [cohort.fingerprint, days, population.coverage.end, with_prevalent]
    further = publish_table(engine.workspace, FURTHER + "cohort", inputs, write)
    if not further.rows:
        return {}
    if days:
        log.info("  further index dates to train on: %s", ", ".join(map(str, days)))
    if further.summary["has_prevalent"]:
        log.info("  prevalent patients are trained on too")
    features = FeatureStage(study, engine, further, population.ingested, Span()).inputs()
    # A column may well begin after these dates.
    features = {name: replace(table, summary={}) for name, table in features.items()}
    return {"cohort": further} | features | auxiliary_labels(population, further, Span())


def _write_earlier(population: IngestedPopulation, days: list[date], folder: AnyPath) -> None:
    study, engine = population.study, population.engine
    records = replace(population.records, last_day=population.coverage.end)
    split = split_of(F.col("patient_id"), study.split, "development")
    parts = [
        designs.prospective(records.where(one), study, CalendarDates(days)).frame
        for one in population.buckets(len(days))
    ]
    with engine.workspace.scratch() as scratch:
        seen = [part.withColumn("split", split).where(split != "test") for part in parts]
        engine.write_parts(seen, scratch / "candidates")
        write_members(scratch / "candidates", scratch / "members")
        write_sample(scratch / "members", folder)


def auxiliary_labels(population: IngestedPopulation, cohort: Table, gap: Span) -> dict[str, Table]:
    if not any(model.has_auxiliary_tasks for model in population.study.models.values()):
        return {}
    stage = FeatureStage(population.study, population.engine, cohort, population.ingested, gap)
    return {NEXT_CODES: stage.table(NEXT_CODES, population.coverage.hidden_from)}
