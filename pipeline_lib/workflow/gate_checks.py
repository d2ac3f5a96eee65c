"""Measures a version for the gate: alone, and beside the champion."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
from pyspark.sql import functions as F

from pipeline_lib.evaluation import gate
from pipeline_lib.evaluation.assessment import Assessment, EvaluationSet
from pipeline_lib.evaluation.gate import Check
from pipeline_lib.evaluation.metrics import Scores
from pipeline_lib.interfaces.evaluator import Evaluator
from pipeline_lib.kinds.stages import evaluator_for
from pipeline_lib.runtime.arrow_frames import to_arrow
from pipeline_lib.runtime.engines import Engine
from pipeline_lib.serving.predictor import Predictor
from pipeline_lib.training.splits import split_of
from pipeline_lib.workflow.run_state import RunState


@dataclass(frozen=True)
class GateChecks:
    state: RunState
    new: Predictor
    engine: Engine

    @cached_property
    def _evaluator(self) -> Evaluator:
        return evaluator_for(self.new.on_populations_of(self.state.study))

    def _scored(self, population: str) -> tuple[EvaluationSet, Scores]:
        tables = self.state.tables
        sets = self._evaluator.evaluation_sets(
            population,
            tables[population],
            lambda: tables[self.state.study.development],
        )
        tested = sets[self.state.study.evaluation_key(population)]
        return tested, self.new.scores(tested.examples)

    @cached_property
    def _first_set(self) -> tuple[EvaluationSet, Scores]:
        return self._scored(self.state.study.evaluated_populations[0])

    def alone(self) -> list[Check]:
        study, (tested, ours) = self.state.study, self._first_set
        where, rules = study.evaluation_key(study.evaluated_populations[0]), study.promotion
        scores = {**self._evaluator.baselines(tested), gate.CHALLENGER: ours}
        assessment = Assessment(tested, scores, study.bootstrap, study.seed)
        checks = [gate.beats_chance(assessment, where)] if rules.beat_chance else []
        checks += gate.matches_age_and_sex(assessment, where) if rules.match_age_sex else []
        checks.append(gate.enough_cases(tested, where, rules.min_cases))
        # Observed / expected would tell a masked count of cases.
        if rules.calibrated and checks[-1].passed:
            checks += gate.calibration(assessment, where)
        leaks = self._evaluator.leak_problems(self.state.tables[study.development], tested.rows)
        return checks + [Check(False, reason) for reason in leaks]

    def beside(self, champion: Predictor) -> Check:
        """On the first population with enough patients whom neither model was trained on."""
        study = self.state.study
        if champion.study.kind != study.kind:
            return Check(False, f"the champion is a model of kind {champion.study.kind}")
        if difference := champion.study.other_question(study):
            return Check(True, f"the champion predicts {difference}, and so is no rival")
        for at, population in enumerate(study.evaluated_populations):
            if unread := champion.study.columns_unread_by(study, population):
                return Check(
                    False,
                    f"the champion reads the column {unread[0]} and the study does not, so "
                    "they cannot be compared; `cohortline promote` decides by hand",
                )
            tested, ours = self._scored(population) if at else self._first_set
            if population in (study.development, champion.study.development):
                unseen = self._is_new_to(champion, population, tested)
                tested, ours = tested.where(unseen), ours.take(unseen)
            if gate.cases_in(tested) < max(study.promotion.min_cases, 1):
                continue
            theirs = evaluator_for(champion).reencode(
                tested.rows, self.state.tables[population], self.engine
            )
            scores = {
                gate.CHALLENGER: ours,
                gate.CHAMPION: champion.scores(theirs),
            }
            return gate.no_worse(
                Assessment(tested, scores, study.bootstrap, study.seed),
                study.evaluation_key(population),
                study.metric_names.headline[0],
                study.promotion.tolerance,
            )
        return Check(False, "too few cases are new to both it and the champion to compare them")

    def _is_new_to(self, champion: Predictor, population: str, tested: EvaluationSet) -> np.ndarray:
        study, split = self.state.study, champion.study.split
        if population == study.development and split.membership == study.split.membership:
            return np.ones(len(tested.rows), bool)
        keys = pa.table(
            {"key": self._evaluator.split_keys(tested.rows), "row": range(len(tested.rows))}
        )
        frame = self.engine.frame(keys)
        rows = to_arrow(frame.where(split_of(F.col("key"), split, "development") == "test"))["row"]
        return np.isin(np.arange(len(keys)), rows)
