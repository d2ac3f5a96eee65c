"""Reads a cohort and its counts as examples."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import acero

from pipeline_lib.onset.features.histories import Histories
from pipeline_lib.onset.features.vocabulary import Vocabulary
from pipeline_lib.runtime.storage import open_dataset
from pipeline_lib.runtime.tables import Table
from pipeline_lib.training.examples import Examples

KEYS = ["patient_id", "index_date"]


def read_people(cohort: Table, splits: list[str]) -> pa.Table:
    people = cohort.read(filters=pc.field("split").isin(splits))
    return people.sort_by([(key, "ascending") for key in KEYS])


def read_counts(counts: Table, people: pa.Table) -> pa.Table:
    """The counts of these people, with `row` pointing to each one's place among them."""
    rows = people.select(KEYS).append_column(
        "row", pa.array(np.arange(len(people), dtype=np.int32))
    )
    # Streamed through the join, so that the ids are never all in memory.
    scan = acero.ScanNodeOptions(open_dataset(counts.path), fragment_readahead=1)
    sides = [
        acero.Declaration("scan", scan),
        acero.Declaration("table_source", acero.TableSourceNodeOptions(rows)),
    ]
    join = acero.HashJoinNodeOptions("inner", KEYS, KEYS, ["slice", "code", "count"], ["row"])
    return acero.Declaration("hashjoin", join, sides).to_table()


def to_examples(encoder: Vocabulary, people: pa.Table, counts: Table) -> Examples[Histories]:
    return Examples(
        encoder.encode(people, read_counts(counts, people)),
        people["label"].to_numpy().astype(np.int64),
        people["patient_id"].combine_chunks(),
        people["split"].combine_chunks(),
        people["weight"].to_numpy(),
    )
