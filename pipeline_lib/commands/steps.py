"""The steps of the DAGs, and what each says of itself. What is heavy is imported on use."""

import json
from argparse import Namespace
from datetime import UTC, date, datetime, timedelta
from typing import TYPE_CHECKING

from pipeline_lib.commands.text import follow_up_in_words, scoring_in_words
from pipeline_lib.errors import InputError
from pipeline_lib.kinds.stages import builder_for
from pipeline_lib.kinds.studies import load_study
from pipeline_lib.privacy import masked, masked_count
from pipeline_lib.runtime.engines import Engine, open_engine
from pipeline_lib.runtime.run_folder import StepOutcome
from pipeline_lib.study.settings import UnknownName
from pipeline_lib.workflow import catalog
from pipeline_lib.workflow.run_state import RunState

if TYPE_CHECKING:
    from pipeline_lib.tracking.tracker import Tracker
    from pipeline_lib.workflow.retrain import Retrain


def _tracker(state: RunState) -> "Tracker":
    from pipeline_lib.tracking.tracker import Tracker

    return Tracker(state.workspace, state.study.name)


def _retrain(state: RunState) -> "Retrain":
    from pipeline_lib.workflow.retrain import Retrain

    return Retrain(state)


def _engine(state: RunState, options: Namespace) -> Engine:
    state.require_same_code()
    return open_engine(options.engine, state.workspace)


def _as_of(text: str) -> date:
    try:
        day = date.fromisoformat(text.strip())
    except ValueError:
        raise InputError(f"as_of: '{text}' is not a date such as 2019-01-31.") from None
    # It is tomorrow already east of Greenwich.
    if day > datetime.now(UTC).date() + timedelta(1):
        raise InputError(f"as_of: {day} lies in the future. Leave it empty to run as of today.")
    return day


def start(state: RunState, options: Namespace) -> StepOutcome:
    for name in sorted(set(json.loads(options.parameters)) - {"as_of"}):
        raise InputError(str(UnknownName("parameter", name, ["as_of"])))
    state.start(load_study(options.study), _as_of(options.as_of) if options.as_of else None)
    state.save("address", _tracker(state).address())
    fixed = f"This run is as of {state.as_of or state.day}, and uses {options.study} as it is now."
    return StepOutcome("done", fixed)


def build(state: RunState, options: Namespace) -> StepOutcome:
    with _engine(state, options) as engine:
        tables = state.build([options.population], engine)[options.population]
    builder_for(state.study).require_valid(options.population, tables)
    rows = masked_count(tables[state.study.SPLIT_TABLE].rows)
    return StepOutcome(
        "done", f"The {state.study.SPLIT_TABLE} of {options.population} has {rows} rows."
    )


def prepare(state: RunState, options: Namespace) -> StepOutcome:
    retrain = _retrain(state)
    if not retrain.prepare():
        number = state.load("version")
        reason = f"Nothing is trained, since version {number} has the same tables and settings."
        return StepOutcome("skipped", reason, retrain.tracker.version_address(number))
    state.save("address", retrain.tracker.address(retrain.run_id))
    return StepOutcome("done", f"Fitted the vocabulary, to train {', '.join(state.study.models)}.")


def train(state: RunState, options: Namespace) -> StepOutcome:
    state.require_same_code()  # it may run from an image of its own
    retrain, metric = _retrain(state), state.study.select_by
    address = retrain.tracker.address(retrain.train(options.model))
    value = state.load(f"trained-{options.model}")["held_out"][metric]
    return StepOutcome("done", f"Trained {options.model}: held-out {metric} {value:.4f}.", address)


def evaluate(state: RunState, options: Namespace) -> StepOutcome:
    state.require_same_code()
    (retrain := _retrain(state)).evaluate()
    choice = f"Chose {state.load('best')}, the best by held-out {state.study.select_by}."
    return StepOutcome("done", choice, retrain.tracker.address(retrain.run_id))


def register(state: RunState, options: Namespace) -> StepOutcome:
    (retrain := _retrain(state)).register()
    number = state.load("version")
    deed = f"Registered {state.load('best')} as version {number}."
    return StepOutcome("done", deed, retrain.tracker.version_address(number))


