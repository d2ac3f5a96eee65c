"""Which records of a corpus are examples, and of which label."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from pipeline_lib.kind import Tables
from pipeline_lib.notes.features import Lexicon
from pipeline_lib.sources.values import map_distinct, value_counts
from pipeline_lib.study.notes import Labels, NotesPopulation
from pipeline_lib.training.examples import Examples


def read_corpus(tables: Tables, population: NotesPopulation, splits: list[str]) -> pa.Table:
    """Some splits, with the labels mapped, in an order that owes nothing to the files'."""
    corpus = tables["corpus"].read(filters=pc.field("split").isin(splits))
    if renamed := population.label_map:
        labels = map_distinct(corpus["label"].combine_chunks(), lambda x: renamed.get(x, x), "str")
        corpus = corpus.set_column(corpus.schema.get_field_index("label"), "label", labels)
    return corpus.sort_by([(name, "ascending") for name in ("text", "id", "label")])


def choose_classes(labels: pa.ChunkedArray, settings: Labels) -> list[str]:
    counts = value_counts(labels)
    allowed = set(settings.only or counts) & set(counts) - set(settings.exclude or [])
    return sorted(sorted(allowed, key=lambda label: (-counts[label], label))[: settings.top])


def groups_of(corpus: pa.Table) -> pa.Array:
    """Records that share a patient or a text, directly or through others, are one group."""
    texts, patients = (
        pc.dictionary_encode(column.combine_chunks()).indices.to_numpy()
        for column in (corpus["text"], pc.coalesce(corpus["patient"], corpus["text"]))
    )
    size = len(corpus)
    links = sparse.coo_array((np.ones(size), (texts, patients + size)), shape=(2 * size, 2 * size))
    return pa.array(connected_components(links, directed=False)[1][texts])


def to_examples(encoder: Lexicon, corpus: pa.Table) -> tuple[Examples, dict[str, int]]:
    """For labelled records. Also says how many carry each label that training never saw."""
    texts, labels = corpus["text"].combine_chunks(), corpus["label"].combine_chunks()
    counts = sorted(value_counts(labels).items())
    unknown = {label: rows for label, rows in counts if label not in encoder.labels}
    examples = Examples(
        encoder.encode(texts, corpus["tokens"].combine_chunks()),
        pc.index_in(labels, pa.array([*encoder.labels, *unknown])).to_numpy().astype(np.int64),
        groups_of(corpus),
        corpus["split"].combine_chunks(),
    )
    return examples, unknown


def down_sampled(examples: Examples, most: int, seed: int) -> Examples:
    """At most so many training examples of each label."""
    order = np.random.default_rng(seed).permutation(np.flatnonzero(examples.in_split("train")))
    kept = np.ones(len(examples), bool)
    for label in np.unique(examples.labels):
        kept[order[examples.labels[order] == label][most:]] = False
    return examples.where(kept)
