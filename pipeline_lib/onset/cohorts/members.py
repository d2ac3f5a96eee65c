"""From the candidates to the cohort: those whom no rule excludes, each with a weight."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline_lib.onset.cohorts.follow_up import censoring_weights
from pipeline_lib.onset.cohorts.groups import LOST, NON_CASE
from pipeline_lib.readers.values import to_mask
from pipeline_lib.runtime.storage import AnyPath, parquet_files, read_parquet, write_parquet


def write_members(candidates: AnyPath, folder: AnyPath) -> bool:
    """Returns whether the weights can make up for the lost."""
    files, is_member = parquet_files(candidates), pc.field("excluded").is_null()
    parts = [
        read_parquet(f, ["split", "group", "follow_up_days"], filters=is_member) for f in files
    ]
    weights, estimable = _weights(pa.concat_tables(parts))
    ends = np.cumsum([len(part) for part in parts])
    for file, own in zip(files, np.split(weights, ends[:-1]), strict=True):
        members = read_parquet(file, filters=is_member).drop_columns("excluded")
        write_parquet(folder / file.name, members.append_column("weight", pa.array(own)))
    return estimable


def _weights(members: pa.Table) -> tuple[np.ndarray, bool]:
    """`test` is weighted by itself, so that nothing of it reaches training."""
    in_test = to_mask(pc.equal(members["split"], "test"))
    weights, estimable = np.ones(len(members)), True
    for part in (in_test, ~in_test):
        own = members.filter(part)
        weights[part] = weights_of(own)
        estimable &= bool(weights[part].all() or pc.any(pc.equal(own["group"], NON_CASE)).as_py())
    return weights, estimable


def weights_of(members: pa.Table) -> np.ndarray:
    lost = to_mask(pc.equal(members["group"], LOST))
    if not lost.any():
        return np.ones(len(members))
    return censoring_weights(members["follow_up_days"].to_numpy(), lost)
