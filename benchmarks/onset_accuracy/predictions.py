"""Fits a study as `run` does, and returns each model's risks for patients whom it has not seen."""

import pandas as pd

from pipeline_lib.kinds.stages import evaluator_for
from pipeline_lib.runtime.engines import open_engine
from pipeline_lib.runtime.fingerprints import fingerprint, source_code
from pipeline_lib.runtime.workspace import Workspace
from pipeline_lib.study.base import Tuning
from pipeline_lib.tracking.monitor import RunMonitor
from pipeline_lib.tracking.tracker import Tracker
from pipeline_lib.workflow.build import build_valid
from pipeline_lib.workflow.cross_validation import outer_fittings, write_outer_folds
from pipeline_lib.workflow.fitting import Fitting, best_model
from pipeline_lib.workflow.tuning import tune

CHOSEN, TUNED = "chosen", "tuned_lightgbm"


def predictions(study, folder, trials):
    """A row for each member who is tested, with the `part` that they are in."""
    workspace = Workspace(folder)
    with open_engine("embedded", workspace) as engine:
        tables = build_valid(study, study.development, engine, None)
    key = fingerprint([one.fingerprint for one in tables.values()], study, trials, source_code())
    whole = Fitting(study, tables, workspace.folder("fits") / key)
    if outer := outer_fittings(whole):
        write_outer_folds(whole, outer)
    tracker = Tracker(workspace, study.name)
    with tracker.active_run(tracker.start("accuracy", {})) as run_id:
        monitor = RunMonitor(tracker, run_id, "accuracy")
        parts = [_tested(fitting, monitor, trials) for fitting in outer or [whole]]
    return pd.concat(part.assign(part=f"{study.seed}/{at}") for at, part in enumerate(parts))


def _tested(fitting, monitor, trials):
    study, held_out = fitting.study, {}
    fitting.prepare()
    for model, settings in study.models.items():
        fitting.chosen_settings(model, lambda settings=settings: settings)
        held_out[model] = fitting.train(model, monitor.within(model))
    predictors = {model: fitting.predictor(model) for model in study.models}
    predictors[CHOSEN] = predictors[best := best_model(study, held_out)]

    # On the same features and the same inner folds, but no part of the ensemble.
    changes = {"models": {TUNED: study.models["lightgbm"]}, "tuning": Tuning(trials=trials)}
    rival = Fitting(study.model_copy(update=changes), fitting.tables, fitting.folder)
    rival.chosen_settings(TUNED, lambda: tune(rival, TUNED, monitor, "accuracy"))
    rival.train(TUNED, monitor.within(TUNED))
    predictors[TUNED] = rival.predictor(TUNED)

    evaluator = evaluator_for(predictors[CHOSEN])
    tested = evaluator.evaluation_sets(study.development, fitting.tables, dict)["test"]
    scores = {name: one.scores(tested.examples) for name, one in predictors.items()}
    risks = {name: one.risks for name, one in (scores | evaluator.baselines(tested)).items()}
    rows = tested.rows.select(["patient_id", "label", "weight"]).to_pandas()
    return rows.assign(**risks, best=best, repeat=study.seed).query("weight > 0")
