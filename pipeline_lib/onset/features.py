"""From a cohort and its counts to model inputs. Training and scoring both come through here."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from pipeline_lib.kind import Encoder
from pipeline_lib.workspace import read_json, write_json

AGE_BIN_YEARS = 5
# A rarer sex or race could single a patient out, and is too rare to learn from.
MIN_PATIENTS = 11


@dataclass(frozen=True)
class Histories:
    """`bags` has a row for each slice of each patient, oldest first, and a column for each token.

    Sex, race and age bin are tokens too, counted once in every slice.
    """

    bags: sparse.csr_array
    slices: int
    ages: np.ndarray
    unknown_shares: np.ndarray  # of each patient's counts, the share outside the vocabulary

    def __len__(self) -> int:
        return len(self.ages)

    def take(self, rows: np.ndarray) -> "Histories":
        bag_rows = (rows[:, None] * self.slices + np.arange(self.slices)).ravel()
        return Histories(
            self.bags[bag_rows], self.slices, self.ages[rows], self.unknown_shares[rows]
        )

    def flat(self) -> sparse.csr_matrix:
        """A row for each patient, for the models that have no sense of time.

        Its columns: each token's count, the same weighted towards recent slices, the volume of
        each slice, and age.
        """
        each_patient = sparse.eye_array(len(self), dtype=np.float32)
        recency = 0.5 ** np.arange(self.slices)[::-1]
        totals, recent = (
            (sparse.kron(each_patient, weights[None], "csr") @ self.bags).log1p()
            for weights in (np.ones(self.slices), recency)
        )
        volumes = np.log1p(self.bags.sum(axis=1)).reshape(len(self), self.slices) - 2
        dense = sparse.csr_array(np.column_stack([volumes, (self.ages - 55) / 10]))
        return sparse.csr_matrix(sparse.hstack([totals, recent, dense], "csr", np.float32))


def demographic_tokens(people: pa.Table) -> list[pa.Array]:
    lowest = people["age"].to_numpy() // AGE_BIN_YEARS * AGE_BIN_YEARS
    columns = {"sex": people["sex"], "race": people["race"], "age": pa.chunked_array([lowest])}
    return [
        pc.binary_join_element_wise(name, values.cast("str").fill_null("unknown"), ":")
        for name, values in columns.items()
    ]


class Vocabulary(Encoder):
    def __init__(self, tokens: list[str], slices: int) -> None:
        self.classes = ["no onset", "onset"]
        self.tokens = tokens
        self.slices = slices

    @classmethod
    def fit(cls, people: pa.Table, counts: pa.Table, slices: int, min_count: int) -> "Vocabulary":
        tokens = []
        for column in demographic_tokens(people):
            values, sizes = pc.value_counts(column).flatten()
            tokens += sorted(values.filter(pc.greater_equal(sizes, MIN_PATIENTS)).to_pylist())
        totals = counts.unify_dictionaries().group_by("code").aggregate([("count", "sum")])
        common = totals.filter(pc.field("count_sum") >= min_count)["code"]
        return cls(tokens + sorted(common.to_pylist()), slices)

    def encode(self, people: pa.Table, counts: pa.Table) -> Histories:
        """`counts` names each patient by `row`, their position in `people`."""
        known = pa.array(self.tokens, pa.string())

        def numbers(tokens: pa.ChunkedArray) -> np.ndarray:
            return pc.index_in(tokens, known).fill_null(-1).to_numpy()

        size, every_bag = len(people), np.arange(len(people) * self.slices, dtype=np.int32)
        patient, code, count = (
            counts["row"].to_numpy(),
            numbers(counts["code"]),
            counts["count"].to_numpy(),
        )
        entries = [(patient * self.slices + counts["slice"].to_numpy(), code, count)]
        for tokens in demographic_tokens(people):
            entries.append(
                (every_bag, numbers(tokens).repeat(self.slices), np.ones_like(every_bag))
            )
        bag, token, weight = map(np.concatenate, zip(*entries, strict=True))
        kept = token >= 0
        bags = sparse.csr_array(
            (weight[kept].astype(np.float32), (bag[kept], token[kept])),
            shape=(len(every_bag), len(self.tokens)),
        )
        bags.sort_indices()  # so that sums never depend on the order in which rows arrived
        unknown = np.bincount(patient, count * (code < 0), size)
        shares = unknown / np.bincount(patient, count, size).clip(1)
        return Histories(bags, self.slices, people["age"].to_numpy(), shares)

    def save(self, folder: Path) -> None:
        write_json(folder / "vocabulary.json", {"tokens": self.tokens, "slices": self.slices})

    @classmethod
    def load(cls, folder: Path) -> "Vocabulary":
        return cls(**read_json(folder / "vocabulary.json"))
