"""Cells as text, and a fast way to apply a Python function to a column of them."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline_lib.errors import InputError

_MISSING = pa.array(["", "NA", "N/A", "n/a", "#N/A", "NULL", "null", "NaN", "nan", "NaT", r"\N"])
PACKED = pa.dictionary(pa.int32(), pa.string())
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


def map_distinct(cells: pa.Array, function: Callable[[str], Any], kind: pa.DataType) -> pa.Array:
    """Calls `function` once for each distinct text. Blanks stay null."""
    encoded = pc.dictionary_encode(cells)
    texts = as_text(encoded.dictionary).to_pylist()
    results = [None if text is None else function(text) for text in texts]
    return pa.array(results, kind).take(encoded.indices)


def packed(texts: pa.Array, indices: pa.Array | np.ndarray) -> pa.DictionaryArray:
    """`texts.take(indices)`, without writing each text out again."""
    distinct = pc.dictionary_encode(texts)
    return pa.DictionaryArray.from_arrays(
        distinct.indices.take(indices), distinct.dictionary, safe=False
    )


def flags(mask: pa.Array) -> np.ndarray:
    """A boolean column as numpy, with null as false."""
    return mask.fill_null(False).to_numpy(zero_copy_only=False)
