"""The labelled records on which a notes model is measured."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from pipeline_lib.evaluation.assessment import EvaluationSet
from pipeline_lib.interfaces.evaluator import Evaluator, if_at_hand
from pipeline_lib.notes.corpus.leaks import (
    MAX_SHARE_NAMED,
    leak_problem,
    share_naming_their_label,
)
from pipeline_lib.notes.features.examples import (
    SEEN,
    in_development,
    read_corpus,
    read_records,
    to_examples,
)
from pipeline_lib.notes.features.labels import patients_of, with_only
from pipeline_lib.notes.predictor import NotesPredictor
from pipeline_lib.readers.values import to_mask
from pipeline_lib.runtime.engines import Engine
from pipeline_lib.runtime.tables import Tables
from pipeline_lib.training.examples import Examples


@dataclass(frozen=True)
class NotesEvaluator(Evaluator):
    predictor: NotesPredictor

    def evaluation_sets(
        self, population: str, tables: Tables, development: Callable[[], Tables]
    ) -> dict[str, EvaluationSet]:
        study, encoder = self.predictor.study, self.predictor.encoder

        def as_set(corpus: pa.Table, **facts: int) -> EvaluationSet:
            examples, unknown = to_examples(encoder, corpus)
            named = {"unknown_labels": unknown} if unknown else {}
            return EvaluationSet(examples, corpus, {"rows": len(examples)} | named | facts)

        key, facts = study.evaluation_key(population), {}
        reader = encoder.label_reader(study.populations[population])
        corpus = read_corpus(tables, ["test", "external"], reader)
        corpus = corpus.filter(pc.field("label").is_valid())
        if study.labels.restricted:
            chosen = with_only(corpus, encoder.labels, encoder.several)
            corpus, facts["other_labels_left_out"] = chosen, len(corpus) - len(chosen)
        # Only a site that has imported the model has no development records to leave out.
        is_required = bool(study.with_role("development"))
        if key == "test" or not (theirs := if_at_hand(development, is_required)):
            return {key: as_set(corpus, **facts)}
        known = read_records(theirs["corpus"], ["id", "patient", "text", "split"])
        overlap = in_development(corpus, known)
        if study.shares_ids(population):
            overlap |= to_mask(pc.is_in(corpus["patient"], known["patient"], skip_nulls=True))
        if overlap.any() or study.shares_ids(population):
            corpus, facts["overlap_left_out"] = corpus.filter(~overlap), int(overlap.sum())
        seen = known.filter(pc.field("split").isin(SEEN))["text"]
        is_unseen = ~to_mask(pc.is_in(corpus["text"], seen))
        unseen = replace(as_set(corpus.filter(is_unseen)), part_of=(key, is_unseen))
        return {key: as_set(corpus, **facts), f"{key}/unseen_texts": unseen}

    def reencode(self, rows: pa.Table, tables: Tables, engine: Engine) -> Examples:
        tokens = self.predictor.segment(rows["text"].combine_chunks())
        rows = rows.drop_columns("tokens").append_column("tokens", tokens)
        return to_examples(self.predictor.encoder, rows)[0]

    def split_keys(self, rows: pa.Table) -> pa.ChunkedArray:
        return patients_of(rows)

    def leak_problems(self, development: Tables, evaluated: pa.Table) -> list[str]:
        # As written and as mapped, since a text may hold either.
        corpora = [read_records(development["corpus"], ["label", "text"]), evaluated]
        named = max(map(share_naming_their_label, corpora))
        return [leak_problem(named)] if named > MAX_SHARE_NAMED else []
