"""Measures a model on labelled populations."""

import logging
from collections.abc import Mapping
from datetime import date
from functools import cache

from pipeline_lib.engine import Engine
from pipeline_lib.kind import EvaluationSet, Tables
from pipeline_lib.predictor import Predictor
from pipeline_lib.study.load import Study
from pipeline_lib.tracking.tracker import masked
from pipeline_lib.workflow.build import build_populations
from pipeline_lib.workflow.registered import registered_model

log = logging.getLogger(__name__)
Results = dict[str, dict[str, float | None]]


def measure(predictor: Predictor, sets: Mapping[str, EvaluationSet]) -> Results:
    return {
        name: predictor.kind.metrics(
            each.examples.labels, predictor.probabilities(each.examples.inputs)
        )
        for name, each in sets.items()
    }


def evaluate_registered(
    study: Study, population: str, wanted: str, engine: Engine, as_of: date | None
) -> tuple[Results, dict[str, dict]]:
    """The metrics, and the facts of each set. Of the development population, only `test` counts."""
    role = "development" if population == study.development else "external"
    with registered_model(study, wanted, engine.workspace, population, role) as model:
        kind, tracker = model.kind, model.tracker

        @cache
        def tables(name: str = study.development) -> Tables:
            return build_populations(kind, [name], engine, as_of)[name]

        kind.require_complete(population, tables(population))
        sets = kind.evaluation_sets(model.predictor.encoder, population, tables(population), tables)
        results = measure(model.predictor, sets)

    facts = {name: masked(each.facts) for name, each in sets.items()}
    name = f"version {model.version} on {population}"
    with tracker.watching(tracker.start(name, {"model_version": str(model.version)})) as run_id:
        tracker.log_settings(run_id, {"population": population, "as_of": as_of})
        tracker.log_tables(run_id, {population: tables(population)})
        tracker.log_metrics(run_id, results)
        tracker.client.log_dict(run_id, {"metrics": results, "sets": facts}, "result.json")
    log.info("Evaluated version %s (%s)", model.version, model.predictor.name)
    return results, facts
