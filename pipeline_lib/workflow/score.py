"""Scores a population in Spark, over Arrow batches."""

from collections.abc import Iterator
from datetime import date
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyspark.sql.pandas.types import from_arrow_schema

from pipeline_lib.engine import Engine
from pipeline_lib.predictor import Predictor
from pipeline_lib.study.load import Study
from pipeline_lib.workflow.build import build_populations
from pipeline_lib.workflow.output import check_destination, publish
from pipeline_lib.workflow.registered import registered_model

VERSION = pa.field("model_version", pa.int32())


@lru_cache(maxsize=1)
def _predictor_in(folder: Path) -> Predictor:
    """Once in each worker process."""
    return Predictor(folder)


def _score_batches(
    folder: Path, version: int, batches: Iterator[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    predictor = _predictor_in(folder)
    for batch in filter(len, batches):
        scores = predictor.kind.score(predictor, pa.table(batch))
        versions = pa.repeat(pa.scalar(version, VERSION.type), len(scores))
        yield from scores.append_column(VERSION, versions).to_batches()


def score_population(
    study: Study, population: str, wanted: str, out: Path, engine: Engine, as_of: date | None
) -> dict[str, Any]:
    workspace = engine.workspace
    with (
        registered_model(study, wanted, workspace, population, "scoring") as model,
        workspace.scratch() as scratch,
    ):
        kind = model.kind
        check_destination(out, kind.study)
        tables = build_populations(kind, [population], engine, as_of)[population]
        kind.require_complete(population, tables)
        rows, facts = kind.to_score(engine, tables)
        schema = kind.SCORES.append(VERSION)
        score = partial(_score_batches, model.predictor.folder, model.version)
        engine.write(rows.mapInArrow(score, from_arrow_schema(schema)), scratch / "scores")
        shares = pq.read_table(scratch / "scores", columns=["unknown_share"], partitioning=None)
        publish(scratch / "scores", schema, out)
    return {
        "out": str(out.absolute()),
        "model": model.predictor.name,
        "model_version": model.version,
        "scored": len(shares),
        "unknown_share": pc.mean(shares["unknown_share"]).as_py(),
    } | facts
