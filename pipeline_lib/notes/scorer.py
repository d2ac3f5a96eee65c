"""Labels for the records of a scoring corpus."""

from dataclasses import dataclass

import pyarrow as pa
from pyspark.sql import DataFrame

from pipeline_lib.evaluation.drift import Profile
from pipeline_lib.interfaces.scorer import Scorer
from pipeline_lib.notes.features.readings import Notes
from pipeline_lib.notes.phrases import top_phrases
from pipeline_lib.notes.predictor import NotesPredictor
from pipeline_lib.runtime.engines import Engine
from pipeline_lib.runtime.tables import Summary, Tables
from pipeline_lib.sources.validation import HARMLESS


@dataclass(frozen=True)
class NotesScorer(Scorer):
    RANKED_BY = "probability"

    predictor: NotesPredictor

    @property
    def schema(self) -> pa.Schema:
        return self.predictor.schema.insert(0, pa.field("id", pa.string()))

    def rows_to_score(
        self, engine: Engine, tables: Tables, reasons: bool
    ) -> tuple[list[DataFrame], Summary]:
        causes = tables["records"].summary["dropped"] | tables["corpus"].summary["excluded"]
        left_out = {why: rows for why, rows in causes.items() if rows and why not in HARMLESS}
        rows = engine.read(tables["corpus"].path).select("id", "text", "tokens", "contexts")
        return [rows], {"not_scored": left_out}

    def score(self, rows: pa.Table, population: str, reasons: int) -> tuple[pa.Table, Profile]:
        predictor = self.predictor
        inputs = predictor.encoder.encode(Notes.of(rows))
        probabilities = predictor.probabilities(inputs)
        labels = predictor.predictions(inputs, probabilities)
        scores = labels.add_column(0, "id", rows["id"]).cast(self.schema)
        if reasons:
            scores = scores.append_column("reasons", top_phrases(predictor, rows, reasons))
        return scores, predictor.encoder.profile(inputs, probabilities)

    def explain(
        self, population: str, tables: Tables, identity: str, engine: Engine, title: str
    ) -> tuple[Summary, bytes]:
        from pipeline_lib.notes.report.record import explain

        return explain(self.predictor, population, tables, identity, title)
