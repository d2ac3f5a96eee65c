"""Every command and every model, on small and large inputs, as a user calls them."""

import json
import sys
import uuid
from collections.abc import Iterator
from pathlib import Path

import pyarrow.parquet as pq

from benchmarks.bench import Bench, clinic, coded
from benchmarks.measure import ROOT, Comparison, Cost, Timing, cohortline, require_agreement, run
from pipeline_lib.notes.models import registry as notes
from pipeline_lib.onset.models import registry as onset
from pipeline_lib.runtime.workspace import Workspace
from pipeline_lib.study.models import ENSEMBLE
from pipeline_lib.tracking.tracker import Tracker

PATIENTS, NOTES = (20_000, 240_000, 2_400_000), (2_000, 20_000)
SCORED_PATIENTS = 1_000_000
PARSE_DAGS = """
import runpy, time
import airflow.sdk, airflow.providers.apache.spark.operators.spark_submit
started = time.perf_counter()
runpy.run_path("dags/cohortline_dags.py")
print(time.perf_counter() - started)
"""


def onset_study(bench: Bench, patients: int, scored: Path | None = None, **settings) -> Path:
    data = bench.simulated(bench.sized(patients))
    other = coded(scored, "scoring") if scored else coded(data / "p2", "external")
    populations = {"own": coded(data / "p1"), "other": other}
    outcome = {"codes": "heart_failure"}
    return bench.study("onset", kind="onset", populations=populations, outcome=outcome, **settings)


def notes_study(bench: Bench, records: int, **settings) -> Path:
    data = bench.simulated(notes=bench.sized(records)) / "notes"
    populations = {
        "own": clinic(data / "clinic.csv"),
        "other": clinic(data / "other.csv", "external"),
    }
    return bench.study("notes", kind="notes", populations=populations, **settings)


def _each_command(bench: Bench, study: Path) -> dict[str, Cost]:
    other, out = [study, "--population", "other", "--model", 1], bench.folder / "scores.parquet"
    costs = {
        "`check`": bench.cold("check", study)[0],
        "`build`": bench.call("build", study)[0],
        "`build`, nothing changed": bench.call("build", study)[0],
        "`run`, after `build`": bench.call("run", study)[0],
        "`run`, nothing changed": bench.call("run", study)[0],
        "`evaluate`": bench.call("evaluate", *other)[0],
        "`score`": bench.call("score", *other, "--out", out)[0],
        "`score --reasons 3`": bench.call("score", *other, "--out", out, "--reasons", 3)[0],
    }
    someone = pq.read_table(out)[0][0].as_py()
    export = ["dictionary", study, "--out", bench.empty("terms") / "terms.tsv"]
    return costs | {
        "`explain`": bench.call("explain", *other, "--id", someone)[0],
        **({"`dictionary`": bench.call(*export)[0]} if study.stem == "notes" else {}),
        "`promote`": bench.call("promote", study, "--model", 1)[0],
        "`clean`": bench.call("clean")[0],
    }


def _by_size(costs: dict[str, dict[str, Cost]]) -> Iterator[Timing]:
    for work in next(iter(costs.values())):
        yield Timing(work, {size: each.get(work) for size, each in costs.items()})


def commands(bench: Bench) -> Iterator[Timing]:
    yield Timing("`--help`", {"Time": cohortline("--help")[0]})
    yield Timing("`init`", {"Time": cohortline("init", bench.empty("init") / "study.yaml")[0]})
    home = {"AIRFLOW_HOME": str(bench.empty("airflow"))}
    seconds = float(run(sys.executable, "-c", PARSE_DAGS, **home)[1].split()[-1])
    studies = len(list((ROOT / "conf/studies").iterdir()))
    yield Timing(f"Parsing the DAGs of {studies} studies", {"Time": Cost(seconds)})
    yield Timing("`demo`", {"Time": bench.cold("demo")[0]})
    yield from _by_size(
        {
            f"{bench.sized(n):,} patients": _each_command(bench, onset_study(bench, n))
            for n in PATIENTS
        }
    )
    yield from _by_size(
        {f"{bench.sized(n):,} notes": _each_command(bench, notes_study(bench, n)) for n in NOTES}
    )


def _each_model(bench: Bench, study: Path) -> dict[str, Cost]:
    # A new path each time, since MLflow keeps its connection to a database that was deleted.
    workspace = bench.empty("models") / uuid.uuid4().hex
    models = json.loads(cohortline("run", study, "--workspace", workspace, "--json")[1])["metrics"]
    tracker = Tracker(Workspace(workspace), study.stem)
    runs = {one.info.run_name: one for one in tracker.client.search_runs([tracker.experiment_id])}
    return {
        f"`{model}`": Cost(runs[model].data.metrics["seconds"]) for model in models if model in runs
    }


def models(bench: Bench) -> Iterator[Timing]:
    """One fold of each, as MLflow's `seconds` has it."""
    for write, known, sizes, unit in [
        (onset_study, onset.MODELS, (20_000, 100_000), "patients"),
        (notes_study, notes.MODELS, (500, 2_000), "notes"),
    ]:
        settings = {"models": [name for name in known if name != ENSEMBLE], "split": {"folds": 1}}
        yield from _by_size(
            {
                f"{bench.sized(n):,} {unit}": _each_model(bench, write(bench, n, **settings))
                for n in sizes
            }
        )


def scoring(bench: Bench) -> Iterator[Comparison]:
    """Each default model, trained on other patients."""
    data = bench.simulated(bench.sized(SCORED_PATIENTS)) / "p1"
    out = bench.folder / "scores.parquet"
    bench.empty("workspace")
    names = [one for one in onset.OnsetStudy.model_fields["models"].default if one != ENSEMBLE]
    for model in names:
        study = onset_study(bench, PATIENTS[1], data, models=model)
        bench.call("run", study)
    building, paths = bench.call("build", study)
    members = pq.read_table(paths["onset"]["other"]["cohort"], columns=["patient_id"])
    for version, model in enumerate(names, 1):
        cost, summary = bench.call(
            "score", study, "--population", "other", "--model", version, "--out", out
        )
        require_agreement(summary["scored"] == len(members), "the number of patients scored")
        yield Comparison(
            f"`score` with `{model}`", cost, "Building the features", building, 1 / 1.5
        )
