"""The equation of each logistic regression."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from pipeline_lib.onset.features.histories import Histories
from pipeline_lib.onset.models.logistic import LogisticLearner
from pipeline_lib.onset.predictor import OnsetPredictor
from pipeline_lib.onset.report import OnsetResults
from pipeline_lib.readers.values import as_plain_text

SHOWN = 15


@dataclass(frozen=True)
class Coefficients:
    model: str
    folds: int
    intercept: float
    table: pa.Table  # `feature`, `description` and `coefficient`; the most telling first

    @property
    def file(self) -> str:
        return f"coefficients-{self.model}.csv"

    @property
    def rows(self) -> list[list[str]]:
        columns = self.table.slice(0, SHOWN).to_pydict().values()
        return [
            [name, words, f"{weight:+.3f}", f"{np.exp(weight):.2f}"]
            for name, words, weight in zip(*columns, strict=True)
        ]

    def as_csv(self) -> str:
        intercept = pa.table([["intercept"], [""], [self.intercept]], schema=self.table.schema)
        table = as_plain_text(pa.concat_tables([intercept, self.table]))
        return table.to_pandas().to_csv(index=False, lineterminator="\n")


def coefficients(results: OnsetResults) -> list[Coefficients]:
    return [
        _of(predictor, assessment.on.examples.inputs)
        for assessment in list(results.showable.values())[:1]
        for predictor in results.predictors.values()
        if predictor.study.models[predictor.name].model == "logistic"
    ]


def _of(predictor: OnsetPredictor, inputs: Histories) -> Coefficients:
    """Calibrated, and the mean over the folds."""
    fits = [one.weights for [one] in predictor.learners if isinstance(one, LogisticLearner)]
    [scale], encoder = predictor.calibration.weights, predictor.encoder
    weights, bias = (scale * np.mean([fit[k] for fit in fits], 0) for k in ("weights", "bias"))
    means, squares = (np.ravel(flat.mean(axis=0)) for flat in (inputs.flat, inputs.flat.power(2)))
    order = np.argsort(-(weights**2) * (squares - means**2), kind="stable")
    names = encoder.feature_names
    words = [encoder.descriptions.get(name.split(" ")[0], "") for name in names]
    table = pa.table({"feature": names, "description": words, "coefficient": weights.astype(float)})
    intercept = float(bias[0] + predictor.calibration.bias)
    return Coefficients(predictor.name, len(fits), intercept, table.take(order))
