"""The entry points of the scripts in jobs/, each of which takes one step of a DAG.

A step leaves its outcome in the run's folder, where its task finds it.
"""

import argparse
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import get_args

from pipeline_lib.commands.console import BAD_INPUT, cause_of, console, is_bad_input
from pipeline_lib.commands.steps import DATA_STEPS, OTHER_STEPS
from pipeline_lib.device import Device, use_device
from pipeline_lib.errors import FAILED_AT
from pipeline_lib.runtime.run_folder import StepOutcome, outcome_name
from pipeline_lib.runtime.workspace import Workspace
from pipeline_lib.workflow.run_state import RunState

Step = Callable[[RunState, argparse.Namespace], StepOutcome]


def _parser(description: str, steps: Mapping[str, Step]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("step", choices=steps)
    parser.add_argument("--workspace", type=Workspace, required=True)
    parser.add_argument("--run", required=True, help="a name that all steps of one DAG run share")
    parser.set_defaults(population=None, model=None, device=None)
    return parser


def data_task() -> None:
    parser = _parser("Take a step that needs an engine, in a run that has begun.", DATA_STEPS)
    parser.add_argument("--population", help="for build, score and follow_up")
    parser.add_argument("--engine", default="spark")
    with console():
        _take(DATA_STEPS, parser.parse_args())


def training_task(arguments: list[str] | None = None) -> None:
    parser = _parser("Take one of the steps that need no Spark.", OTHER_STEPS)
    parser.add_argument("--study", help="for start")
    parser.add_argument("--as-of", help="for start")
    parser.add_argument("--parameters", default="[]", help="for start: the run's, as a JSON list")
    parser.add_argument("--model", help="for train")
    parser.add_argument("--device", choices=get_args(Device), help="for train and evaluate")
    parser.add_argument("--alert", default="", help="for promote: any text makes a refusal fail")
    parser.add_argument("--database", help="in Glue, for the two catalog steps")
    with console():
        _take(OTHER_STEPS, parser.parse_args(arguments))


def _take(steps: Mapping[str, Step], options: argparse.Namespace) -> None:
    state = RunState(options.workspace, options.run)
    name = outcome_name(options.step, options.population or options.model)
    try:
        if options.device:
            use_device(options.device)
        outcome = steps[options.step](state, options)
    except Exception as error:
        cause = cause_of(error) or f"{type(error).__name__}: {error}"
        with suppress(Exception):  # the workspace may be what failed
            address = getattr(error, FAILED_AT, "")
            state.save(
                name, StepOutcome("refused" if is_bad_input(error) else "failed", cause, address)
            )
        raise
    state.save(name, outcome)
    if outcome.status == "refused":
        sys.exit(BAD_INPUT)
