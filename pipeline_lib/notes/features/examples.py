"""Which records of a corpus are examples, and of which label."""

from collections import Counter
from itertools import accumulate

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from pipeline_lib.errors import InputError
from pipeline_lib.notes.features.labels import (
    LabelReader,
    label_counts,
    nameable_labels,
    numbered,
    patients_of,
)
from pipeline_lib.notes.features.lexicon import Documents, Lexicon
from pipeline_lib.notes.features.readings import Notes
from pipeline_lib.privacy import SMALL_COUNT
from pipeline_lib.readers.values import to_mask
from pipeline_lib.runtime.storage import open_dataset
from pipeline_lib.runtime.tables import Table, Tables
from pipeline_lib.runtime.tallies import batches_of
from pipeline_lib.sources.validation import schema
from pipeline_lib.training.examples import Examples

RARE = "rare labels"
SEEN = ["train", "validation"]
# As shares of a corpus: the most records in one group, and the most texts that recur by chance.
LARGEST_GROUP, COPIED = 0.02, 0.2
MAX_CHARACTERS = 2_000_000_000  # the offsets of a list end soon after
_IN_MEMORY = schema(
    id="large_string",
    label="str",
    split="str",
    patient="large_string",
    text="large_string",
    tokens=pa.list_(pa.large_string()),
    contexts="large_string",
)


def read_records(
    corpus: Table, columns: list[str] | None = None, splits: list[str] | None = None
) -> pa.Table:
    """With large strings, since one array of plain ones ends at 2 GiB."""
    wanted = pc.field("split").isin(splits) if splits else None
    stored = open_dataset(corpus.path, _IN_MEMORY)
    lengths = (pc.utf8_length(batch["text"]) for batch in batches_of(stored, ["text"], wanted))
    if any(total > MAX_CHARACTERS for total in accumulate(one.to_numpy().sum() for one in lengths)):
        raise InputError(
            f"Training and evaluation take up to {MAX_CHARACTERS:,} characters of notes. Give them "
            "a sample. Any number can be scored."
        )
    return stored.to_table(columns, wanted)


def read_corpus(tables: Tables, splits: list[str], reader: LabelReader) -> pa.Table:
    """Some splits with their `labels`, in an order that owes nothing to the files'."""
    corpus = reader.labelled(read_records(tables["corpus"], splits=splits))
    return corpus.sort_by([(name, "ascending") for name in ("text", "id", "label")])


def groups_of(corpus: pa.Table) -> pa.Array:
    """Records that share a patient or a text, directly or through others, are one group.

    A template can join half of a corpus so. Such a group falls apart into its patients again.
    """
    texts, patients = (
        pc.dictionary_encode(column.combine_chunks()).indices.to_numpy()
        for column in (corpus["text"], patients_of(corpus))
    )
    size = len(corpus)
    links = sparse.coo_array((np.ones(size), (texts, patients + size)), shape=(2 * size, 2 * size))
    groups = connected_components(links, directed=False)[1][texts]
    too_large = np.bincount(groups)[groups] > max(LARGEST_GROUP * size, SMALL_COUNT)
    return pa.array(np.where(too_large, 2 * size + patients, groups))


def in_development(corpus: pa.Table, development: pa.Table) -> np.ndarray:
    """The records that are also the development population's.

    A text may recur by chance, so its id or its patient must too, unless much of the corpus recurs.
    """

    def recur(*names: str) -> np.ndarray:
        ours, theirs = (
            pc.binary_join_element_wise(
                *table.select(names).columns, pa.scalar("\0", "large_string")
            )
            for table in (corpus, development)
        )
        return to_mask(pc.is_in(ours, theirs, skip_nulls=True))

    texts = recur("text")
    if len(pc.unique(corpus["text"].filter(texts))) > COPIED * len(pc.unique(corpus["text"])):
        return texts
    return recur("text", "patient") | recur("text", "id")


def to_examples(encoder: Lexicon, corpus: pa.Table) -> tuple[Examples[Documents], dict[str, int]]:
    """For labelled records. Also says how many carry each label that training never saw.

    Those labels are numbered in that order, and the rare ones, which go by one name, after them.
    """
    counts, nameable = label_counts(corpus), nameable_labels(corpus)
    unseen = sorted(counts.keys() - encoder.labels, key=lambda one: (one not in nameable, one))
    unknown: Counter[str] = Counter()
    for label in unseen:
        unknown[label if label in nameable else RARE] += counts[label]
    examples = Examples(
        encoder.encode(Notes.of(corpus)),
        numbered(corpus["labels"].combine_chunks(), [*encoder.labels, *unseen], encoder.several),
        groups_of(corpus),
        corpus["split"].combine_chunks(),
        np.ones(len(corpus)),
    )
    return examples, dict(unknown)


def down_sampled(examples: Examples[Documents], limit: int, seed: int) -> Examples[Documents]:
    """At most so many training examples of each label."""
    order = np.random.default_rng(seed).permutation(np.flatnonzero(examples.in_split("train")))
    kept = np.ones(len(examples), bool)
    for label in np.unique(examples.labels):
        kept[order[examples.labels[order] == label][limit:]] = False
    return examples.where(kept)
