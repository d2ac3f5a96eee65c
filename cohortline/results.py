"""What a study hands back."""

from dataclasses import dataclass

import pandas as pd
from scipy import sparse


@dataclass(frozen=True)
class Features:
    """`matrix` has a row for each of the `rows`, and a column for each of the `names`.

    The rows are those of the cohort or the corpus, with `label`, `split` and, for onset, `weight`.
    """

    rows: pd.DataFrame
    matrix: sparse.csr_matrix
    names: list[str]


@dataclass(frozen=True)
class Run:
    best: str
    version: int
    alias: str | None  # "champion" or "challenger"
    checks: list[str]  # the gate's, each with its verdict
    leaderboard: pd.DataFrame  # by evaluation set and model; a withheld metric is NaN
    report: str  # the address of its page
    run_id: str  # in MLflow
