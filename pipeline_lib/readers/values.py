"""Cells as text, and a fast way to apply a Python function to a column of them."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline_lib.errors import InputError
from pipeline_lib.runtime.storage import BATCH_BYTES

_MISSING = pa.array(["", "NA", "N/A", "n/a", "#N/A", "NULL", "null", "NaN", "nan", "NaT", r"\N"])
ENCODED_TEXT = pa.dictionary(pa.int32(), pa.string())
_PADDING = " \t\r\n\u00a0\u3000\u200b\ufeff\x1a"


def as_text(cells: pa.Array) -> pa.Array:
    """Trimmed strings, with null for blanks and for the ways that exports spell a blank."""
    if pa.types.is_floating(cells.type):
        # pandas saves whole numbers with gaps as floats, which print with an exponent when long.
        whole = pc.and_(pc.equal(cells, pc.floor(cells)), pc.less(pc.abs(cells), 2.0**53))
        digits = pc.if_else(whole, cells, 0).cast(pa.int64()).cast(pa.string())
        cells = pc.if_else(whole, digits, cells.cast(pa.string()))
    if pa.types.is_nested(cells.type):
        raise InputError(f"a column holds {cells.type}, where single values are needed.")
    text = pc.utf8_trim(cells.cast(pa.string()), _PADDING)
    missing = pc.is_in(text, _MISSING)
    return pc.if_else(missing, None, text) if missing.true_count else text


def as_line(cells: pa.Array) -> pa.Array:
    """A column of any shape as text, with the blanks inside lists left out."""
    if pa.types.is_struct(cells.type):
        return as_line(cells.flatten()[-1])
    if not pa.types.is_list(cells.type):
        return as_text(cells)
    parts = as_line(cells.flatten()).fill_null("")
    offsets = pc.subtract(cells.offsets, cells.offsets[0])
    return as_text(pc.binary_join(pa.ListArray.from_arrays(offsets, parts), " "))


def map_distinct(cells: pa.Array, function: Callable[[str], Any], kind: pa.DataType) -> pa.Array:
    """Calls `function` once for each distinct text. Blanks stay null."""
    encoded = pc.dictionary_encode(cells)
    texts = as_text(encoded.dictionary).to_pylist()
    results = [None if text is None else function(text) for text in texts]
    return pa.array(results, kind).take(encoded.indices)


def encoded_text(texts: pa.Array, indices: pa.Array | np.ndarray) -> pa.DictionaryArray:
    """`texts.take(indices)`, without writing each text out again."""
    distinct = pc.dictionary_encode(texts)
    return pa.DictionaryArray.from_arrays(
        distinct.indices.take(indices), distinct.dictionary, safe=False
    )


def to_mask(mask: pa.Array) -> np.ndarray:
    """A boolean column as numpy, with null as false."""
    return mask.fill_null(False).to_numpy(zero_copy_only=False)


def rebatched(tables: Iterable[pa.Table], min_rows: float) -> Iterator[pa.Table]:
    """Joins small tables until they have so many rows, or are large all the same."""
    waiting, rows, size = [], 0, 0
    for table in filter(len, tables):
        waiting.append(table)
        rows, size = rows + len(table), size + table.get_total_buffer_size()
        if rows >= min_rows or size > BATCH_BYTES:
            yield pa.concat_tables(waiting)
            waiting, rows, size = [], 0, 0
    if waiting:
        yield pa.concat_tables(waiting)


def value_counts(column: pa.Array | pa.ChunkedArray) -> dict[str, int]:
    values, counts = pc.value_counts(column.drop_null()).flatten()
    return dict(zip(values.cast(pa.string()).to_pylist(), counts.to_pylist(), strict=True))


def count_rows(table: pa.Table) -> pa.Table:
    """The distinct rows, and in `rows` how often each occurs. Quicker than Arrow's `group_by`."""
    keys, size = np.zeros(len(table), np.int64), 1
    for column in table.columns:
        encoded = pc.dictionary_encode(column.combine_chunks())
        values = len(encoded.dictionary) + 1
        keys = keys * values + encoded.indices.fill_null(values - 1).to_numpy()
        if (size := size * values) > 4 * len(table):
            renumbered = pc.dictionary_encode(keys)
            keys, size = renumbered.indices.to_numpy().astype(np.int64), len(renumbered.dictionary)
    counts, example = np.bincount(keys, minlength=size), np.zeros(size, np.int64)
    example[keys] = np.arange(len(table))
    return table.take(example[counts > 0]).append_column("rows", pa.array(counts[counts > 0]))


def as_plain_text(table: pa.Table) -> pa.Table:
    """Puts ' before text that a spreadsheet would run as a formula. Negative ids are harmless."""

    def guarded(cells: pa.ChunkedArray) -> pa.ChunkedArray:
        formula = pc.match_substring_regex(cells, r"^[=+\-@\t\r＝＋－＠]")
        number = pc.match_substring_regex(cells, r"^-[0-9]+$")
        return pc.if_else(
            pc.and_not(formula, number), pc.binary_join_element_wise("'", cells, ""), cells
        )

    columns = [guarded(cells) if cells.type == pa.string() else cells for cells in table.columns]
    return pa.table(columns, schema=table.schema)
