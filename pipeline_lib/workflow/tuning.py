"""Chooses a model's settings with Optuna, on held-out data alone. Each trial is a nested run."""

import math
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import optuna

from pipeline_lib.evaluation.metrics import LOWER_IS_BETTER
from pipeline_lib.privacy import held_out_metrics
from pipeline_lib.study.models import ModelSettings
from pipeline_lib.tracking.monitor import RunMonitor
from pipeline_lib.tracking.tracker import LOCK, PARENT
from pipeline_lib.workflow.fitting import Fitting

optuna.logging.set_verbosity(optuna.logging.ERROR)


@dataclass
class _TrialMonitor(RunMonitor):
    """Ends a trial whose first fold is doing worse than the median of earlier trials did."""

    trial: optuna.Trial = field(kw_only=True)

    def record(self, step: int, **metrics: float) -> None:
        super().record(step, **metrics)
        self.trial.report(metrics["held_out_loss"], len(self.curves))
        if self.trial.should_prune():
            raise optuna.TrialPruned


def tune(fitting: Fitting, model: str, parent: RunMonitor, lock: str) -> ModelSettings:
    study, tracker = fitting.study, parent.tracker
    defaults, space = study.models[model], study.search_space(model)
    if not space:
        return defaults
    # Optuna is given positions, since it cannot store a value that is a list.
    positions = {key: list(range(len(values))) for key, values in space.items()}

    def changes(chosen: dict[str, int]) -> dict:
        return {key: space[key][at] for key, at in chosen.items()}

    def objective(trial: optuna.Trial) -> float:
        for key, choices in positions.items():
            trial.suggest_categorical(key, choices)
        name = f"{parent.title}, trial {trial.number + 1}"
        run_id = tracker.start(name, {PARENT: parent.run_id, LOCK: lock})
        with tracker.active_run(run_id):
            tracker.log_settings(run_id, changes(trial.params))
            settings = defaults.changed(changes(trial.params))
            fit = partial(fitting.fit_fold, settings)
            try:
                fits = [fit(0, _TrialMonitor(tracker, run_id, name, trial=trial))]
                rest = range(1, fitting.folds.shared)
                fits += fitting.map_folds(settings, fit, RunMonitor(tracker, run_id, name), rest)
            except optuna.TrialPruned:
                tracker.client.set_tag(run_id, "pruned", True)
            else:
                _, scores = fitting.calibrated([np.concatenate([logits for _, logits in fits])])
                metrics = scores.metrics()
                tracker.log_metrics(run_id, {"held_out": held_out_metrics(metrics)})
                value = float(metrics[study.select_by] or 0)
                return value if study.select_by in LOWER_IS_BETTER else -value
        raise optuna.TrialPruned

    assert study.tuning is not None
    tuning, combinations = study.tuning, math.prod(map(len, positions.values()))
    if tuning.search == "grid":
        sampler = optuna.samplers.GridSampler(positions, study.seed)
        search = optuna.create_study(sampler=sampler, pruner=optuna.pruners.NopPruner())
    else:
        search = optuna.create_study(
            sampler=optuna.samplers.TPESampler(seed=study.seed, n_startup_trials=5),
            pruner=optuna.pruners.MedianPruner(n_startup_trials=3, n_warmup_steps=5),
        )
        # The model's own settings go first, so that tuning has to beat them.
        own = {key: getattr(defaults, key) for key in space}
        search.enqueue_trial({k: space[k].index(v) for k, v in own.items() if v in space[k]})
    trials = min(combinations, tuning.trials or (combinations if tuning.search == "grid" else 20))
    search.optimize(objective, trials, timeout=tuning.minutes and 60 * tuning.minutes)
    return defaults.changed(changes(search.best_params))
