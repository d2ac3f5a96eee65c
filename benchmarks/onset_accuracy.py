"""Accuracy of the onset defaults on simulated patients: python -m benchmarks.onset_accuracy FOLDER

The defaults were chosen on seeds 11 and 12. These are others.
"""

import sys
from pathlib import Path

from pipeline_lib.engine import Engine
from pipeline_lib.simulate.write import write_simulation
from pipeline_lib.study.load import study_from_dict
from pipeline_lib.workflow.retrain import run_study
from pipeline_lib.workspace import Workspace

POPULATIONS = [
    (21, 180_000, "copd"),
    (22, 100_000, "heart_failure"),
    (23, 100_000, "kidney_failure"),
]
# LightGBM is tuned on the validation split, then fitted in five folds as SAVEHR is.
TRIALS = 12


def run(folder, data, name, **settings):
    tables = {table: str(data / "p1" / table) for table in ("patients", "events", "enrolment")}
    populations = {"p1": {"role": "development"} | tables}
    study = study_from_dict({"name": name, "kind": "onset", "populations": populations} | settings)
    return run_study(study, Engine("embedded", Workspace(folder / "workspace")), None)


def tuned_lightgbm(folder, data, outcome):
    from pipeline_lib.tracking.tracker import Tracker

    tuning = {"models": "lightgbm", "tuning": {"trials": TRIALS}, "split": {"folds": 1}}
    version = run(folder, data, "tuning", outcome=outcome, **tuning)["version"]
    client = Tracker(Workspace(folder / "workspace"), "tuning").client
    return client.get_run(client.get_model_version("tuning", version).run_id).data.params


def savehr_beside_lightgbm(folder):
    for seed, patients, condition in POPULATIONS:
        data, outcome = folder / f"seed{seed}", {"codes": condition}
        write_simulation(data, patients, 0, seed)
        models = ["savehr", {"lightgbm": tuned_lightgbm(folder, data, outcome)}]
        result = run(folder, data, condition, outcome=outcome, models=models)
        best = result["best"]
        print(condition, result["sets"]["test"], "best:", best)
        for model, metrics in result["metrics"].items():
            print(f"  {model} AUROC {metrics['test']['auroc']:.3f}")
        for metric in ("prevalence", "calibration_slope", "observed_expected"):
            low, high = (
                result["intervals"][best]["test"][f"{metric}_{end}"] for end in ("low", "high")
            )
            print(
                f"  {metric} {result['metrics'][best]['test'][metric]:.3f} ({low:.3f} to "
                f"{high:.3f})",
                flush=True,
            )


def across_the_icd_change(folder):
    """Trained on windows that hold only ICD-9, or only ICD-10; tested on ICD-10."""
    by_time = {
        "design": {"dates": ["2015-07-01", "2017-04-01"]},
        "split": {"test_from": "2017-01-01", "folds": 1},
    }
    for era, settings in {"before": by_time, "after": {"split": {"folds": 1}}}.items():
        for codes in ("category", "full", "ccs"):
            study = {
                "outcome": {"codes": "copd"},
                "features": {"codes": codes},
                "models": "logistic",
            }
            metrics = run(folder, folder / "seed21", "icd", **study, **settings)["metrics"][
                "logistic"
            ]["test"]
            print(
                f"trained {era}, {codes}: AUROC {metrics['auroc']:.3f}, O/E "
                f"{metrics['observed_expected']:.2f}",
                flush=True,
            )


if __name__ == "__main__":
    savehr_beside_lightgbm(Path(sys.argv[1]))
    across_the_icd_change(Path(sys.argv[1]))
