"""The SAVEHR paper's Tables 1 and 3, as Markdown: python -m benchmarks.savehr_table WORKSPACE

Runs the four studies in conf/papers, which read what `cohortline simulate` has written.
"""

import sys
from pathlib import Path

from tabulate import tabulate

from pipeline_lib.kinds.studies import load_study
from pipeline_lib.runtime.engines import open_engine
from pipeline_lib.runtime.workspace import Workspace
from pipeline_lib.workflow.retrain import run_study

CONDITIONS = {
    "heart_failure": "HF",
    "kidney_failure": "KF",
    "type_2_diabetes": "T2D",
    "copd": "COPD",
}


def main(workspace):
    results = {}
    for name, short in CONDITIONS.items():
        study = load_study(Path(__file__).parent.parent / f"conf/papers/savehr_{name}.yaml")
        results[short] = run_study(study, open_engine("embedded", workspace), None)["metrics"]

    def row(title, model, metric, suffix):
        first = [by_model[model][f"cross_validation{suffix}"] for by_model in results.values()]
        second = [by_model[model][f"p2{suffix}"][metric] for by_model in results.values()]
        spread = [f"{one[metric]:.3f} ± {one[f'{metric}_sd']:.3f}" for one in first]
        return [title, *spread, *(f"{value:.3f}" for value in second)]

    columns = [f"{population} {short}" for population in ("P1", "P2") for short in results]
    for metric in ("auprc", "auroc"):
        rows = [row(model, model, metric, "/case_control") for model in results["HF"]]
        rows.append(row("savehr, used prospectively", "savehr", metric, ""))
        rows += [row("prevalence", "savehr", "prevalence", "/case_control")] * (metric == "auprc")
        print(tabulate(rows, [metric, *columns], "github", disable_numparse=True), end="\n\n")


if __name__ == "__main__":
    main(Workspace(sys.argv[1]))
