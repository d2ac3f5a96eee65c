"""Finds rows of a large table, such as the visits, without hashing it again for each batch."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pipeline_lib.readers.values import to_mask
from pipeline_lib.sources.tables.details import MISSING_VISIT


@dataclass(frozen=True)
class Lookup:
    hashes: np.ndarray  # of the keys, in order
    rows: pa.Table

    @classmethod
    def of(cls, keys: pa.Array | pa.ChunkedArray, rows: pa.Table) -> "Lookup":
        keys = pa.chunked_array([keys]) if isinstance(keys, pa.Array) else keys
        known = keys.drop_null()
        starts = range(0, max(len(known), 1), 1 << 20)
        hashes = np.concatenate([_hashes(known.slice(start, 1 << 20)) for start in starts])
        order = np.argsort(hashes, kind="stable")
        return cls(hashes[order], rows.filter(keys.is_valid()).take(order).combine_chunks())

    def take(self, keys: pa.Array | pa.ChunkedArray) -> dict[str, pa.Array]:
        """Each column, with null where a key is absent. `found` says where it is not."""
        keys = keys.combine_chunks() if isinstance(keys, pa.ChunkedArray) else keys
        encoded = pc.dictionary_encode(keys)
        wanted = _hashes(encoded.dictionary)
        at = self.hashes.searchsorted(wanted)
        found = self.hashes.searchsorted(wanted, "right") > at
        positions = pa.array(at, mask=~found).take(encoded.indices)
        rows = self.rows.take(positions)
        columns = {name: rows[name].combine_chunks() for name in rows.column_names}
        return columns | {"found": positions.is_valid()}


def _hashes(keys: pa.Array | pa.ChunkedArray) -> np.ndarray:
    return pd.util.hash_array(keys.to_numpy(zero_copy_only=False), categorize=False)


def visit_keys(patients: pa.Array, visits: pa.Array) -> pa.Array:
    """With the patient, since some exports number each one's visits from 1."""
    return pc.binary_join_element_wise(patients, visits, "/")


def setting_of(keys: pa.Array, visits: dict[str, pa.Array]) -> pa.Array:
    """The raw setting of the visits that were looked up by these keys."""
    missing = to_mask(keys.is_valid()) & ~to_mask(visits["found"])
    return pc.if_else(missing, MISSING_VISIT, visits["setting"].cast(pa.string()))
