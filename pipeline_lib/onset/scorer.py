"""Risks for the members of a scoring cohort."""

import math
from dataclasses import dataclass
from datetime import date

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from pipeline_lib.evaluation.drift import Profile
from pipeline_lib.interfaces.scorer import Scorer
from pipeline_lib.onset.cohorts.buckets import id_ranges
from pipeline_lib.onset.cohorts.coverage import DAY
from pipeline_lib.onset.cohorts.criteria_review import require_same_units
from pipeline_lib.onset.cohorts.index_dates import KEYS
from pipeline_lib.onset.cohorts.stages import ingest_population
from pipeline_lib.onset.explanations.contributions import contributions
from pipeline_lib.onset.explanations.reasons import in_words, own_codes
from pipeline_lib.onset.features.histories import Histories
from pipeline_lib.onset.predictor import OnsetPredictor, recalibrated
from pipeline_lib.onset.study import OnsetStudy
from pipeline_lib.runtime.engines import Engine
from pipeline_lib.runtime.tables import Summary, Tables
from pipeline_lib.sources.validation import schema
from pipeline_lib.study.coded_records import Recalibration

SCORES = schema(patient_id="str", as_of="date32", risk="double", unknown_share="double")
BUCKET_PATIENTS = 100_000


@dataclass(frozen=True)
class OnsetScorer(Scorer):
    predictor: OnsetPredictor

    @property
    def schema(self) -> pa.Schema:
        listed = self.predictor.study.design.is_listed
        return SCORES.insert(2, pa.field("index_date", pa.date32())) if listed else SCORES

    def latest_as_of(self, population: str, engine: Engine, cutoff: date) -> date:
        return ingest_population(self.predictor.study, population, engine, cutoff)[1].end + DAY

    def rows_to_score(
        self, engine: Engine, tables: Tables, reasons: bool
    ) -> tuple[list[DataFrame], Summary]:
        summary = tables["cohort"].summary
        left_out = {rule: count for rule, count in summary["excluded"].items() if count}
        require_same_units(self.predictor.encoder.units, summary["units"], "these records")
        facts = {"as_of": summary["as_of"], "not_scored": left_out}
        facts["patient_rows_dropped"] = tables["patients"].summary["dropped"]
        return in_buckets(engine, tables, self.predictor.study, reasons), facts

    def score(self, rows: pa.Table, population: str, reasons: int) -> tuple[pa.Table, Profile]:
        line = self.predictor.study.populations[population].recalibration
        scores, profile = score(self.predictor, rows, line, reasons)
        return scores.select([*self.schema.names, *(["reasons"] if reasons else [])]), profile

    def explain(
        self, population: str, tables: Tables, identity: str, engine: Engine, title: str
    ) -> tuple[Summary, bytes]:
        from pipeline_lib.onset.report.patient import explain

        return explain(self.predictor, population, tables, identity, engine, title)


def with_history(cohort: DataFrame, counts: DataFrame) -> DataFrame:
    """A row for each member, so that no batch holds only part of one."""
    entry = F.struct("slice", "code", "count")
    histories = counts.groupBy(*KEYS).agg(F.collect_list(entry).alias("history"))
    return cohort.join(histories, KEYS, "left").select(
        "patient_id", "index_date", "age", "sex", "race", "history"
    )


def in_buckets(engine: Engine, tables: Tables, study: OnsetStudy, reasons: bool) -> list[DataFrame]:
    """Gathering histories holds them all in memory, so it is done for some patients at a time."""
    people, counts = (engine.read(tables[name].path) for name in ("cohort", "counts"))
    events = engine.read(tables["events"].path) if reasons else None
    as_of, parts = date.fromisoformat(tables["cohort"].summary["as_of"]), []
    for bucket in id_ranges(tables["cohort"], math.ceil(tables["cohort"].rows / BUCKET_PATIENTS)):
        rows = with_history(people.where(bucket), counts.where(bucket))
        if events is not None:
            codes = own_codes(people.where(bucket), events.where(bucket), study)
            rows = rows.join(codes, KEYS, "left")
        parts.append(rows.withColumn("as_of", F.lit(as_of)))
    return parts


def encode(predictor: OnsetPredictor, people: pa.Table) -> Histories:
    history = people["history"].combine_chunks()
    counts = pa.Table.from_struct_array(history.flatten())
    return predictor.encoder.encode(
        people, counts.append_column("row", pc.list_parent_indices(history))
    )


def score(
    predictor: OnsetPredictor, people: pa.Table, line: Recalibration | None = None, reasons: int = 0
) -> tuple[pa.Table, Profile]:
    inputs = encode(predictor, people)
    probabilities = predictor.probabilities(inputs)
    risks = recalibrated(probabilities[:, 1], line)
    columns = [people["patient_id"], people["as_of"], risks, inputs.unknown_shares]
    scores = pa.table(columns, schema=SCORES).append_column("index_date", people["index_date"])
    if reasons:
        found = contributions(predictor, inputs)
        tokens = [
            [token for token, effect in found.strongest(row, reasons) if effect > 0]
            for row in range(len(inputs))
        ]
        words = in_words(predictor.encoder, tokens, people["codes"].combine_chunks())
        texts = list(map("; ".join, words))
        scores = scores.append_column("reasons", pa.array(texts, pa.string()))
    return scores, predictor.encoder.profile(inputs, probabilities)
