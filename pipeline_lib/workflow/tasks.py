"""The steps of a retrain, one to a process, as the scripts in jobs/ take them."""

import argparse
import sys
from datetime import date

from pipeline_lib.console import console
from pipeline_lib.engine import Engine
from pipeline_lib.study.load import load_study
from pipeline_lib.workflow.plan import Plan
from pipeline_lib.workspace import Workspace

# Airflow reads this exit status as "skip this task and those after it".
NOTHING_TO_DO = 99


def _parser(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--workspace", type=Workspace, required=True)
    parser.add_argument("--retrain", required=True, help="a name that all steps of a retrain share")
    return parser


def build_task() -> None:
    parser = _parser("Build one population of a retrain that has been started.")
    parser.add_argument("--population", required=True)
    parser.add_argument("--engine", default="spark")
    with console():
        options = parser.parse_args()
        with Engine(options.engine, options.workspace) as engine:
            Plan(options.workspace, options.retrain).build([options.population], engine)


def training_task() -> None:
    parser = _parser("Take one of the steps of a retrain that need no Spark.")
    parser.add_argument("step", choices=["start", "prepare", "train", "evaluate", "register"])
    parser.add_argument("--study", help="for start")
    parser.add_argument("--as-of", type=date.fromisoformat, help="for start")
    parser.add_argument("--model", help="for train")
    with console():
        options = parser.parse_args()
        plan = Plan(options.workspace, options.retrain)
        if options.step == "start":
            plan.start(load_study(options.study), options.as_of)
            return
        from pipeline_lib.workflow.retrain import Retrain

        retrain = Retrain(plan)
        if options.step == "prepare":
            sys.exit(0 if retrain.prepare() else NOTHING_TO_DO)
        elif options.step == "train":
            retrain.train(options.model)
        else:
            getattr(retrain, options.step)()
