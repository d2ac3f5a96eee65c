"""Onset studies, as the shared workflow sees them."""

import logging
from collections.abc import Callable, Mapping
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame

from pipeline_lib.engine import Engine
from pipeline_lib.errors import InputError
from pipeline_lib.kind import EvaluationSet, Kind, Tables
from pipeline_lib.onset import scoring, stages
from pipeline_lib.onset.features import Vocabulary
from pipeline_lib.onset.stages import PROSPECTIVE, attrition_table
from pipeline_lib.onset.survey import survey
from pipeline_lib.sources.formats import coded_sources
from pipeline_lib.sources.source import Source
from pipeline_lib.sources.values import flags
from pipeline_lib.study.onset import OnsetStudy
from pipeline_lib.training.examples import Examples, Folds, make_folds
from pipeline_lib.workspace import Summary, Table

if TYPE_CHECKING:
    from pipeline_lib.predictor import Predictor

log = logging.getLogger(__name__)
# Fewer validation cases than this cannot pin down a calibration slope.
ENOUGH_CASES = 200


class OnsetKind(Kind):
    LEARNERS: ClassVar = {
        "savehr": "pipeline_lib.onset.networks:SavehrLearner",
        "logistic": "pipeline_lib.onset.baselines:LogisticLearner",
        "lightgbm": "pipeline_lib.onset.baselines:LightgbmLearner",
    }
    HEADLINE: ClassVar = ["auroc", "auprc", "prevalence", "calibration_slope", "observed_expected"]
    SCORES = scoring.SCORES
    study: OnsetStudy

    def sources(self, population: str) -> list[Source]:
        return coded_sources(self.study.populations[population])

    def survey(self, population: str, rows: Mapping[str, pa.Table], whole: bool) -> Summary:
        return survey(self.study, population, rows, whole)

    def build(self, population: str, engine: Engine, as_of: date | None) -> dict[str, Table]:
        return stages.build(self.study, population, engine, as_of)

    def describe(self, tables: Tables) -> str:
        return "\n\n".join(attrition_table(t) for t in tables.values() if t.name == "cohort")

    def require_complete(self, population: str, tables: Tables) -> None:
        for table in tables.values():
            if problem := table.summary.get("uncovered"):
                raise InputError(f"Population '{population}': {problem}")

    def fit_encoder(self, tables: Tables) -> Vocabulary:
        people, counts = _read(tables, "", ["train"])
        slices, min_count = self.study.windows.slices, self.study.features.min_count
        vocabulary = Vocabulary.fit(people, counts, slices, min_count)
        if not vocabulary.tokens:
            raise InputError(f"Too few patients to train on.\n{self.describe(tables)}")
        if not set(vocabulary.tokens) & set(pc.unique(counts["code"]).to_pylist()):
            log.warning("warning: no code reaches `features.min_count`; only demographics are used")
        return vocabulary

    def load_encoder(self, folder: Path) -> Vocabulary:
        return Vocabulary.load(folder)

    def folds(self, encoder: Vocabulary, tables: Tables) -> Folds:
        seen = ["train", "validation"]
        fitting = calibrating = _examples(encoder, tables, "", seen)
        if self.study.design.type == "case_control":
            calibrating = _examples(encoder, tables, PROSPECTIVE, seen)
        cases = min(e.labels[e.in_split("validation")].sum() for e in (fitting, calibrating))
        folds = make_folds(fitting, calibrating, cases < ENOUGH_CASES, self.study.seed)
        if not folds.trainable:
            raise InputError(
                "Training needs both cases and non-cases, and this cohort has too few of one. "
                "Check `outcome.codes` and `outcome.confirm`; `cohortline check` counts the "
                f"outcome's matches.\n{self.describe(tables)}"
            )
        return folds

    def evaluation_sets(
        self,
        encoder: Vocabulary,
        population: str,
        tables: Tables,
        development: Callable[[], Tables],
    ) -> dict[str, EvaluationSet]:
        key, populations = self.evaluation_key(population), self.study.populations
        prefixes = {key: ""}
        if self.study.design.type == "case_control":
            prefixes = {key: PROSPECTIVE, f"{key}/case_control": ""}
        known = None
        if key != "test" and populations[population].shares_ids_with(
            populations[self.study.development]
        ):
            known = development()["patients"].read(["patient_id"])["patient_id"].combine_chunks()

        sets = {}
        for name, prefix in prefixes.items():
            examples, facts = _examples(encoder, tables, prefix, ["test", "external"]), {}
            if known is not None:
                overlap = flags(pc.is_in(examples.groups, known))
                examples, facts = examples.where(~overlap), {"overlap_left_out": int(overlap.sum())}
            sizes = {"rows": len(examples), "cases": int(examples.labels.sum())}
            sets[name] = EvaluationSet(examples, sizes | facts)
        return sets

    def metrics(self, labels: np.ndarray, probabilities: np.ndarray) -> dict[str, float | None]:
        from pipeline_lib.evaluation.metrics import risk_metrics

        return risk_metrics(labels, probabilities)

    def to_score(self, engine: Engine, tables: Tables) -> tuple[DataFrame, Summary]:
        cohort, counts = (engine.read(tables[name].path) for name in ("cohort", "counts"))
        summary = tables["cohort"].summary
        left_out = {rule: count for rule, count in summary["excluded"].items() if count}
        facts = {"as_of": summary["index_dates"][0], "not_scored": left_out}
        return scoring.with_history(cohort, counts), facts

    def score(self, predictor: "Predictor", rows: pa.Table) -> pa.Table:
        return scoring.score(predictor, rows)

    def predict(self, predictor: "Predictor", raw: pd.DataFrame) -> pd.DataFrame:
        return scoring.predict(predictor, raw)

    def interface(self) -> tuple[pd.DataFrame, list[str], pa.Schema]:
        return scoring.EXAMPLE, scoring.OPTIONAL_INPUTS, scoring.PREDICTIONS


def _read(tables: Tables, prefix: str, splits: list[str]) -> tuple[pa.Table, pa.Table]:
    """Some splits of a cohort, in a fixed order, and their counts with `row` pointing into it."""
    keys = ["patient_id", "index_date"]
    people = tables[prefix + "cohort"].read(filters=pc.field("split").isin(splits))
    people = people.sort_by([(key, "ascending") for key in keys])
    rows = people.select(keys).append_column(
        "row", pa.array(np.arange(len(people), dtype=np.int32))
    )
    counts = tables[prefix + "counts"].read().join(rows, keys, join_type="inner")
    return people, counts.drop_columns(keys)


def _examples(encoder: Vocabulary, tables: Tables, prefix: str, splits: list[str]) -> Examples:
    people, counts = _read(tables, prefix, splits)
    return Examples(
        encoder.encode(people, counts),
        people["label"].to_numpy().astype(np.int64),
        people["patient_id"].combine_chunks(),
        people["split"].combine_chunks(),
    )
