"""Puts events in order of patient, so that a query of some patients can skip the others' rows."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline_lib.runtime.storage import BATCH_BYTES

SORTED_ROWS, GROUP_ROWS = 2_000_000, 100_000
FEW_TEXTS = 1000
Write = Callable[[pa.Table], None]


@contextmanager
def in_patient_order(write: Write) -> Iterator[Write]:
    """Yields a function that takes rows. They are sorted some millions at a time."""
    waiting: list[pa.Table] = []
    rows = size = 0

    def flush() -> None:
        nonlocal rows, size
        if waiting:
            table = pa.concat_tables(waiting).unify_dictionaries().combine_chunks()
            waiting.clear()
            for group in _sorted_groups(table):
                write(group)
        rows = size = 0

    def add(table: pa.Table) -> None:
        nonlocal rows, size
        if len(table) >= GROUP_ROWS and _is_in_order(table["patient_id"].combine_chunks()):
            write(table)
            return
        waiting.append(table)
        rows, size = rows + len(table), size + table.get_total_buffer_size()
        if rows >= SORTED_ROWS or size > 2 * BATCH_BYTES:
            flush()

    yield add
    flush()


def _is_in_order(ids: pa.DictionaryArray) -> bool:
    numbers, names = ids.indices.to_numpy(), ids.dictionary
    return (numbers[1:] >= numbers[:-1]).all() and not pc.less(names[1:], names[:-1]).true_count


def _sorted_groups(table: pa.Table) -> Iterator[pa.Table]:
    ids = table["patient_id"].chunk(0)
    ranks = pc.rank(ids.dictionary).to_numpy().astype(np.int64)[ids.indices.to_numpy()]
    # Each row's place goes into the low bits, since a plain sort is much quicker than argsort.
    order = np.sort(ranks << 32 | np.arange(len(ranks))) & 0xFFFFFFFF
    for rows in np.array_split(order, max(len(order) // GROUP_ROWS, 1)):
        columns = [_with_own_dictionary(column.chunk(0).take(rows)) for column in table.columns]
        yield pa.table(columns, schema=table.schema)


def _with_own_dictionary(column: pa.Array) -> pa.Array:
    """Or Parquet would store the texts of all the groups with each."""
    if not pa.types.is_dictionary(column.type) or len(column.dictionary) < FEW_TEXTS:
        return column
    used = pc.dictionary_encode(column.indices)
    texts = column.dictionary.take(used.dictionary)
    return pa.DictionaryArray.from_arrays(used.indices, texts, safe=False)
