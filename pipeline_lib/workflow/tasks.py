"""The steps of the DAGs, one to a process, as the scripts in jobs/ take them.

A step's last line of output is what Airflow keeps as its XCom: a reference, never data.
"""

import argparse
import sys
from datetime import date

from pipeline_lib.console import console
from pipeline_lib.engine import Engine
from pipeline_lib.study.load import load_study
from pipeline_lib.workflow.plan import Plan
from pipeline_lib.workspace import Workspace

# Airflow reads this exit status as "skipped".
NOTHING_TO_DO = 99


def _parser(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--workspace", type=Workspace, required=True)
    parser.add_argument("--run", required=True, help="a name that all steps of one DAG run share")
    return parser


def data_task() -> None:
    parser = _parser("Build or score one population, in a run that has been started.")
    parser.add_argument("step", choices=["build", "score"])
    parser.add_argument("--population", required=True)
    parser.add_argument("--engine", default="spark")
    with console():
        options = parser.parse_args()
        plan, population = Plan(options.workspace, options.run), options.population
        with Engine(options.engine, options.workspace) as engine:
            if options.step == "build":
                return plan.build([population], engine)
            from pipeline_lib.workflow.score import score_population

            version = str(plan.recall("version"))
            summary = score_population(plan.study, population, version, None, engine, plan.as_of)
            plan.note(f"scored-{population}", summary)


def training_task() -> None:
    parser = _parser("Take one of the steps that need no Spark.")
    steps = ["start", "prepare", "train", "evaluate", "register", "promote", "pin", "confirm"]
    parser.add_argument("step", choices=steps)
    parser.add_argument("--study", help="for start")
    parser.add_argument("--as-of", type=date.fromisoformat, help="for start")
    parser.add_argument("--model", help="for train")
    with console():
        options = parser.parse_args()
        plan = Plan(options.workspace, options.run)
        if options.step == "start":
            return plan.start(load_study(options.study), options.as_of)
        take = _scoring_step if options.step in ("pin", "confirm") else _retrain_step
        if (reference := take(plan, options)) is None:
            sys.exit(NOTHING_TO_DO)
        print(reference)


def _retrain_step(plan: Plan, options: argparse.Namespace) -> str | None:
    from pipeline_lib.workflow.retrain import Retrain

    retrain = Retrain(plan)
    if options.step == "train":
        return retrain.tracker.address(retrain.train(options.model))
    if getattr(retrain, options.step)() is False:
        return None
    return retrain.tracker.address(
        plan.recall("run") if plan.has("run") else plan.recall("result")["run_id"]
    )


def _scoring_step(plan: Plan, options: argparse.Namespace) -> str | None:
    from pipeline_lib.tracking.registry import CHAMPION, Registry
    from pipeline_lib.tracking.tracker import Tracker

    tracker = Tracker(plan.workspace, plan.study.name)
    if options.step == "confirm":
        runs = [plan.recall(f"scored-{name}")["run_id"] for name in plan.study.scored_populations]
        plan.note("result", runs)
        return tracker.address(runs[0])
    # Every population of the run gets this version, even if the champion changes meanwhile.
    version = int(Registry(tracker).find(CHAMPION).version)
    plan.note("version", version)
    return f"version {version}"
