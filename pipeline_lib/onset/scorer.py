"""Risks for the members of a scoring cohort."""

import math
from dataclasses import dataclass
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame

from pipeline_lib.evaluation.drift import Profile
from pipeline_lib.interfaces.scorer import Scorer
from pipeline_lib.onset.cohorts.buckets import id_ranges
from pipeline_lib.onset.cohorts.coverage import DAY
from pipeline_lib.onset.cohorts.criteria_review import require_same_units
from pipeline_lib.onset.cohorts.stages import ingest_population
from pipeline_lib.onset.explanations.contributions import contributions
from pipeline_lib.onset.explanations.reasons import Reasons
from pipeline_lib.onset.features.histories import Histories
from pipeline_lib.onset.members_to_score import MembersToScore, feature_rows
from pipeline_lib.onset.predictor import OnsetPredictor, recalibrated
from pipeline_lib.onset.question import window_in_words
from pipeline_lib.runtime.engines import Engine
from pipeline_lib.runtime.tables import Summary, Tables
from pipeline_lib.sources.validation import schema
from pipeline_lib.study.coded_records import Recalibration

SCORES = schema(patient_id="str", as_of="date32", risk="double", unknown_share="double")


@dataclass(frozen=True)
class OnsetScorer(Scorer):
    RANKED_BY = "risk"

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
        members = MembersToScore(self.predictor, engine, tables, reasons)
        buckets = id_ranges(
            tables["cohort"], math.ceil(tables["cohort"].rows / engine.MAX_GATHERED)
        )
        return list(map(members.where, buckets)), facts

    def score(self, rows: pa.Table, population: str, reasons: int) -> tuple[pa.Table, Profile]:
        line = self.predictor.study.populations[population].recalibration
        scores, profile = score(self.predictor, rows, line, reasons)
        return scores.select([*self.schema.names, *(["reasons"] if reasons else [])]), profile

    def ranked(self, scores: pa.Table, count: int) -> pa.Table:
        """A patient with several open windows stands once, with the highest risk."""
        if "index_date" in scores.column_names:
            scores = scores.sort_by([("index_date", "descending")])
        scores = super().ranked(scores, len(scores))
        firsts = pc.index_in(pc.unique(scores["patient_id"]), scores["patient_id"])
        return scores.take(firsts[:count])

    def with_horizon(self, ranked: pa.Table) -> pa.Table:
        study = self.predictor.study
        days = ranked["index_date" if study.design.is_listed else "as_of"].to_pylist()
        first, last = zip(*map(study.windows.horizon, days), strict=True)
        words = [window_in_words(study.windows)] * len(ranked)
        table = ranked.select(["patient_id", "risk"])
        for name, column in {"horizon": words, "window_start": first, "window_end": last}.items():
            table = table.append_column(name, pa.array(column))
        others = [name for name in ranked.column_names if name not in table.column_names]
        for name in sorted(others, key="reasons".__ne__):
            table = table.append_column(name, ranked[name])
        return table

    def explain(
        self, population: str, tables: Tables, identity: str, engine: Engine, title: str
    ) -> tuple[Summary, bytes]:
        from pipeline_lib.onset.report.patient import explain

        return explain(self.predictor, population, tables, identity, engine, title)


def score(
    predictor: OnsetPredictor, people: pa.Table, line: Recalibration | None = None, reasons: int = 0
) -> tuple[pa.Table, Profile]:
    rows = feature_rows(people)
    inputs = predictor.encoder.encode(people, rows)
    probabilities = predictor.probabilities(inputs)
    risks = recalibrated(probabilities[:, 1], line)
    columns = [people["patient_id"], people["as_of"], risks, _unknown_shares(predictor, inputs)]
    scores = pa.table(columns, schema=SCORES).append_column("index_date", people["index_date"])
    if reasons:
        found = contributions(predictor, inputs)
        features = [
            [feature for feature, _ in found.strongest(row, reasons)] for row in range(len(inputs))
        ]
        words = Reasons(predictor.encoder, people, rows).in_words(features)
        texts = list(map("; ".join, words))
        scores = scores.append_column("reasons", pa.array(texts, pa.string()))
    return scores, predictor.encoder.profile(inputs, probabilities)


def _unknown_shares(predictor: OnsetPredictor, inputs: Histories) -> np.ndarray:
    """Of each one's codes, or of their tests and units if that is more."""
    if not predictor.encoder.measurements:
        return inputs.unknown_shares
    tests = inputs.unknown_results + predictor.encoder.measured(inputs).sum(axis=1)
    return np.maximum(inputs.unknown_shares, inputs.unknown_results / tests.clip(1))
