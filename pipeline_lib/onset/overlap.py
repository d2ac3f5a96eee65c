"""Finds the members of an external cohort who are also in the development population."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pipeline_lib.onset.features.examples import read_rows
from pipeline_lib.readers.values import to_mask
from pipeline_lib.runtime.tables import Table

# Two patients of one birth date share so many counts only if they are one patient.
IDENTIFYING_COUNTS = 8
# Where this share of the telling histories are copies, the short ones that match are copies too.
COPIED = 0.2
# Comparing everyone is slow, and so is done only if one of so many has a twin.
SAMPLE = 5000
_MATCH_KEYS = ["birth_date", "index_date", "encounters"]


def by_id(people: pa.Table, ours: Table, theirs: Table, same_ids: bool) -> np.ndarray:
    """Two sites may both count from 1. Their ids are the same people's if the births agree."""
    known = theirs.read(["patient_id"])["patient_id"]
    shared = to_mask(pc.is_in(people["patient_id"], known))
    if same_ids or not shared.any():
        return shared
    agree = _births(people, ours) == _births(people, theirs)
    return shared & (agree.sum() > shared.sum() / 2)


def by_history(
    people: pa.Table, ours: tuple[Table, Table], others: pa.Table, theirs: tuple[Table, Table]
) -> np.ndarray:
    """For a copy with new ids. Each side has its table of patients, and its counts."""
    own, known = _match_keys(people, ours[0]), _match_keys(others, theirs[0])

    def duplicates_among(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Which of them have a twin, and which have a telling history."""
        likely = _among(known, own.iloc[rows], _MATCH_KEYS)
        some = own.iloc[rows].assign(**_histories(people.take(rows), ours[1]))
        alike = known[likely].assign(**_histories(others.filter(likely), theirs[1]))
        return _among(some, alike, [*_MATCH_KEYS, "digest"]), some[
            "size"
        ].to_numpy() >= IDENTIFYING_COUNTS

    everyone = np.arange(len(people))
    sample = np.random.default_rng(0).permutation(everyone)[:SAMPLE]
    if not np.logical_and(*duplicates_among(sample)).any():
        return np.zeros(len(people), bool)
    duplicates, identifying = duplicates_among(everyone)
    is_copy = duplicates[identifying].sum() > COPIED * max(identifying.sum(), 20)
    return duplicates & (identifying | is_copy)


def _births(people: pa.Table, patients: Table) -> np.ndarray:
    """As days, or NaN for one who is not among the patients."""
    known = patients.read(["patient_id", "birth_date"])
    births = known["birth_date"].take(pc.index_in(people["patient_id"], known["patient_id"]))
    return births.cast(pa.int32()).cast(pa.float64()).to_numpy()


def _match_keys(people: pa.Table, patients: Table) -> pd.DataFrame:
    others = {name: people[name].cast(pa.int32()).to_numpy() for name in _MATCH_KEYS[1:]}
    return pd.DataFrame({"birth_date": _births(people, patients)} | others)


def _among(rows: pd.DataFrame, others: pd.DataFrame, columns: list[str]) -> np.ndarray:
    ours, theirs = (pd.util.hash_pandas_object(f[columns], index=False) for f in (rows, others))
    return ours.isin(theirs).to_numpy()


def _histories(people: pa.Table, counts: Table) -> dict[str, np.ndarray]:
    """Of each one's counts: how many they are, and a digest that their order does not change."""
    entries = read_rows(counts, people)
    codes = pc.dictionary_encode(entries["code"].cast(pa.string()).combine_chunks())
    frame = entries.select(["slice", "count"]).to_pandas().assign(code=codes.to_pandas())
    rows, digests = entries["row"].to_numpy(), np.zeros(len(people), np.uint64)
    np.add.at(digests, rows, pd.util.hash_pandas_object(frame, index=False).to_numpy())
    return {"digest": digests, "size": np.bincount(rows, minlength=len(people))}
