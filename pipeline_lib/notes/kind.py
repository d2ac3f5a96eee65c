"""Notes studies, as the shared workflow sees them."""

import logging
from collections.abc import Callable, Mapping
from datetime import date
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame

from pipeline_lib.errors import InputError
from pipeline_lib.evaluation.assessment import EvaluationSet
from pipeline_lib.evaluation.drift import Profile
from pipeline_lib.evaluation.metrics import LabelScores
from pipeline_lib.kind import Kind, Tables
from pipeline_lib.notes import scoring
from pipeline_lib.notes.corpus import stages
from pipeline_lib.notes.corpus.dictionary import read_terms
from pipeline_lib.notes.corpus.leaks import (
    MAX_SHARE_NAMED,
    label_problems,
    share_naming_their_label,
)
from pipeline_lib.notes.features.examples import (
    choose_classes,
    down_sampled,
    groups_of,
    in_development,
    patients_of,
    read_corpus,
    to_examples,
)
from pipeline_lib.notes.features.lexicon import DICTIONARY_FILE, Lexicon
from pipeline_lib.privacy import MIN_PATIENTS, as_text, masked
from pipeline_lib.readers.values import to_mask, value_counts
from pipeline_lib.runtime.engines import Engine
from pipeline_lib.runtime.storage import AnyPath
from pipeline_lib.runtime.tables import Summary, Table
from pipeline_lib.sources.ingest.cleaning import KEPT, CleanedSource
from pipeline_lib.sources.notes.records import records_source
from pipeline_lib.sources.source import Source
from pipeline_lib.sources.validation import HARMLESS
from pipeline_lib.study.notes import SEQUENCE_NETWORKS, Dictionary, NotesStudy
from pipeline_lib.training.examples import FOLDS, Examples, Folds, make_folds

if TYPE_CHECKING:
    from pipeline_lib.serving.predictor import Predictor

log = logging.getLogger(__name__)
# Below this, the validation split has too few of the rarer labels to tell models apart, and the
# corpus is small enough for five fits.
ENOUGH_RECORDS = 5000
SEEN = ["train", "validation"]


def _leak(share: float) -> str:
    return (
        f"{share:.0%} of the texts name their own label, so a model would read it off. Leave out "
        "the section that holds it"
    )