def _decision(state: RunState) -> tuple[str, str]:
    """In words, and the address of its run."""
    from pipeline_lib.tracking.descriptions import verdict

    result = state.load("result")
    words = verdict(result["version"], result["promotion"])
    return words, _tracker(state).address(result["run_id"])


def gate(state: RunState, options: Namespace) -> StepOutcome:
    from pipeline_lib.workflow.promotion import reasons

    if not state.has("result"):  # or else the task was cleared, perhaps after an upgrade
        with _engine(state, options) as engine:
            _retrain(state).gate(engine)
    words, address = _decision(state)
    checks = reasons(state.load("result")["promotion"])
    return StepOutcome("done", "\n  ".join([words, *checks]), address)


def promote(state: RunState, options: Namespace) -> StepOutcome:
    """Done once, if this retrain has given the study a new champion."""
    (words, address), result = _decision(state), state.load("result")
    if state.take("new-champion"):
        return StepOutcome("done", f"{words} The scoring DAG is told.", address)
    if result["alias"] == "champion":
        words = f"Version {result['version']} had been made the champion before."
    elif options.alert:
        return StepOutcome("refused", words, address)
    return StepOutcome("skipped", f"{words} The champion stays as it was.", address)


def pin(state: RunState, options: Namespace) -> StepOutcome:
    """Every population of the run gets this version, even if the champion changes meanwhile."""
    from pipeline_lib.tracking.registry import CHAMPION, Registry

    registry = Registry(tracker := _tracker(state))
    state.save("version", number := int(registry.find(CHAMPION).version))
    deed = f"Version {number} is the champion, and scores every population of this run."
    return StepOutcome("done", deed, tracker.version_address(number))


def _scored(state: RunState, populations: list[str]) -> StepOutcome:
    summaries = {name: masked(state.load(f"scored-{name}")) for name in populations}
    words = "\n".join(scoring_in_words(*one) for one in summaries.items())
    run_id = summaries[populations[0]]["run_id"] if len(populations) == 1 else None
    return StepOutcome("done", words, _tracker(state).address(run_id))


def score(state: RunState, options: Namespace) -> StepOutcome:
    from pipeline_lib.workflow.score import score_population

    name, version = options.population, str(state.load("version"))
    with _engine(state, options) as engine:
        summary = score_population(state.study, name, version, None, engine, state.as_of)
    state.save(f"scored-{name}", summary)
    return _scored(state, [name])


def follow_up(state: RunState, options: Namespace) -> StepOutcome:
    from pipeline_lib.workflow import follow_up as following

    if not state.has("version"):
        return StepOutcome("skipped", "This run failed before it had a model. See its red task.")
    with _engine(state, options) as engine:
        result = following.follow_up(state.study, options.population, [], engine, state.as_of)
    # The link leads to an alert if there is one, and otherwise to the latest batch.
    logged = [one for one in result["batches"] if "run_id" in one]
    runs = [one["run_id"] for one in sorted(logged, key=lambda one: bool(one["alerts"]))]
    address = _tracker(state).address(runs[-1] if runs else None)
    return StepOutcome(
        "refused" if result["alerts"] else "done", follow_up_in_words(result), address
    )


def confirm(state: RunState, options: Namespace) -> StepOutcome:
    outcome = _scored(state, state.study.scored_populations)
    state.save("result", outcome.message)  # so that `clean` knows that the run has ended
    return outcome


def catalog_tables(state: RunState, options: Namespace) -> StepOutcome:
    catalog.catalog_tables(state, options.database)
    return StepOutcome("done", f"Registered the tables in Glue's database {options.database}.")


def catalog_scores(state: RunState, options: Namespace) -> StepOutcome:
    catalog.catalog_scores(state, options.database)
    return StepOutcome("done", f"Registered the scores in Glue's database {options.database}.")


DATA_STEPS = {step.__name__: step for step in (build, gate, score, follow_up)}
OTHER_STEPS = {
    step.__name__: step
    for step in (start, prepare, train, evaluate, register, promote, pin, confirm)
} | {"catalog_tables": catalog_tables, "catalog_scores": catalog_scores}
