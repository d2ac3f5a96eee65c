"""The labels that records were given in the end, beside those that the model gave them."""

import re
from collections.abc import Sequence
from datetime import date
from functools import reduce

import numpy as np
import pyarrow as pa
from pyspark.sql import functions as F

from pipeline_lib.errors import Refusal
from pipeline_lib.evaluation.label_scores import LabelScores
from pipeline_lib.interfaces.encoder import Encoder
from pipeline_lib.interfaces.follow_up import Batch, FollowUp, Outcomes
from pipeline_lib.notes.features.labels import numbered, with_only
from pipeline_lib.notes.features.lexicon import Lexicon
from pipeline_lib.notes.label_columns import labels_listed
from pipeline_lib.notes.study import NotesStudy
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
        encoder: Encoder,
        population: str,
        batch: Batch,
        published: Sequence[Table],
        engine: Engine,
        as_of: date | None,
    ) -> Outcomes | str:
        study = trained
        assert isinstance(study, NotesStudy) and isinstance(encoder, Lexicon)
        settings = study.populations[population]
        if not settings.id and re.fullmatch(r".+\.\w+:\d+", _first_id(published[0])):
            raise Refusal(
                "These records were scored by their row in a file, which may since have changed. "
                "Give the population an `id` column, and score it again."
            )
        records = engine.read(ingest(records_source(settings, encoder.several), engine).path)
        if as_of:
            records = records.where(F.col("date").isNull() | (F.col("date") < F.lit(as_of)))
        # An id that stands for several labels says nothing.
        truth = records.groupBy("id").agg(
            F.min("label").alias("truth"), F.max("label").alias("last")
        )
        truth = truth.where(F.col("truth") == F.col("last"))
        scored = reduce(
            lambda one, other: one.union(other), [engine.read(one.path) for one in published]
        )
        scored = scored.where(F.col("model_version") == batch.version).distinct()
        joined = scored.join(truth, "id").select("id", "truth", "labels", *GUESSES)
        if not (labelled := joined.count()):
            return "None of the records that were scored has a label yet."
        drawn = position_of(F.md5("id")) / 2**32 < MAX_RECORDS / labelled
        rows = to_arrow(joined.where(drawn)).sort_by("id")
        reader, waiting = encoder.label_reader(settings), scored.count() - labelled
        truth = reader.labelled(pa.table({"label": rows["truth"]}))
        rows, truth = (one.filter(truth["label"].is_valid()) for one in (rows, truth))
        if encoder.several and study.labels.restricted:
            truth = with_only(truth, encoder.labels, several=True)
        words = "Some records have no label yet." if waiting else "Every record has its label."
        if labelled > MAX_RECORDS:
            words += f" A sample of the {labelled:,} that have one is judged."
        return Outcomes(
            _as_scores(rows, truth["labels"].combine_chunks(), encoder),
            rows["id"].combine_chunks(),
            {"rows": len(rows), "excluded": {UNLABELLED: waiting} if waiting else {}},
            not waiting,
            words,
            study.metric_names.headline,
            len(rows),
        )


def _first_id(scores: Table) -> str:
    return open_dataset(scores.path).head(1, ["id"])["id"][0].as_py()


def _as_scores(rows: pa.Table, truth: pa.ListArray, encoder: Lexicon) -> LabelScores:
    """Only which labels were given, and in what order, is judged."""
    places = {label: at for at, label in enumerate(encoder.labels)}
    ranks = np.zeros((len(rows), len(places)), np.float32)
    for place, column in enumerate(["labels"] if encoder.several else GUESSES):
        for row, cell in enumerate(rows[column].to_pylist()):
            if not cell:
                continue
            for label in labels_listed(cell) if encoder.several else [cell]:
                if (at := places.get(normalise_label(label))) is None:
                    raise Refusal("These scores have labels that this version cannot give.")
                ranks[row, at] = 0.5**place
    unseen = sorted(set(truth.flatten().to_pylist()) - places.keys())
    labels = numbered(truth, [*places, *unseen], encoder.several)
    return encoder.scores(labels, ranks, np.ones(len(rows)))
