"""The tables that only training reads: those of earlier index dates, and auxiliary labels."""

import logging
from dataclasses import replace

from pyspark.sql import functions as F

from pipeline_lib.onset.cohorts import designs
from pipeline_lib.onset.cohorts.earlier_dates import earlier_dates, write_sample
from pipeline_lib.onset.cohorts.index_dates import (
    CalendarDates,
)
from pipeline_lib.onset.cohorts.ingested import IngestedPopulation
from pipeline_lib.onset.cohorts.members import write_members
from pipeline_lib.onset.features.stage import FeatureStage
from pipeline_lib.onset.features.table_names import NEXT_CODES
from pipeline_lib.runtime.storage import AnyPath
from pipeline_lib.runtime.tables import Summary, Table, publish_table
from pipeline_lib.study.spans import Span
from pipeline_lib.training.splits import split_of

log = logging.getLogger(__name__)
EARLIER = "earlier_"


def earlier_tables(population: IngestedPopulation) -> dict[str, Table]:
    study, engine = population.study, population.engine
    if not (days := earlier_dates(study, population.coverage)):
        return {}

    def write(folder: AnyPath) -> Summary:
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
        return {"index_dates": days}

    inputs = population.cohort_inputs([days, population.coverage.end])
    cohort = publish_table(engine.workspace, EARLIER + "cohort", inputs, write)
    if not cohort.rows:
        return {}
    log.info("  further index dates to train on: %s", ", ".join(map(str, days)))
    features = FeatureStage(study, engine, cohort, population.ingested, Span()).inputs()
    # A column may well begin after these dates.
    features = {name: replace(table, summary={}) for name, table in features.items()}
    return {"cohort": cohort} | features | auxiliary_labels(population, cohort, Span())


def auxiliary_labels(population: IngestedPopulation, cohort: Table, gap: Span) -> dict[str, Table]:
    if not any(getattr(model, "auxiliary", 0) for model in population.study.models.values()):
        return {}
    stage = FeatureStage(population.study, population.engine, cohort, population.ingested, gap)
    return {NEXT_CODES: stage.table(NEXT_CODES, population.coverage.hidden_from)}
