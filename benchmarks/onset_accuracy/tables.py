"""From risks to tables. A resample draws a set's patients once, for all its outcomes and models."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from tabulate import tabulate

from benchmarks.onset_accuracy.predictions import CHOSEN, TUNED
from pipeline_lib.evaluation.clinical import risk_scores

RESAMPLES = 1000
MODELS = ["age_sex", "logistic", TUNED, "savehr", CHOSEN]
CALIBRATION = ["observed_expected", "calibration_slope"]


@dataclass(frozen=True)
class Figures:
    """Each array holds the estimate, and then its value in each resample."""

    cases: int
    values: dict[str, np.ndarray]


def figures_of(outcomes):
    """For the predictions of one set of patients, by outcome."""
    patients = pd.Index(sorted({one for rows in outcomes.values() for one in rows["patient_id"]}))
    draws = np.random.default_rng(len(patients)).poisson(1, (RESAMPLES, len(patients)))
    times_drawn = np.vstack([np.ones(len(patients)), draws]).astype(np.uint8)

    def mean_over(groups, model, metrics):
        found = []
        for _, rows in groups:
            scores = risk_scores(*(rows[name].to_numpy() for name in ("label", model, "weight")))
            with np.errstate(divide="ignore", invalid="ignore"):
                drawn = times_drawn[:, patients.get_indexer(rows["patient_id"])]
                found.append([[one[m] for m in metrics] for one in map(scores.resampled, drawn)])
        return np.nanmean(found, axis=0).T

    def measured(rows):
        # Each part has its own models, whose risks are not ranked against another part's.
        values = {model: mean_over(rows.groupby("part"), model, ["auroc"])[0] for model in MODELS}
        values |= zip(
            CALIBRATION, mean_over(rows.groupby("repeat"), CHOSEN, CALIBRATION), strict=True
        )
        rival = max(values["logistic"], values[TUNED], key=lambda auroc: auroc[0])
        values["chosen - better rival"] = values[CHOSEN] - rival
        values["savehr - tuned_lightgbm"] = values["savehr"] - values[TUNED]
        return Figures(rows["label"].sum() // rows["repeat"].nunique(), values)

    return {name: measured(rows) for name, rows in outcomes.items()}


def table(figures):
    names = list(next(iter(figures.values())).values)
    means = {
        name: np.mean([one.values[name] for one in figures.values()], axis=0) for name in names
    }
    rows = [[outcome, f"{one.cases:,}", *_cells(one.values)] for outcome, one in figures.items()]
    rows.append(["mean", "", *_cells(means)])
    return tabulate(rows, ["outcome", "cases", *names], "github", disable_numparse=True)


def _cells(values):
    for name, (estimate, *resampled) in values.items():
        low, high = np.nanquantile(resampled, [0.025, 0.975])
        if name in MODELS:
            yield f"{estimate:.3f}"
        elif name in CALIBRATION:
            yield f"{estimate:.2f} ({low:.2f}-{high:.2f})"
        else:
            yield f"{estimate:+.3f} ({low:+.3f} to {high:+.3f})"
