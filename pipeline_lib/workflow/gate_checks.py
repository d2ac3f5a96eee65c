"""Measures a version for the gate: alone, and beside the champion."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
from pyspark.sql import functions as F

from pipeline_lib.evaluation import gate
from pipeline_lib.evaluation.assessment import Assessment, EvaluationSet
from pipeline_lib.evaluation.gate import Check
from pipeline_lib.kind import Kind, kind_of
from pipeline_lib.runtime.engines import Engine, embedded_engine
from pipeline_lib.serving.predictor import Predictor
from pipeline_lib.training.splits import split_of
from pipeline_lib.workflow.run_state import RunState


@dataclass(frozen=True)
class GateChecks:
    state: RunState
    new: Predictor

    @cached_property
    def kind(self) -> Kind:
        return kind_of(self.state.study)

    def _set_of(self, population: str) -> EvaluationSet:
        tables = self.state.tables
        sets = self.kind.evaluation_sets(
            self.new.encoder,
            population,
            tables[population],
            lambda: tables[self.state.study.development],
        )
        return sets[self.kind.evaluation_key(population)]

    @cached_property
    def _first_set(self) -> EvaluationSet:
        return self._set_of(self.state.study.evaluated_populations[0])

    def alone(self) -> list[Check]:
        study, tested = self.state.study, self._first_set
        where, rules = self.kind.evaluation_key(study.evaluated_populations[0]), study.promotion
        scores = {gate.CHALLENGER: self.new.scores(tested.examples)}
        assessment = Assessment(tested, scores, study.bootstrap, study.seed)
        checks = [gate.beats_chance(assessment, where)] if rules.beat_chance else []
        checks.append(gate.enough_cases(tested, where, rules.min_cases))
        # Observed / expected would tell a masked count of cases.
        if rules.calibrated and checks[-1].passed:
            checks += gate.calibration(assessment, where)
        leak_problems = self.kind.leak_problems(self.state.tables[study.development], tested.rows)
        return checks + [Check(False, reason) for reason in leak_problems]

    def beside(self, champion: Predictor) -> Check:
        """On the first population with enough patients whom neither model was trained on."""
        study, kind = self.state.study, self.kind
        if champion.study.kind != study.kind:
            return Check(False, f"the champion is a model of kind {champion.study.kind}")
        if difference := champion.study.other_question(study):
            return Check(True, f"the champion predicts {difference}, and so is no rival")
        with embedded_engine(self.state.workspace) as engine:
            for at, population in enumerate(study.evaluated_populations):
                tested = self._set_of(population) if at else self._first_set
                if population in (study.development, champion.study.development):
                    tested = tested.where(self._is_new_to(champion, population, tested, engine))
                if gate.cases_in(tested) < max(study.promotion.min_cases, 1):
                    continue
                theirs = kind.reencode(champion, tested.rows, self.state.tables[population], engine)
                scores = {
                    gate.CHALLENGER: self.new.scores(tested.examples),
                    gate.CHAMPION: champion.scores(theirs),
                }
                return gate.no_worse(
                    Assessment(tested, scores, study.bootstrap, study.seed),
                    kind.evaluation_key(population),
                    kind.HEADLINE[0],
                    study.promotion.tolerance,
                )
        return Check(False, "too few cases are new to both it and the champion to compare them")

    def _is_new_to(
        self, champion: Predictor, population: str, tested: EvaluationSet, engine: Engine
    ) -> np.ndarray:
        study, split = self.state.study, champion.study.split
        if population == study.development and split.membership == study.split.membership:
            return np.ones(len(tested.rows), bool)
        keys = pa.table({"key": self.kind.split_keys(tested.rows), "row": range(len(tested.rows))})
        frame = engine.spark.createDataFrame(keys)
        rows = frame.where(split_of(F.col("key"), split, "development") == "test").toArrow()["row"]
        return np.isin(np.arange(len(keys)), rows)
