"""Accuracy of the onset defaults on simulated patients: python -m benchmarks.onset_accuracy FOLDER

The defaults were chosen on seeds 11 and 12. These are others.
"""

import sys
from pathlib import Path

from pipeline_lib.kinds.studies import study_from_dict
from pipeline_lib.runtime.engines import open_engine
from pipeline_lib.runtime.workspace import Workspace
from pipeline_lib.simulate.write import write_simulation
from pipeline_lib.tracking.tracker import Tracker
from pipeline_lib.workflow.retrain import run_study

POPULATIONS = [
    (21, 180_000, "copd"),
    (22, 100_000, "heart_failure"),
    (23, 100_000, "kidney_failure"),
]
# A test split has too few cases to show a difference of 0.01, so these patients are scored too.
FRESH_SEED, FRESH_PATIENTS = 30, 200_000
# LightGBM is tuned on the validation split, then fitted in five folds as SAVEHR is.
TRIALS = 12


def population(data, role):
    return {"role": role} | {t: str(data / "p1" / t) for t in ("patients", "events", "enrolment")}


def run(folder, seed, name, others=None, **settings):
    populations = {"p1": population(folder / f"seed{seed}", "development")} | (others or {})
    study = study_from_dict({"name": name, "kind": "onset", "populations": populations} | settings)
    return run_study(study, open_engine("embedded", Workspace(folder / "workspace")), None)


def tuned_lightgbm(folder, seed, outcome):
    tuning = {"models": "lightgbm", "tuning": {"trials": TRIALS}, "split": {"folds": 1}}
    version = run(folder, seed, "tuning", outcome=outcome, **tuning)["version"]
    client = Tracker(Workspace(folder / "workspace"), "tuning").client
    return client.get_run(client.get_model_version("tuning", version).run_id).data.params


def savehr_beside_lightgbm(folder):
    write_simulation(folder / "fresh", FRESH_PATIENTS, 0, FRESH_SEED)
    fresh = {"fresh": population(folder / "fresh", "external")}
    for seed, patients, condition in POPULATIONS:
        write_simulation(folder / f"seed{seed}", patients, 0, seed)
        outcome = {"codes": condition}
        models = ["savehr", {"lightgbm": tuned_lightgbm(folder, seed, outcome)}]
        result = run(folder, seed, condition, fresh, outcome=outcome, models=models)
        for name, size in result["sets"].items():
            best, metrics = result["best"], result["metrics"]
            aurocs = ", ".join(f"{model} {metrics[model][name]['auroc']:.3f}" for model in metrics)
            print(f"{condition} on {name} {size}: AUROC {aurocs}; chosen: {best}")
            for metric in ("prevalence", "calibration_slope", "observed_expected"):
                low, high = (
                    result["intervals"][best][name][f"{metric}_{e}"] for e in ("low", "high")
                )
                print(
                    f"  {metric} {metrics[best][name][metric]:.3f} ({low:.3f} to {high:.3f})",
                    flush=True,
                )


def across_the_icd_change(folder):
    """Trained on windows that hold only ICD-9, or only ICD-10; tested on ICD-10."""
    split = {"folds": 1, "test": 0.4}
    by_time = {
        "design": {"dates": ["2015-07-01", "2017-04-01"]},
        "split": split | {"test_from": "2017-01-01"},
    }
    for condition in ("copd", "heart_failure"):
        for era, settings in {"before": by_time, "after": {"split": split}}.items():
            for codes in ("icd10_category", "category", "ccs"):
                study = {
                    "outcome": {"codes": condition},
                    "features": {"codes": codes},
                    "models": "logistic",
                }
                metrics = run(folder, 21, "icd", **study, **settings)["metrics"]["logistic"]["test"]
                figures = f"AUROC {metrics['auroc']:.3f}, O/E {metrics['observed_expected']:.2f}"
                print(f"{condition}, trained {era} the change, {codes}: {figures}", flush=True)


if __name__ == "__main__":
    savehr_beside_lightgbm(Path(sys.argv[1]))
    across_the_icd_change(Path(sys.argv[1]))
