"""A labelled population's tables, as one trained model reads them."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping

import pyarrow as pa

from pipeline_lib.errors import InputError
from pipeline_lib.evaluation.assessment import EvaluationSet
from pipeline_lib.evaluation.metrics import Scores
from pipeline_lib.runtime.engines import Engine
from pipeline_lib.runtime.tables import Tables
from pipeline_lib.training.examples import Examples

log = logging.getLogger(__name__)


def if_at_hand(development: Callable[[], Tables], required: bool) -> Tables | None:
    """A model may be measured where its training files are not."""
    try:
        return development()
    except InputError as error:
        if required:
            raise
        log.warning("warning: overlap with the development population is unknown: %s", error)
        return None


class Evaluator(ABC):
    @abstractmethod
    def evaluation_sets(
        self, population: str, tables: Tables, development: Callable[[], Tables]
    ) -> dict[str, EvaluationSet]: ...

    @abstractmethod
    def reencode(self, rows: pa.Table, tables: Tables, engine: Engine) -> Examples:
        """The rows of another model's evaluation set, with this model's features."""

    @abstractmethod
    def split_keys(self, rows: pa.Table) -> pa.ChunkedArray:
        """For rows of an evaluation set: what their split is a hash of."""

    def baselines(self, tested: EvaluationSet) -> Mapping[str, Scores]:
        """By name: what a model is compared with on every leaderboard."""
        return {}

    def leak_problems(self, development: Tables, evaluated: pa.Table) -> list[str]:
        """Why no model of these records may be promoted, however well it scores."""
        return []
