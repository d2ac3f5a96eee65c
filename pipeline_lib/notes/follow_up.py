"""The labels that records were given in the end, beside those that the model gave them."""

import re
from collections.abc import Sequence
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import functions as F

from pipeline_lib.errors import Refusal
from pipeline_lib.evaluation.metrics import LabelScores
from pipeline_lib.interfaces.follow_up import Batch, FollowUp, Outcomes
from pipeline_lib.notes.study import NotesStudy
from pipeline_lib.readers.values import map_distinct
from pipeline_lib.runtime.arrow_frames import to_arrow
from pipeline_lib.runtime.engines import Engine
from pipeline_lib.runtime.storage import AnyPath, open_dataset
from pipeline_lib.runtime.tables import Table
from pipeline_lib.runtime.tallies import tally
from pipeline_lib.sources.ingest.stage import ingest
from pipeline_lib.sources.notes.records import records_source
from pipeline_lib.sources.source import Source
from pipeline_lib.sources.tables.scores import published_labels
from pipeline_lib.study.base import BaseStudy
from pipeline_lib.terminology.labels import normalise_label
from pipeline_lib.training.splits import position_of

GUESSES = ["label", "label_2", "label_3"]
MAX_RECORDS = 50_000  # of more, a sample is judged
UNLABELLED = "no label yet, or no longer among the records"


class NotesFollowUp(FollowUp):
    def source(self, file: AnyPath) -> Source:
        return published_labels(str(file))

    def batches(self, file: AnyPath, scores: Table) -> set[Batch]:
        versions = tally(open_dataset(scores.path), ["model_version"])["model_version"]
        return {Batch(version, file.name) for version in versions.to_pylist()}

    def outcomes(
        self,
        trained: BaseStudy,
        population: str,
        batch: Batch,
        published: Sequence[Table],
        engine: Engine,
        as_of: date | None,
    ) -> Outcomes | str:
        study, scores = trained, published[0]
        assert isinstance(study, NotesStudy)
        settings = study.populations[population]
        if not settings.id and re.fullmatch(r".+\.\w+:\d+", _first_id(scores)):
            raise Refusal(
                "These records were scored by their row in a file, which may since have changed. "
                "Give the population an `id` column, and score it again."
            )
        records = engine.read(ingest(records_source(settings), engine).path)
        if as_of:
            records = records.where(F.col("date").isNull() | (F.col("date") < F.lit(as_of)))
        # An id that stands for several labels says nothing.
        truth = records.groupBy("id").agg(
            F.min("label").alias("truth"), F.max("label").alias("last")
        )
        truth = truth.where(F.col("truth") == F.col("last"))
        scored = engine.read(scores.path).where(F.col("model_version") == batch.version)
        joined = scored.join(truth, "id").select("id", "truth", *GUESSES)
        if not (labelled := joined.count()):
            return "None of the records that were scored has a label yet."
        drawn = position_of(F.md5("id")) / 2**32 < MAX_RECORDS / labelled
        rows = to_arrow(joined.where(drawn)).sort_by("id")
        renamed = map_distinct(
            rows["truth"].combine_chunks(), lambda x: settings.label_map.get(x, x), pa.string()
        )
        rows, waiting = rows.set_column(1, "truth", renamed), scored.count() - labelled
        rows = rows.filter(renamed.is_valid())
        return Outcomes(
            _as_scores(rows),
            rows["id"].combine_chunks(),
            {"rows": len(rows), "excluded": {UNLABELLED: waiting} if waiting else {}},
            not waiting,
            "Some records have no label yet." if waiting else "Every record has its label.",
            study.HEADLINE,
            len(rows),
        )


def _first_id(scores: Table) -> str:
    return open_dataset(scores.path).head(1, ["id"])["id"][0].as_py()


def _as_scores(rows: pa.Table) -> LabelScores:
    """Only the order of the first three labels was published, and only that is judged."""
    guesses = [map_distinct(rows[n].combine_chunks(), normalise_label, "str") for n in GUESSES]
    classes = pc.unique(pa.concat_arrays(guesses)).drop_null()
    ranks = np.zeros((len(rows), len(classes)), np.float32)
    for place, guess in enumerate(guesses):
        given = np.flatnonzero(guess.is_valid())
        ranks[given, pc.index_in(guess.drop_null(), classes).to_numpy()] = 0.5**place
    known = pc.unique(pa.concat_arrays([classes, rows["truth"].combine_chunks()]))
    return LabelScores(pc.index_in(rows["truth"], known).to_numpy().astype(np.int64), ranks)
