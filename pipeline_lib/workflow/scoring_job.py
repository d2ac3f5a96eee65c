"""What the engine's workers run: one version of the model, over Arrow batches."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pydantic_core import to_json
from pyspark.sql import DataFrame
from pyspark.sql.pandas.types import from_arrow_schema

from pipeline_lib.evaluation.drift import Profile, added
from pipeline_lib.kinds.serving import load_predictor
from pipeline_lib.kinds.stages import scorer_for
from pipeline_lib.runtime.engines import Engine
from pipeline_lib.runtime.storage import AnyPath, open_dataset
from pipeline_lib.runtime.tallies import batches_of
from pipeline_lib.serving.predictor import Predictor
from pipeline_lib.study.base import BaseStudy
from pipeline_lib.training.plugins import REGISTERED

VERSION = pa.field("model_version", pa.int32())


@lru_cache(maxsize=1)
def _predictor_in(folder: AnyPath) -> Predictor:
    """Once in each worker process."""
    return load_predictor(folder)


@dataclass(frozen=True)
class ScoringJob:
    study: BaseStudy
    scores: pa.Schema
    folder: AnyPath
    version: int
    population: str
    reasons: int
    plugins: dict[str, Any]  # a worker has not made the call that registered these

    @property
    def schema(self) -> pa.Schema:
        reasons = [pa.field("reasons", pa.string())] if self.reasons else []
        return pa.schema([*self.scores, *reasons, VERSION])

    def __call__(self, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for name, plugin in self.plugins.items():
            REGISTERED.setdefault(name, plugin)
        for batch in filter(len, batches):
            scorer = scorer_for(_predictor_in(self.folder).on_populations_of(self.study))
            scores, profile = scorer.score(pa.table(batch), self.population, self.reasons)
            versions = pa.repeat(pa.scalar(self.version, VERSION.type), len(scores))
            # The batch's profile rides on its first row, so a retried task cannot count twice.
            text = to_json(
                {name: list(map(float, bins)) for name, bins in profile.items()}
            ).decode()
            riding = pa.array([text] + [None] * (len(scores) - 1))
            yield from (
                scores.append_column(VERSION, versions)
                .append_column("profile", riding)
                .to_batches()
            )

    def write(self, engine: Engine, parts: list[DataFrame], folder: AnyPath) -> None:
        schema = from_arrow_schema(self.schema.append(pa.field("profile", pa.string())))
        engine.write_parts([rows.mapInArrow(self, schema) for rows in parts], folder)

    def read(self, folder: AnyPath) -> Iterator[pa.Table]:
        batches = batches_of(open_dataset(folder), self.schema.names)
        return (batch.cast(self.schema) for batch in batches)


def totals(scores: AnyPath) -> tuple[int, float, Profile]:
    """How many they are, their mean unknown share, and their profile."""
    rows, unknown, profile = 0, 0.0, added([])
    for batch in batches_of(open_dataset(scores), ["unknown_share", "profile"]):
        rows += len(batch)
        unknown += pc.sum(batch["unknown_share"], min_count=0).as_py()
        profile = added([profile, *map(json.loads, batch["profile"].drop_null().to_pylist())])
    return rows, unknown / max(rows, 1), profile
