"""Onset studies, as the shared workflow sees them."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import date
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark.sql import DataFrame

from pipeline_lib.errors import InputError
from pipeline_lib.evaluation.assessment import EvaluationSet
from pipeline_lib.evaluation.drift import Profile
from pipeline_lib.evaluation.metrics import RiskScores
from pipeline_lib.kind import Kind, Tables
from pipeline_lib.onset import overlap, scoring, stages
from pipeline_lib.onset.cohorts.attrition import attrition_table
from pipeline_lib.onset.cohorts.coverage import DAY
from pipeline_lib.onset.cohorts.members import weights_of
from pipeline_lib.onset.features.descriptions import describe
from pipeline_lib.onset.features.examples import read_counts, read_people, to_examples
from pipeline_lib.onset.features.vocabulary import Vocabulary
from pipeline_lib.onset.source_profile import profile_source
from pipeline_lib.onset.stages import PROSPECTIVE
from pipeline_lib.runtime.engines import Engine
from pipeline_lib.runtime.storage import AnyPath
from pipeline_lib.runtime.tables import Summary, Table
from pipeline_lib.sources.formats.registry import coded_sources
from pipeline_lib.sources.ingest.cleaning import CleanedSource
from pipeline_lib.sources.source import Source
from pipeline_lib.study.onset import SLICE_NETWORKS, OnsetStudy
from pipeline_lib.training.examples import FOLDS, Examples, Folds, make_folds

if TYPE_CHECKING:
    from pipeline_lib.serving.predictor import Predictor

log = logging.getLogger(__name__)
# Fewer validation cases than this cannot pin a calibration slope down to within a tenth.
ENOUGH_CASES = 400


class OnsetKind(Kind):
    LEARNERS: ClassVar = {
        "savehr": "pipeline_lib.onset.models.networks:SavehrLearner",
        "logistic": "pipeline_lib.onset.models.logistic:LogisticLearner",
        "lightgbm": "pipeline_lib.onset.models.logistic:LightgbmLearner",
        "forest": "pipeline_lib.onset.models.forest:ForestLearner",
        "mlp": "pipeline_lib.onset.models.networks:MlpLearner",
        **dict.fromkeys(SLICE_NETWORKS, "pipeline_lib.onset.models.networks:SliceLearner"),
    }
    SCORER = RiskScores
    HEADLINE: ClassVar = ["auroc", "auprc", "prevalence", "calibration_slope", "observed_expected"]
    SCORES = scoring.SCORES
    SPLIT_TABLE = "cohort"
    study: OnsetStudy

    @property
    def deployed(self) -> str:
        """The prefix of the prospective tables, on which a model is calibrated and judged."""
        return PROSPECTIVE if self.study.design.type == "case_control" else ""

    def sources(self, population: str) -> list[Source]:
        return coded_sources(self.study.populations[population])

    def profile_source(
        self, population: str, sources: Mapping[str, CleanedSource], whole: bool
    ) -> Summary:
        return profile_source(self.study, population, sources, whole)

    def build(self, population: str, engine: Engine, as_of: date | None) -> dict[str, Table]:
        return stages.build(self.study, population, engine, as_of)

    def describe(self, tables: Tables) -> str:
        return "\n\n".join(attrition_table(t) for t in tables.values() if t.name == "cohort")

    def require_complete(self, population: str, tables: Tables) -> None:
        for table in tables.values():
            if faults := stages.problems_of(table):
                raise InputError(f"Population '{population}': {' '.join(faults)}")

    def fit_encoder(self, tables: Tables) -> Vocabulary:
        people = read_people(tables["cohort"], ["train"])
        counts = read_counts(tables["counts"], people)
        vocabulary = Vocabulary.fit(people, counts, self.study)
        if not vocabulary.tokens:
            raise InputError(f"Too few patients to train on.\n{self.describe(tables)}")
        if len(vocabulary.tokens) == vocabulary.demographics:
            log.warning("warning: no code reaches `features.min_count`; only demographics are used")
        users_own = self.study.features.descriptions
        return replace(vocabulary, descriptions=describe(vocabulary.tokens, users_own))

    def load_encoder(self, folder: AnyPath) -> Vocabulary:
        return Vocabulary.load(folder)

    def groups(self, rows: pa.Table) -> pa.Array:
        return rows["patient_id"].combine_chunks()

    def split_keys(self, rows: pa.Table) -> pa.ChunkedArray:
        return rows["patient_id"]

    def folds(self, encoder: Vocabulary, tables: Tables) -> Folds:
        seen = {
            prefix: to_examples(
                encoder,
                read_people(tables[prefix + "cohort"], ["train", "validation"]),
                tables[prefix + "counts"],
            )
            for prefix in {"", self.deployed}
        }
        cases = min(each.labels[each.in_split("validation")].sum() for each in seen.values())
        count = self.study.split.folds or (FOLDS if cases < ENOUGH_CASES else 1)
        folds = make_folds(seen[""], seen[self.deployed], count, self.study.seed)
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
        key, sets = self.evaluation_key(population), {}
        prefixes = {key: self.deployed} | ({f"{key}/case_control": ""} if self.deployed else {})
        for name, prefix in prefixes.items():
            people, facts = read_people(tables[prefix + "cohort"], ["test", "external"]), {}
            if key != "test":
                seen = self._in_development(population, people, tables, prefix, development)
                if seen.any() or self.shares_ids(population):
                    people, facts = people.filter(~seen), {"overlap_left_out": int(seen.sum())}
                    weights = pa.array(weights_of(people))
                    people = people.drop_columns("weight").append_column("weight", weights)
            examples = to_examples(encoder, people, tables[prefix + "counts"])
            sizes = {"rows": len(examples), "cases": int(examples.labels.sum())}
            sets[name] = EvaluationSet(examples, people, sizes | facts)
        return sets

    def _in_development(
        self,
        population: str,
        people: pa.Table,
        tables: Tables,
        prefix: str,
        development: Callable[[], Tables],
    ) -> np.ndarray:
        same_ids = self.shares_ids(population)
        try:
            known = development()
        except InputError as error:  # a model may be measured where its training files are not
            if same_ids:
                raise
            log.warning("warning: overlap with the development population is unknown: %s", error)
            return np.zeros(len(people), bool)
        ours, theirs = ((one["patients"], one[prefix + "counts"]) for one in (tables, known))
        others = known[prefix + "cohort"].read(["patient_id", "index_date", "encounters"])
        by_history = overlap.by_history(people, ours, others, theirs)
        return by_history | overlap.by_id(people, ours[0], theirs[0], same_ids)

    def reencode(
        self, incumbent: "Predictor", rows: pa.Table, tables: Tables, engine: Engine
    ) -> Examples:
        assert isinstance(incumbent.study, OnsetStudy)
        cohort = tables[self.deployed + "cohort"]
        counts = stages.counts_stage(
            incumbent.study, engine, cohort, tables["events"], gap_months=0
        )
        return to_examples(incumbent.encoder, rows, counts)

    def pinned_to(self, encoder_folder: AnyPath) -> OnsetStudy:
        features = self.study.features.with_respelt(Vocabulary.load(encoder_folder).respelt())
        return self.study.model_copy(update={"features": features})

    def latest_as_of(self, population: str, engine: Engine, cutoff: date) -> date:
        return stages.ingest_population(self.study, population, engine, cutoff)[1].end + DAY

    def rows_to_score(
        self, engine: Engine, tables: Tables, reasons: bool
    ) -> tuple[list[DataFrame], Summary]:
        summary = tables["cohort"].summary
        left_out = {rule: count for rule, count in summary["excluded"].items() if count}
        facts = {"as_of": summary["index_dates"][0], "not_scored": left_out}
        facts["patient_rows_dropped"] = tables["patients"].summary["dropped"]
        return scoring.in_buckets(engine, tables, self.study, reasons), facts

    def score(
        self, predictor: "Predictor", rows: pa.Table, population: str, reasons: int
    ) -> tuple[pa.Table, Profile]:
        return scoring.score(
            predictor, rows, self.study.populations[population].recalibration, reasons
        )

    def predict(self, predictor: "Predictor", raw: pd.DataFrame) -> pd.DataFrame:
        return scoring.predict(predictor, raw)

    def interface(self) -> tuple[pd.DataFrame, list[str], pa.Schema]:
        return scoring.EXAMPLE, scoring.OPTIONAL_INPUTS, scoring.PREDICTIONS
