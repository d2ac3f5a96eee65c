"""Several models, measured side by side on one set of examples."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Generic

import numpy as np
import pyarrow as pa

from pipeline_lib.evaluation.bootstrap import Resamples, resample
from pipeline_lib.evaluation.metrics import Metrics, Scores
from pipeline_lib.runtime.tables import Summary
from pipeline_lib.training.examples import Examples, InputsT_co


@dataclass(frozen=True)
class EvaluationSet(Generic[InputsT_co]):
    examples: Examples[InputsT_co]
    rows: pa.Table  # of the cohort or the corpus, in the examples' order
    facts: Summary  # its size, and what was left out or unknown
    part_of: tuple[str, np.ndarray] | None = None  # an earlier set, and which of its examples

    def where(self, mask: np.ndarray) -> "EvaluationSet[InputsT_co]":
        """The facts stay those of the whole."""
        return EvaluationSet(self.examples.where(mask), self.rows.filter(mask), self.facts)


@dataclass(frozen=True)
class Assessment(Generic[InputsT_co]):
    on: EvaluationSet[InputsT_co]
    scores: Mapping[str, Scores]
    bootstrap: int
    seed: int

    @cached_property
    def resamples(self) -> Resamples:
        statistics = {model: scores.resampled for model, scores in self.scores.items()}
        count = self.bootstrap if len(self.on.examples) else 0
        return resample(statistics, self.on.examples.groups, count, self.seed)

    @cached_property
    def metrics(self) -> dict[str, Metrics]:
        return {model: scores.metrics() for model, scores in self.scores.items()}

    def gain(self, model: str, other: str, metric: str) -> dict[str, float]:
        """The paired difference and its interval. Empty if it is not estimable."""
        ours, theirs = (self.metrics[name][metric] for name in (model, other))
        interval = self.resamples.difference(model, other, metric)
        if ours is None or theirs is None or interval is None:
            return {}
        return {metric: ours - theirs, f"{metric}_low": interval[0], f"{metric}_high": interval[1]}

    def intervals(self, model: str) -> dict[str, float]:
        return self.resamples.intervals(model, self.metrics[model])
