import argparse
import warnings
from collections import Counter, defaultdict
from pathlib import Path

import pandas as pd
from loky import ProcessPoolExecutor

from benchmarks.onset_accuracy import outcomes, tables
from benchmarks.onset_accuracy.predictions import predictions
from pipeline_lib.runtime.workers import CORES
from pipeline_lib.simulate.write import write_simulation

SETS = [*outcomes.REAL, "simulated"]
parser = argparse.ArgumentParser("python -m benchmarks.onset_accuracy")
parser.add_argument("sets", nargs="*", metavar="SET", help=f"of {', '.join(SETS)}; default: all")
parser.add_argument("--folder", type=Path, default=Path("data/accuracy"), help="for all files")
parser.add_argument("--folds", type=int, default=3)
parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2], help="one for each repeat")
parser.add_argument("--trials", type=int, default=8, help="to tune LightGBM with")
options = parser.parse_args()
if unknown := set(options.sets) - set(SETS):
    parser.error(f"there is no set called {unknown.pop()}")
folder, studies = options.folder.resolve(), []

for data in options.sets or SETS:
    if data in outcomes.REAL:
        studies += [
            (data, outcome, outcomes.real_study(data, outcome, options.folds, seed))
            for outcome in outcomes.REAL[data]
            for seed in options.seeds
        ]
        continue
    if not (folder / data).exists():
        write_simulation(folder / data, **outcomes.SIMULATION)
    studies += [
        (data, one, outcomes.simulated_study(folder / data, one)) for one in outcomes.SIMULATED
    ]

warnings.filterwarnings("ignore", "A worker was restarted")  # loky takes a large fit for a leak
# These fits are small, and go fastest with a core each.
with ProcessPoolExecutor(CORES, env={"OMP_NUM_THREADS": "1"}) as pool:
    jobs = [
        pool.submit(predictions, study, folder / f"{data}-{outcome}-{study.seed}", options.trials)
        for data, outcome, study in studies
    ]
    found = defaultdict(dict)
    for (data, outcome, _), job in zip(studies, jobs, strict=True):
        name = f"{data}, {outcome}"
        found[data][name] = pd.concat([found[data].get(name), job.result()])
    figures = dict(zip(found, pool.map(tables.figures_of, found.values()), strict=True))

for group in (outcomes.REAL, ["simulated"]):
    if rows := {name: one for data in group for name, one in figures.get(data, {}).items()}:
        parts = [own.drop_duplicates("part") for data in group for own in found[data].values()]
        chosen = Counter(best for part in parts for best in part["best"])
        print(tables.table(rows), f"Chosen: {dict(chosen.most_common())}", sep="\n\n", end="\n\n")
