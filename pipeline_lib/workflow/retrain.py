"""From built tables to a champion: prepare, train, evaluate, register and gate.

`run` takes these steps in one process, and a DAG takes each in a task. Each can be repeated.
"""

import json
import logging
import time
import uuid
from datetime import date, datetime
from functools import cached_property
from typing import Any

from pipeline_lib import __version__
from pipeline_lib.kinds.stages import builder_for
from pipeline_lib.kinds.studies import Study
from pipeline_lib.privacy import held_out_metrics, masked
from pipeline_lib.runtime.engines import Engine
from pipeline_lib.runtime.fingerprints import fingerprint, source_code
from pipeline_lib.serving.user_models import UserModel
from pipeline_lib.sources.ingest.row_counts import PRIVATE
from pipeline_lib.study.models import ENSEMBLE, ModelSettings
from pipeline_lib.text import in_markdown
from pipeline_lib.tracking import descriptions
from pipeline_lib.tracking.monitor import RunMonitor
from pipeline_lib.tracking.registry import (
    AS_OF,
    CHAMPION,
    FINGERPRINT,
    RECORDS_TO,
    STUDY_RUN,
    Registry,
)
from pipeline_lib.tracking.tracker import DESCRIPTION, LOCK, PARENT, REPORT, RESULT, Tracker
from pipeline_lib.training.plugins import plugin_fingerprint
from pipeline_lib.workflow import promotion
from pipeline_lib.workflow.cross_validation import cross_validate, outer_fittings, write_outer_folds
from pipeline_lib.workflow.evaluate import assess, log_results
from pipeline_lib.workflow.fitting import Fitting, best_model
from pipeline_lib.workflow.run_state import RunState

log = logging.getLogger(__name__)


def run_study(study: Study, engine: Engine, as_of: date | None) -> dict[str, Any]:
    key = f"{study.name}-{datetime.now():%Y%m%d-%H%M%S}-{uuid.uuid4().hex[:4]}"
    state = RunState(engine.workspace, key)
    with engine:
        state.start(study, as_of)
        state.build([study.development, *study.with_role("external")], engine)
    retrain = Retrain(state)
    with state.workspace.locks.local(state.key):
        if retrain.prepare(lock=state.key):
            for model in sorted(study.models, key=ENSEMBLE.__eq__):
                retrain.train(model)
            retrain.evaluate()
            retrain.register()
        with engine:
            retrain.gate(engine)
    return state.load("result")


