"""The labelled cohorts on which an onset model is measured."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from pipeline_lib.errors import InputError
from pipeline_lib.evaluation.assessment import EvaluationSet
from pipeline_lib.evaluation.metrics import Scores
from pipeline_lib.interfaces.evaluator import Evaluator, if_at_hand
from pipeline_lib.onset import overlap
from pipeline_lib.onset.baselines import baseline_scores, with_existing_scores
from pipeline_lib.onset.cohorts import stages
from pipeline_lib.onset.cohorts.criteria_review import require_same_units
from pipeline_lib.onset.cohorts.members import weights_of
from pipeline_lib.onset.cohorts.signatures import SIGNATURES
from pipeline_lib.onset.features.examples import read_people, to_examples, with_prefix
from pipeline_lib.onset.features.samples import is_sample, sampled, stands_for
from pipeline_lib.onset.features.stage import FeatureStage
from pipeline_lib.onset.predictor import OnsetPredictor
from pipeline_lib.runtime.engines import Engine
from pipeline_lib.runtime.tables import Tables
from pipeline_lib.study.spans import Span
from pipeline_lib.training.examples import Examples


@dataclass(frozen=True)
class OnsetEvaluator(Evaluator):
    predictor: OnsetPredictor

    def evaluation_sets(
        self,
        population: str,
        tables: Tables,
        development: Callable[[], Tables],
    ) -> dict[str, EvaluationSet]:
        tables = sampled(tables)
        study, deployed = self.predictor.study, stages.deployed_prefix(tables)
        key, sets = study.evaluation_key(population), dict[str, EvaluationSet]()
        units = tables["cohort"].summary["units"]
        require_same_units(self.predictor.encoder.units, units, f"'{population}'")
        prefixes = {key: deployed} | ({f"{key}/case_control": ""} if deployed else {})
        for name, prefix in prefixes.items():
            people, facts = read_people(tables[prefix + "cohort"], ["test", "external"]), {}
            if key != "test":
                seen = self._in_development(population, people, tables, prefix, development)
                if seen.any() or study.shares_ids(population):
                    people, facts = people.filter(~seen), {"overlap_left_out": int(seen.sum())}
                    weights = pa.array(weights_of(people, counts := stands_for(people)) * counts)
                    people = people.drop_columns("weight").append_column("weight", weights)
            own = with_prefix(tables, prefix)
            examples = to_examples(self.predictor.encoder, people, own)
            people = with_existing_scores(people, own, study.existing_scores)
            sizes = {"rows": len(examples), "cases": int(examples.labels.sum())}
            if is_sample(people):
                sizes["sample_of_about"] = int(round(stands_for(people).sum(), -2))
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
        same_ids = self.predictor.study.shares_ids(population)
        if (known := if_at_hand(development, required=same_ids)) is None:
            return np.zeros(len(people), bool)
        by_history = overlap.by_history(people, *(t[prefix + SIGNATURES] for t in (tables, known)))
        ours, theirs = tables["patients"], known["patients"]
        by_id = overlap.by_id(people, ours, theirs, same_ids)
        study = self.predictor.study
        if study.design.cohort and not study.populations[population].cohort:
            others_too = overlap.by_id(people, ours, theirs, same_ids=True) & ~by_id
            if others_too.any() and not study.populations[study.development].cohort:
                raise InputError(
                    f"Ids in `design.cohort` stand for one patient in '{population}' and for "
                    f"another in '{study.development}'. Give '{population}' a `cohort` of its own."
                )
        return by_history | by_id

    def reencode(self, rows: pa.Table, tables: Tables, engine: Engine) -> Examples:
        study, cohort = self.predictor.study, stages.deployed(sampled(tables))["cohort"]
        features = FeatureStage(study, engine, cohort, tables, Span()).inputs()
        return to_examples(self.predictor.encoder, rows, features)

    def baselines(self, tested: EvaluationSet) -> Mapping[str, Scores]:
        return baseline_scores(self.predictor.folder / "encoder", tested.rows)

    def split_keys(self, rows: pa.Table) -> pa.ChunkedArray:
        return rows["patient_id"]
