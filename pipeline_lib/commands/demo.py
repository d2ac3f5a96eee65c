"""`simulate` and `demo`."""

import shlex
import shutil
import sys
from argparse import Namespace
from importlib.resources import files
from pathlib import Path

from pipeline_lib.commands import Output, models
from pipeline_lib.runtime.workspace import Workspace
from pipeline_lib.simulate.write import write_simulation

SCORED = {"simulated_heart_failure": "simulated_p2", "simulated_paediatrics": "simulated_other"}


def simulate(options: Namespace) -> Output:
    rows = write_simulation(
        options.folder, options.patients, options.notes, options.seed, exports=True
    )
    lines = [f"{count:>14,}  {name}" for name, count in rows.items()]
    return rows, "\n".join([f"Simulated data in {options.folder}:", *lines])


def demo(options: Namespace) -> Output:
    workspace = Workspace(options.workspace)
    folder = workspace.local_folder("demo")
    write_simulation(folder / "simulated", options.patients, options.notes, options.seed)
    results, texts = {}, []
    for name, population in SCORED.items():
        study = folder / f"{name}.yaml"
        study.write_bytes(
            files("pipeline_lib.simulate").joinpath(f"studies/{name}.yaml").read_bytes()
        )
        run, run_text = models.run(Namespace(**vars(options), study=study))
        scoring = {
            "population": population,
            "model": str(run["version"]),
            "reasons": 0,
            "top": None,
        }
        out = folder / f"{name}_scores.csv"
        scores, score_text = models.score(
            Namespace(**vars(options), **scoring, study=study, out=out)
        )
        results[name] = run | {"scores": scores}
        texts += [run_text, score_text]

    program = (
        "cohortline" if shutil.which("cohortline") else Path(sys.executable).with_name("cohortline")
    )
    command = shlex.join([str(program), "ui", "--workspace", str(workspace.root)])
    ending = f"All of this data is simulated. To browse the runs in MLflow:\n  {command}"
    return results, "\n\n".join([*texts, ending])


COMMANDS = {"demo": demo, "simulate": simulate}