class Retrain:
    def __init__(self, state: RunState) -> None:
        self.state = state
        self.study = state.study
        folder = state.workspace.folder("fits") / self.fingerprint
        self.fitting = Fitting(self.study, state.tables[state.study.development], folder)
        self.outer = outer_fittings(self.fitting)
        self.tracker = Tracker(state.workspace, state.study.name)
        self.registry = Registry(self.tracker)
        self.tracker.close_orphans()

    @cached_property
    def fingerprint(self) -> str:
        """Of all that decides the result: the tables, the settings and our code."""
        reading = {"id_space", "label_map"}
        tables = {
            name: [
                self.study.populations[name].model_dump(include=reading),
                [t.fingerprint for t in named.values()],
            ]
            for name, named in self.state.tables.items()
        }
        elsewhere = {"populations", "dictionary", "description", "schedule", "scoring"}
        models = self.study.models.values()
        plugins = [
            plugin_fingerprint(m.model, m.plugin) for m in models if isinstance(m, UserModel)
        ]
        settings = self.study.model_dump(exclude=elsewhere)
        return fingerprint(tables, settings, source_code(), plugins, self.state.training_digests)

    @cached_property
    def run_id(self) -> str:
        return self.state.load("run")

    def prepare(self, lock: str | None = None) -> bool:
        """Fits the encoder and opens the study's run. False if there is nothing new to train on."""
        for population, tables in self.state.tables.items():
            builder_for(self.study).require_valid(population, tables)
        if version := self.registry.trained_on(self.fingerprint):
            log.info(
                "Version %s is of the same tables and settings, so nothing is trained.",
                version.version,
            )
            self.state.save("version", int(version.version))
            return False
        log.info("Fitting the vocabulary")
        self.state.save("fits", self.fingerprint)
        with self.state.workspace.locks.local(self.fingerprint):
            self.fitting.prepare()
            folds = self.fitting.folds.count
            if not all(outer.is_prepared for outer in self.outer):
                write_outer_folds(self.fitting, self.outer)
            for outer in self.outer:
                outer.prepare()

        tags = {LOCK: lock, FINGERPRINT: self.fingerprint, "cohortline.version": __version__}
        tags[DESCRIPTION] = descriptions.question(self.study)
        run_id = self.tracker.start(self.study.name, tags)
        self.state.save("run", run_id)
        with self.tracker.active_run(run_id, finish=False):
            settings = self.study.model_dump(exclude={"populations", "description", "models"})
            extra = {"models": list(self.study.models), "as_of": self.state.as_of, "folds": folds}
            self.tracker.log_settings(run_id, settings | extra)
            self.tracker.log_tables(run_id, self.state.tables)
            self.tracker.client.log_dict(run_id, self.study.model_dump(mode="json"), "study.yaml")
            self.tracker.client.log_dict(run_id, self._table_summaries(), "tables.json")
        return True

    def _table_summaries(self) -> dict[str, Any]:
        # The rows read are about as many as the patients, from which others could be subtracted.
        private = (*PRIVATE, "read", "kept")
        return {
            f"{population}/{name}": masked(
                {k: v for k, v in table.summary.items() if k not in private}
            )
            for population, tables in self.state.tables.items()
            for name, table in tables.items()
            if table.summary
        }

    def train(self, model: str) -> str:
        """Returns the model's run."""
        workspace, tracker, started = self.state.workspace, self.tracker, time.monotonic()
        lock, device = f"{self.state.key}-{model}", self.fitting.device_of(model)
        tags = {PARENT: self.run_id, LOCK: lock, "device": device}
        tags[DESCRIPTION] = (
            f"The training of {in_markdown(model)}. [Its retrain]({tracker.address(self.run_id)}) "
            "has the report, and says which model was chosen."
        )
        if self.state.has(attempt := f"training-{model}"):
            # Its machine may have been taken away, as a spot instance is, with no chance to say so.
            tracker.close_if_running(self.state.load(attempt))
        # A second retrain of the same data waits at the second lock, and then finds the work done.
        with (
            workspace.locks.local(lock),
            workspace.locks.local(f"{self.fingerprint}-{model}"),
            tracker.active_run(self.run_id, finish=False),
            tracker.active_run(tracker.start(model, tags)) as run_id,
        ):
            self.state.save(attempt, run_id)
            tracker.log_tables(run_id, {self.study.development: self.fitting.tables})
            monitor = RunMonitor(tracker, run_id, model)
            tracker.log_settings(run_id, self._settings(self.fitting, model, monitor, lock))
            metrics = self.fitting.train(model, monitor)
            for number, outer in enumerate(self.outer, 1):
                self._settings(outer, model, monitor.within(f"outer {number}"), lock)
                outer.train(model, monitor.within(f"outer {number}"))
            seconds = time.monotonic() - started
            tracker.log_metrics(run_id, {"held_out": held_out_metrics(metrics), "seconds": seconds})
            self.state.save(f"trained-{model}", {"run_id": run_id, "held_out": metrics})
        key = self.study.select_by
        log.info(
            "Trained %s on %s in %.0f s: held-out %s %.4f",
            model,
            device,
            seconds,
            key,
            metrics[key],
        )
        return run_id

    def _settings(
        self, fitting: Fitting, model: str, monitor: RunMonitor, lock: str
    ) -> ModelSettings:
        if not self.study.search_space(model):
            return fitting.chosen_settings(model, lambda: self.study.models[model])
        from pipeline_lib.workflow.tuning import tune

        return fitting.chosen_settings(model, lambda: tune(fitting, model, monitor, lock))

    def evaluate(self) -> None:
        log.info("Evaluating")
        with self.tracker.active_run(self.run_id, finish=False):
            trained = {model: self.state.load(f"trained-{model}") for model in self.study.models}
            key = self.study.select_by
            held_out = {model: record["held_out"][key] for model, record in trained.items()}
            best = best_model(
                self.study, {model: one["held_out"] for model, one in trained.items()}
            )
            predictors = {model: self.fitting.predictor(model) for model in trained}
            tables = self.state.tables
            results = assess(
                predictors,
                best,
                tables,
                tables.__getitem__,
                cross_validate(self.outer),
            )
            runs = {model: record["run_id"] for model, record in trained.items()}
            selection = {"selection": {"by": key, "held_out": held_out}}
            log_results(results, self.tracker, self.run_id, runs, selection)
            self.state.save("best", best)

    def register(self) -> None:
        best = self.state.load("best")
        with self.tracker.active_run(self.run_id), self.state.workspace.local_scratch() as scratch:
            self.fitting.package(best, scratch / "predictor")
            tags = {FINGERPRINT: self.fingerprint, STUDY_RUN: self.run_id, "model": best}
            tags[AS_OF] = str(self.state.day)
            table = self.state.tables[self.study.development][self.study.SPLIT_TABLE]
            if months := table.summary["months"]:
                tags[RECORDS_TO] = months[-1]
            run_id = self.state.load(f"trained-{best}")["run_id"]
            metrics = json.loads(self.tracker.read_artifact(self.run_id, RESULT))["metrics"][best]
            version = self.registry.register(scratch / "predictor", run_id, tags, metrics)
            self.state.save("version", int(version.version))

    def gate(self, engine: Engine) -> None:
        """Judges the version, and moves the aliases. The engine builds the champion's features."""
        number = self.state.load("version")
        run_id = self.registry.find(number).tags[STUDY_RUN]
        result = json.loads(self.tracker.read_artifact(run_id, RESULT))
        decision, fresh = promotion.decide(self.state, self.registry, number, result, engine)
        alias = {version: alias for alias, version in sorted(self.registry.aliases().items())}.get(
            number
        )
        # The workspace may have been moved since the result was written.
        result["report"] = self.tracker.artifact_address(run_id, REPORT)
        is_new = alias == CHAMPION and decision["promoted"] and (fresh or self.state.has("run"))
        self.state.save("new-champion", is_new)
        self.state.save(
            "result", result | {"version": number, "alias": alias, "promotion": decision}
        )
