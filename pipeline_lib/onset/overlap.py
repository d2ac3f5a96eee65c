"""Finds the members of an external cohort who are also in the development population."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pipeline_lib.onset.examples import read_counts
from pipeline_lib.workspace import Table

# Two patients of one birth date share so many counts only if they are one patient.
TELLING_COUNTS = 8
# Where this share of the telling histories are copies, the short ones that match are copies too.
COPIED = 0.2
_LOOKS = ["birth_date", "index_date", "encounters"]


def by_id(people: pa.Table, ours: Table, theirs: Table, same_ids: bool) -> np.ndarray:
    """Two sites may both count from 1. Their ids are the same people's if the births agree."""
    ids = people["patient_id"].to_pandas()
    own, known = (_births(patients) for patients in (ours, theirs))
    shared = ids.isin(known.index).to_numpy()
    agree = own.reindex(ids).to_numpy() == known.reindex(ids).to_numpy()
    return shared if same_ids or agree.sum() > shared.sum() / 2 else np.zeros(len(ids), bool)


def by_history(
    people: pa.Table, ours: tuple[Table, Table], others: pa.Table, theirs: tuple[Table, Table]
) -> np.ndarray:
    """For a copy with new ids. Each side has its table of patients, and its counts."""
    own, known = _looks(people, ours[0]), _looks(others, theirs[0])
    alike = _among(own, known, _LOOKS)
    if not alike.any():
        return alike
    own = own.assign(**_histories(people, ours[1]))
    known = known[likely := _among(known, own, _LOOKS)]
    known = known.assign(**_histories(others.filter(likely), theirs[1]))
    twins, telling = _among(own, known, [*_LOOKS, "digest"]), own["size"] >= TELLING_COUNTS
    is_copy = twins[telling].sum() > COPIED * max(telling.sum(), 20)
    return twins & (telling.to_numpy() | is_copy)


def _births(patients: Table) -> pd.Series:
    table = patients.read(["patient_id", "birth_date"])
    days = table["birth_date"].cast(pa.int32()).to_numpy()
    return pd.Series(days, table["patient_id"].to_pandas())


def _looks(people: pa.Table, patients: Table) -> pd.DataFrame:
    births = _births(patients).reindex(people["patient_id"].to_pandas()).to_numpy(float)
    others = {name: people[name].cast(pa.int32()).to_numpy() for name in _LOOKS[1:]}
    return pd.DataFrame({"birth_date": births} | others)


def _among(rows: pd.DataFrame, others: pd.DataFrame, columns: list[str]) -> np.ndarray:
    ours, theirs = (pd.util.hash_pandas_object(f[columns], index=False) for f in (rows, others))
    return ours.isin(theirs).to_numpy()


def _histories(people: pa.Table, counts: Table) -> dict[str, np.ndarray]:
    """Of each one's counts: how many they are, and a digest that their order does not change."""
    entries = read_counts(counts, people)
    codes = pc.dictionary_encode(entries["code"].cast(pa.string()).combine_chunks())
    frame = entries.select(["slice", "count"]).to_pandas().assign(code=codes.to_pandas())
    rows, digests = entries["row"].to_numpy(), np.zeros(len(people), np.uint64)
    np.add.at(digests, rows, pd.util.hash_pandas_object(frame, index=False).to_numpy())
    return {"digest": digests, "size": np.bincount(rows, minlength=len(people))}
