"""Joins scores that were published to what has been recorded since."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Any, NamedTuple

import pyarrow as pa

from pipeline_lib.evaluation.metrics import Scores
from pipeline_lib.interfaces.encoder import Encoder
from pipeline_lib.runtime.engines import Engine
from pipeline_lib.runtime.storage import AnyPath
from pipeline_lib.runtime.tables import Summary, Table
from pipeline_lib.sources.source import Source
from pipeline_lib.study.base import BaseStudy


class Batch(NamedTuple):
    """Scores that are judged together."""

    version: int
    period: str


@dataclass(frozen=True)
class Outcomes:
    scores: Scores
    groups: pa.Array  # that are resampled whole
    facts: Summary  # `rows`, any `cases`, and who is `excluded`
    is_final: bool
    progress: str  # in words: how far the follow-up has come
    metrics: list[str]  # those that mean something at this point
    evidence: float  # the cases or records that there are, or should be, to judge on
    further: dict[str, Any] = field(default_factory=dict)  # figures that tell no count


class FollowUp(ABC):
    @abstractmethod
    def source(self, file: AnyPath) -> Source: ...

    @abstractmethod
    def batches(self, file: AnyPath, scores: Table) -> set[Batch]: ...

    @abstractmethod
    def outcomes(
        self,
        trained: BaseStudy,
        encoder: Encoder,
        population: str,
        batch: Batch,
        published: Sequence[Table],
        engine: Engine,
        as_of: date | None,
    ) -> Outcomes | str:
        """Or why there are none yet."""