class NotesKind(Kind):
    LEARNERS: ClassVar = {
        **dict.fromkeys(["cnn", "cnn1"], "pipeline_lib.notes.models.networks:CnnLearner"),
        **dict.fromkeys(SEQUENCE_NETWORKS, "pipeline_lib.notes.models.networks:SequenceLearner"),
        "ngram": "pipeline_lib.notes.models.ngram:NgramLearner",
    }
    SCORER = LabelScores
    HEADLINE: ClassVar = [
        "macro_f1",
        "accuracy",
        "weighted_f1",
        "weighted_precision",
        "top3_accuracy",
    ]
    SCORES = scoring.SCORES
    SPLIT_TABLE = "corpus"
    study: NotesStudy

    def sources(self, population: str) -> list[Source]:
        return [records_source(self.study.populations[population])]

    def profile_source(
        self, population: str, sources: Mapping[str, CleanedSource], whole: bool
    ) -> Summary:
        records = sources["records"].outputs[KEPT].to_table()
        labels, named = value_counts(records["label"]), share_naming_their_label(records)
        return ({"warning": _leak(named)} if named > MAX_SHARE_NAMED else {}) | {
            "problems": label_problems(self.study, population, labels),
            "labels": len(labels),
            "unlabelled": records["label"].null_count,
            "median_characters": int(np.median(pc.utf8_length(records["text"]))),
            "dictionary_terms": len(read_terms(self.study.dictionary.files or [])),
        }

    def build(self, population: str, engine: Engine, as_of: date | None) -> dict[str, Table]:
        tables = stages.build(self.study, population, engine, as_of)
        for problem in self._label_problems(population, tables):
            log.warning("  warning: %s", problem)
        return tables

    def _label_problems(self, population: str, tables: Tables) -> list[str]:
        labels = value_counts(tables["corpus"].read(["label"])["label"])
        return label_problems(self.study, population, labels)

    def require_complete(self, population: str, tables: Tables) -> None:
        if problems := self._label_problems(population, tables):
            raise InputError(f"Population '{population}': {' '.join(problems)}")

    def leak_problems(self, development: Tables, judged: pa.Table) -> list[str]:
        # As written and as mapped, since a text may hold either.
        corpora = [development["corpus"].read(["label", "text"]), judged]
        named = max(map(share_naming_their_label, corpora))
        return [_leak(named)] if named > MAX_SHARE_NAMED else []

    def describe(self, tables: Tables) -> str:
        summary = masked(tables["corpus"].summary)
        sizes = ", ".join(f"{as_text(rows)} {split}" for split, rows in summary["splits"].items())
        left_out = [f"left out: {as_text(n)} {why}" for why, n in summary["excluded"].items() if n]
        return "\n".join(
            [f"records: {sizes}; {as_text(summary['unlabelled'])} unlabelled", *left_out]
        )

    def _seen(self, tables: Tables, splits: list[str]) -> pa.Table:
        return read_corpus(tables, self.study.populations[self.study.development], splits)

    def fit_encoder(self, tables: Tables) -> Lexicon:
        from pipeline_lib.notes.features.vectors import fit_lexicon

        train, labels = self._seen(tables, ["train"]), self.study.labels
        listed = {*(labels.only or []), *(labels.exclude or [])}
        if absent := sorted(listed - set(value_counts(train["label"]))):
            raise InputError(f"`labels` names {', '.join(absent)}, which no training record has.")
        if len(classes := choose_classes(train, labels)) < 2:
            raise self._too_few(tables)
        terms = sorted(tables["dictionary"].read()["term"].to_pylist())
        return fit_lexicon(self.study, train, classes, terms)

    def load_encoder(self, folder: AnyPath) -> Lexicon:
        return Lexicon.load(folder)

    def groups(self, rows: pa.Table) -> pa.Array:
        return groups_of(rows)

    def split_keys(self, rows: pa.Table) -> pa.ChunkedArray:
        return patients_of(rows)

    def folds(self, encoder: Lexicon, tables: Tables) -> Folds:
        corpus = self._seen(tables, SEEN).filter(pc.field("label").isin(encoder.classes))
        examples, _ = to_examples(encoder, corpus)
        if self.study.labels.max_each:
            examples = down_sampled(examples, self.study.labels.max_each, self.study.seed)
        few = examples.in_split("validation").sum() < ENOUGH_RECORDS
        count = self.study.split.folds or (FOLDS if few else 1)
        folds = make_folds(examples, examples, count, self.study.seed)
        if not folds.trainable:
            raise self._too_few(tables)
        return folds

    def _too_few(self, tables: Tables) -> InputError:
        column = self.study.populations[self.study.development].label
        return InputError(
            f"Training needs at least two labels, each of {MIN_PATIENTS} patients or more. Check "
            f"the column '{column}'.\n{self.describe(tables)}"
        )

    def evaluation_sets(
        self, encoder: Lexicon, population: str, tables: Tables, development: Callable[[], Tables]
    ) -> dict[str, EvaluationSet]:
        def as_set(corpus: pa.Table, **facts: int) -> EvaluationSet:
            examples, unknown = to_examples(encoder, corpus)
            named = {"unknown_labels": unknown} if unknown else {}
            return EvaluationSet(examples, corpus, {"rows": len(examples)} | named | facts)

        key, facts = self.evaluation_key(population), {}
        corpus = read_corpus(tables, self.study.populations[population], ["test", "external"])
        corpus = corpus.filter(pc.field("label").is_valid())
        if self.study.labels.restricted:
            chosen = corpus.filter(pc.field("label").isin(encoder.labels))
            corpus, facts["other_labels_left_out"] = chosen, len(corpus) - len(chosen)
        if key == "test":
            return {key: as_set(corpus, **facts)}
        known = development()["corpus"].read(["id", "patient", "text", "split"])
        overlap = in_development(corpus, known)
        if self.shares_ids(population):
            overlap |= to_mask(pc.is_in(corpus["patient"], known["patient"], skip_nulls=True))
        if overlap.any() or self.shares_ids(population):
            corpus, facts["overlap_left_out"] = corpus.filter(~overlap), int(overlap.sum())
        seen = known.filter(pc.field("split").isin(SEEN))["text"]
        unseen = corpus.filter(pc.invert(pc.is_in(corpus["text"], seen)))
        return {key: as_set(corpus, **facts), f"{key}/unseen_texts": as_set(unseen)}

    def reencode(
        self, incumbent: "Predictor", rows: pa.Table, tables: Tables, engine: Engine
    ) -> Examples:
        tokens = scoring.segment(incumbent, rows["text"].combine_chunks())
        return to_examples(
            incumbent.encoder, rows.drop_columns("tokens").append_column("tokens", tokens)
        )[0]

    def pinned_to(self, encoder_folder: AnyPath) -> NotesStudy:
        dictionary = Dictionary(files=[str(encoder_folder / DICTIONARY_FILE)], mine=False)
        return self.study.model_copy(update={"dictionary": dictionary})

    def rows_to_score(
        self, engine: Engine, tables: Tables, reasons: bool
    ) -> tuple[list[DataFrame], Summary]:
        causes = tables["records"].summary["dropped"] | tables["corpus"].summary["excluded"]
        left_out = {why: rows for why, rows in causes.items() if rows and why not in HARMLESS}
        rows = engine.read(tables["corpus"].path).select("id", "text", "tokens")
        return [rows], {"not_scored": left_out}

    def score(
        self, predictor: "Predictor", rows: pa.Table, population: str, reasons: int
    ) -> tuple[pa.Table, Profile]:
        return scoring.score(predictor, rows, reasons)

    def predict(self, predictor: "Predictor", raw: pd.DataFrame) -> pd.DataFrame:
        return scoring.predict(predictor, raw, self.study.populations[self.study.development])

    def interface(self) -> tuple[pd.DataFrame, list[str], pa.Schema]:
        columns = self.study.populations[self.study.development].text_columns
        return pd.DataFrame({name: ["示例文本"] for name in columns}), columns, scoring.PREDICTIONS
