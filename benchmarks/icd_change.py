"""How each kind of token crosses from ICD-9 to ICD-10: python -m benchmarks.icd_change FOLDER"""

import sys
from pathlib import Path

from pipeline_lib.kinds.studies import parse_study
from pipeline_lib.runtime.engines import open_engine
from pipeline_lib.runtime.workspace import Workspace
from pipeline_lib.simulate.write import write_simulation
from pipeline_lib.workflow.retrain import run_study

PATIENTS, SEED = 100_000, 21


def run(folder, **settings):
    tables = {name: str(folder / "p1" / name) for name in ("patients", "events", "enrolment")}
    populations = {"p1": {"role": "development"} | tables}
    study = parse_study(
        {"name": "icd", "kind": "onset", "populations": populations} | settings, None
    )
    return run_study(study, open_engine("embedded", Workspace(folder / "workspace")), None)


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
                metrics = run(folder, **study, **settings)["metrics"]["logistic"]["test"]
                figures = f"AUROC {metrics['auroc']:.3f}, O/E {metrics['observed_expected']:.2f}"
                print(f"{condition}, trained {era} the change, {codes}: {figures}", flush=True)


if __name__ == "__main__":
    write_simulation(folder := Path(sys.argv[1]).resolve(), PATIENTS, 0, SEED)
    across_the_icd_change(folder)
