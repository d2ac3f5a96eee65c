"""Measures models on labelled populations, and puts the results in MLflow."""

from collections.abc import Callable, Mapping
from datetime import date
from functools import cache, partial
from typing import Any

from pipeline_lib.errors import InputError
from pipeline_lib.evaluation.assessment import Assessment
from pipeline_lib.evaluation.metrics import Metrics
from pipeline_lib.kinds.stages import evaluator_for, report_of
from pipeline_lib.kinds.studies import Study
from pipeline_lib.privacy import held_out_metrics, is_masked, masked, masked_metrics
from pipeline_lib.report.results import RunResults, key_of
from pipeline_lib.report.verdict import with_verdict
from pipeline_lib.runtime.engines import Engine
from pipeline_lib.runtime.storage import AnyPath
from pipeline_lib.runtime.tables import Tables
from pipeline_lib.serving.predictor import Predictor
from pipeline_lib.serving.set_scores import scores_on
from pipeline_lib.tracking import descriptions
from pipeline_lib.tracking.registry import ORIGIN
from pipeline_lib.tracking.tracker import REPORT, RESULT, Tracker
from pipeline_lib.workflow.build import build_populations, build_valid
from pipeline_lib.workflow.exchange import export_results
from pipeline_lib.workflow.output import check_destination
from pipeline_lib.workflow.registered import registered_model


def assess(
    predictors: Mapping[str, Predictor],
    best: str,
    tables: Mapping[str, Tables],
    tables_of: Callable[[str], Tables],
    cross_validation: Mapping[str, Any],
    version: int | None = None,
) -> RunResults:
    study, evaluator, sets = predictors[best].study, evaluator_for(predictors[best]), {}
    for name in filter(tables.__contains__, study.evaluated_populations):
        sets.update(
            evaluator.evaluation_sets(name, tables[name], lambda: tables_of(study.development))
        )
    assessments = {
        name: Assessment(
            sets[name], scores | dict(evaluator.baselines(sets[name])), study.bootstrap, study.seed
        )
        for name, scores in scores_on(sets, predictors).items()
    }
    if any(is_masked(one.facts) for one in sets.values()):
        cross_validation = {
            model: {name: held_out_metrics(metrics) for name, metrics in by_set.items()}
            for model, by_set in cross_validation.items()
        }
    return RunResults(tables, assessments, predictors, best, cross_validation, version)


def log_results(
    results: RunResults,
    tracker: Tracker,
    run_id: str,
    model_runs: Mapping[str, str],
    more: dict[str, Any],
    finish: Callable[[str], str] = str,
) -> dict[str, Any]:
    """Each model's metrics go on its own run. The best one's, and the report, go on `run_id`.

    `finish` adds to the report what is known of a version that is registered already.
    """
    sets = results.assessments
    metrics: dict[str, dict[str, Any]] = {}
    intervals: dict[str, dict[str, Any]] = {}
    for model in [*results.predictors, *results.baselines]:
        metrics[model], intervals[model] = {}, {}
        for name, one in sets.items():
            if model in one.scores:
                metrics[model][name] = masked_metrics(one.metrics[model], one.on.facts)
                intervals[model][name] = masked_metrics(one.intervals(model), one.on.facts)
        metrics[model] |= results.cross_validation.get(model, {})
    for run, model in {
        **{run: model for model, run in model_runs.items()},
        run_id: results.best,
    }.items():
        tracker.log_metrics(run, metrics[model])
        tracker.log_metrics(run, intervals[model])
    gains = results.gains()
    baselines = {name: metrics[name] for name in results.baselines}
    tracker.log_metrics(run_id, {"baseline": _by_key(baselines), "gain": _by_key(gains)})
    report = report_of(results)
    tracker.log_metrics(run_id, report.figures)
    for name, text in {REPORT: finish(report.page.decode()), **report.files}.items():
        tracker.client.log_text(run_id, text, name)
    tracker.client.set_tag(run_id, "best_model", results.best)
    result = {
        "best": results.best,
        "metrics": metrics,
        "intervals": intervals,
        "gains": gains,
        "sets": {name: masked(one.on.facts) for name, one in sets.items()},
        "run_id": run_id,
        "report": tracker.artifact_address(run_id, REPORT),
    } | more
    tracker.client.log_dict(run_id, result, RESULT)
    return result


def _by_key(by_baseline: Mapping[str, Any]) -> dict[str, Any]:
    return {key_of(name): figures for name, figures in by_baseline.items()}


def evaluate_registered(
    study: Study,
    population: str,
    alias_or_version: str,
    engine: Engine,
    as_of: date | None,
    out: AnyPath | None = None,
) -> tuple[dict[str, Any], dict[str, Metrics]]:
    """What was logged, and each set's unmasked metrics. Of development, only `test` counts.

    `out` gets what was logged, as a file to send to the site that trained the model.
    """
    if out:
        check_destination(out, study, (".zip",))
    role = "development" if population in study.with_role("development") else "external"
    with registered_model(study, alias_or_version, engine.workspace, population, role) as model:
        trained, tracker, name = model.predictor.study, model.tracker, model.predictor.name
        if population not in trained.evaluated_populations:
            raise InputError(
                f"The model was trained on all of '{population}'. Name another population."
            )

        @cache
        def tables_of(name: str) -> Tables:
            return build_populations(trained, [name], engine, as_of)[name]

        tables = {population: build_valid(trained, population, engine, as_of)}
        results = assess({name: model.predictor}, name, tables, tables_of, {}, model.version)
        tags = {"model_version": str(model.version)}
        with tracker.active_run(
            tracker.start(f"version {model.version} on {population}", tags)
        ) as run_id:
            tracker.log_settings(run_id, {"population": population, "as_of": as_of})
            tracker.log_tables(run_id, tables)
            finish = partial(
                with_verdict,
                version=model.version,
                decision=model.registry.decision(model.entry),
                is_own=ORIGIN not in model.entry.tags,
            )
            result = log_results(results, tracker, run_id, {}, {"version": model.version}, finish)
            descriptions.describe_evaluation(tracker, run_id, trained, result)
        if out:
            export_results(model, population, result, out)
    return result, {key: one.metrics[name] for key, one in results.assessments.items()}
