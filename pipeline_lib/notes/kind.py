"""Notes studies, as the shared workflow sees them."""

from collections.abc import Callable, Mapping
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame

from pipeline_lib.engine import Engine
from pipeline_lib.errors import InputError
from pipeline_lib.kind import EvaluationSet, Kind, Tables
from pipeline_lib.notes import scoring, stages
from pipeline_lib.notes.dictionary import read_terms
from pipeline_lib.notes.features import DICTIONARY_FILE, Lexicon
from pipeline_lib.sources.records import records_source
from pipeline_lib.sources.source import HARMLESS, Source, value_counts
from pipeline_lib.sources.values import flags
from pipeline_lib.study.models import NetworkSettings
from pipeline_lib.study.notes import NotesStudy
from pipeline_lib.training.examples import Examples, Folds, make_folds
from pipeline_lib.workspace import Summary, Table

if TYPE_CHECKING:
    from pipeline_lib.predictor import Predictor

# Fewer validation records than this cannot tell models apart.
ENOUGH_RECORDS = 100
SEEN = ["train", "validation"]


class NotesKind(Kind):
    LEARNERS: ClassVar = {
        "cnn": "pipeline_lib.notes.networks:CnnLearner",
        "ngram": "pipeline_lib.notes.ngram:NgramLearner",
    }
    HEADLINE: ClassVar = ["accuracy", "macro_f1", "weighted_f1", "weighted_precision"]
    SCORES = scoring.SCORES
    study: NotesStudy

    def sources(self, population: str) -> list[Source]:
        return [records_source(self.study.populations[population])]

    def survey(self, population: str, rows: Mapping[str, pa.Table], whole: bool) -> Summary:
        records = rows["records"]
        return {
            "labels": len(value_counts(records["label"])),
            "unlabelled": records["label"].null_count,
            "median_characters": int(np.median(pc.utf8_length(records["text"]))),
            "dictionary_terms": len(read_terms(self.study.dictionary or [])),
        }

    def build(self, population: str, engine: Engine, as_of: date | None) -> dict[str, Table]:
        return stages.build(self.study, population, engine, as_of)

    def describe(self, tables: Tables) -> str:
        summary = tables["corpus"].summary
        sizes = ", ".join(f"{rows:,} {split}" for split, rows in summary["splits"].items())
        left_out = [f"left out: {n:,} {reason}" for reason, n in summary["excluded"].items() if n]
        return "\n".join([f"records: {sizes}; {summary['unlabelled']:,} unlabelled", *left_out])

    def require_complete(self, population: str, tables: Tables) -> None:
        """A record stands alone, so there is no window that could be incomplete."""

    def fit_encoder(self, tables: Tables) -> Lexicon:
        from pipeline_lib.notes.vectors import fit_vectors

        train = _read(tables, ["train"])
        classes = sorted(value_counts(train["label"]))
        if len(classes) < 2:
            raise self._too_few(tables)
        # Shuffled, since word2vec would otherwise learn last, and least, from the end of the order.
        shuffled = np.random.default_rng(self.study.seed).permutation(len(train))
        needed = any(isinstance(model, NetworkSettings) for model in self.study.models.values())
        tokens = train["tokens"].combine_chunks().take(shuffled)
        words, vectors = fit_vectors(tokens, self.study.vectors, self.study.seed, needed)
        return Lexicon(classes, tables["dictionary"].read()["term"].to_pylist(), words, vectors)

    def load_encoder(self, folder: Path) -> Lexicon:
        return Lexicon.load(folder)

    def folds(self, encoder: Lexicon, tables: Tables) -> Folds:
        examples, _ = _examples(encoder, _read(tables, SEEN))
        examples = examples.where(examples.labels < len(encoder.classes))
        few = bool(examples.in_split("validation").sum() < ENOUGH_RECORDS)
        folds = make_folds(examples, examples, few, self.study.seed)
        if not folds.trainable:
            raise self._too_few(tables)
        return folds

    def _too_few(self, tables: Tables) -> InputError:
        column = self.study.populations[self.study.development].label
        return InputError(
            f"Training needs several records of at least two labels. Check the column '{column}'.\n"
            + self.describe(tables)
        )

    def evaluation_sets(
        self, encoder: Lexicon, population: str, tables: Tables, development: Callable[[], Tables]
    ) -> dict[str, EvaluationSet]:
        def as_set(corpus: pa.Table, **facts: int) -> EvaluationSet:
            examples, unknown = _examples(encoder, corpus)
            named = {"unknown_labels": unknown} if unknown else {}
            return EvaluationSet(examples, {"rows": len(examples)} | named | facts)

        key, corpus = self.evaluation_key(population), _read(tables, ["test", "external"])
        if key == "test":
            return {key: as_set(corpus)}
        facts, populations = {}, self.study.populations
        if populations[population].shares_ids_with(populations[self.study.development]):
            known = development()["corpus"].read(["patient"])["patient"].drop_null()
            overlap = flags(pc.is_in(corpus["patient"], known).combine_chunks())
            corpus, facts = corpus.filter(~overlap), {"overlap_left_out": int(overlap.sum())}
        seen = development()["corpus"].read(["text"], filters=pc.field("split").isin(SEEN))["text"]
        unseen = corpus.filter(pc.invert(pc.is_in(corpus["text"], seen)))
        return {key: as_set(corpus, **facts), f"{key}/unseen_texts": as_set(unseen)}

    def metrics(self, labels: np.ndarray, probabilities: np.ndarray) -> dict[str, float | None]:
        from pipeline_lib.evaluation.metrics import label_metrics

        return label_metrics(labels, probabilities)

    def pinned_to(self, encoder_folder: Path) -> NotesStudy:
        return self.study.model_copy(update={"dictionary": [str(encoder_folder / DICTIONARY_FILE)]})

    def to_score(self, engine: Engine, tables: Tables) -> tuple[DataFrame, Summary]:
        reasons = tables["records"].summary["dropped"] | tables["corpus"].summary["excluded"]
        left_out = {
            reason: rows for reason, rows in reasons.items() if rows and reason not in HARMLESS
        }
        rows = engine.read(tables["corpus"].path).select("id", "text", "tokens")
        return rows, {"not_scored": left_out}

    def score(self, predictor: "Predictor", rows: pa.Table) -> pa.Table:
        return scoring.score(predictor, rows)

    def predict(self, predictor: "Predictor", raw: pd.DataFrame) -> pd.DataFrame:
        return scoring.predict(predictor, raw, self.study.populations[self.study.development])

    def interface(self) -> tuple[pd.DataFrame, list[str], pa.Schema]:
        columns = self.study.populations[self.study.development].text_columns
        return pd.DataFrame({name: ["示例文本"] for name in columns}), columns, scoring.PREDICTIONS


def _read(tables: Tables, splits: list[str]) -> pa.Table:
    """Some splits of the corpus, in an order that owes nothing to the files'."""
    corpus = tables["corpus"].read(filters=pc.field("split").isin(splits))
    return corpus.sort_by([(name, "ascending") for name in ("text", "id", "label")])


def _examples(encoder: Lexicon, corpus: pa.Table) -> tuple[Examples, dict[str, int]]:
    """The labelled records, and how many carry each label that training never saw."""
    corpus = corpus.filter(corpus["label"].is_valid())
    columns = {name: corpus[name].combine_chunks() for name in corpus.column_names}
    counts = sorted(value_counts(columns["label"]).items())
    unknown = {label: rows for label, rows in counts if label not in encoder.classes}
    labels = pc.index_in(columns["label"], pa.array([*encoder.classes, *unknown]))
    examples = Examples(
        encoder.encode(columns["text"], columns["tokens"]),
        labels.to_numpy().astype(np.int64),
        pc.coalesce(columns["patient"], columns["text"]),
        columns["split"],
    )
    return examples, unknown
