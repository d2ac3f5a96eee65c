"""What a model has to add to: age and sex alone, and any score that is in use already."""

from dataclasses import asdict, dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.special import expit

from pipeline_lib.errors import InputError
from pipeline_lib.evaluation.metrics import RiskScores, log_odds
from pipeline_lib.onset.features.examples import read_rows
from pipeline_lib.onset.features.table_names import COLUMN, EXISTING_SCORES
from pipeline_lib.runtime.storage import AnyPath, read_json, write_json
from pipeline_lib.runtime.tables import Tables
from pipeline_lib.study.models import AGE_AND_SEX
from pipeline_lib.training.learner import mean_of_one

FILE = "baselines.json"


@dataclass(frozen=True)
class Baseline:
    """A logistic regression: on age, its square and sex, or on one score."""

    column: str | None  # of the score
    median: float
    spread: float
    is_risk: bool  # whether the score lies between 0 and 1
    weights: tuple[float, ...] = ()
    bias: float = 0

    def design(self, people: pa.Table) -> np.ndarray:
        values = _values(people, self.column)
        known = np.where(np.isnan(values), self.median, values)
        scaled = (known - self.median) / self.spread
        # Either form keeps the order of a score, and so its AUROC.
        if self.is_risk:
            return log_odds(known.clip(1e-6, 1 - 1e-6))[:, None]
        if self.column:
            return np.arcsinh(scaled)[:, None]
        sexes = people["sex"].fill_null("").to_numpy()
        sex = (sexes == "male") * 1.0 - (sexes == "female")
        return np.column_stack([scaled, scaled**2 / 2, sex, sex * scaled / 2])

    def scores(self, people: pa.Table) -> RiskScores:
        risks = expit(self.design(people) @ self.weights + self.bias)
        labels = people["label"].to_numpy().astype(np.int64)
        return RiskScores(labels, np.column_stack([1 - risks, risks]), people["weight"].to_numpy())


def _values(people: pa.Table, column: str | None) -> np.ndarray:
    return people[COLUMN + column if column else "age"].to_numpy().astype(np.float64)


def with_existing_scores(people: pa.Table, tables: Tables, names: list[str]) -> pa.Table:
    """Adds each one's latest score from before their index date, or NaN."""
    if not names or EXISTING_SCORES not in tables:
        return people
    oldest_first = [("days_before", "descending"), ("value", "ascending")]
    rows = read_rows(tables[EXISTING_SCORES], people).sort_by(oldest_first)
    for name in names:
        own, latest = rows.filter(pc.field("code") == COLUMN + name), np.full(len(people), np.nan)
        latest[own["row"].to_numpy()] = own["value"].to_numpy()
        people = people.append_column(COLUMN + name, pa.array(latest))
    return people


def fit_baselines(people: pa.Table, existing_scores: list[str], folder: AnyPath) -> None:
    columns = {AGE_AND_SEX: None} | {name: name for name in existing_scores}
    write_json(folder / FILE, {name: asdict(_fit(people, one)) for name, one in columns.items()})


def _fit(people: pa.Table, column: str | None) -> Baseline:
    from sklearn.linear_model import LogisticRegression

    values = _values(people, column)
    if not len(known := values[~np.isnan(values)]):
        raise InputError(f"The score '{column}' is a number for nobody who is trained on.")
    is_risk = bool(column and known.min() >= 0 and known.max() <= 1)
    shape = column, float(np.median(known)), float(known.std()) or 1, is_risk
    model = LogisticRegression(tol=1e-6).fit(
        Baseline(*shape).design(people),
        people["label"].to_numpy(),
        mean_of_one(people["weight"].to_numpy()),
    )
    return Baseline(*shape, tuple(model.coef_[0].tolist()), float(model.intercept_[0]))


def baseline_scores(folder: AnyPath, people: pa.Table) -> dict[str, RiskScores]:
    """A model of format 1 has no baselines, and a population may lack a score."""
    stored = read_json(folder / FILE) if (folder / FILE).is_file() else {}
    return {
        name: Baseline(**fields).scores(people)
        for name, fields in stored.items()
        if not fields["column"] or COLUMN + name in people.column_names
    }
