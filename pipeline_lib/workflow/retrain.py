"""From built tables to a registered model: prepare, train, evaluate and register.

`run` takes these steps in one process, and a DAG takes each in a task. Each can be repeated.
"""

import logging
import shutil
import time
import uuid
from datetime import date, datetime
from functools import cached_property
from typing import Any

import numpy as np
from mlflow.entities.model_registry import ModelVersion

from pipeline_lib import __version__
from pipeline_lib.engine import Engine
from pipeline_lib.kind import Encoder, EvaluationSet, kind_of
from pipeline_lib.predictor import Predictor, describe_model, weights_file
from pipeline_lib.study.load import Study
from pipeline_lib.study.models import ENSEMBLE
from pipeline_lib.tracking.monitor import RunMonitor
from pipeline_lib.tracking.registry import FINGERPRINT, STUDY_RUN, Registry
from pipeline_lib.tracking.tracker import LOCK, PARENT, Tracker, masked
from pipeline_lib.training.calibration import calibrate
from pipeline_lib.training.examples import Folds
from pipeline_lib.workflow.evaluate import measure
from pipeline_lib.workflow.plan import Plan
from pipeline_lib.workspace import fingerprint, read_json, source_code

log = logging.getLogger(__name__)
RESULT = "result.json"


def run_study(study: Study, engine: Engine, as_of: date | None) -> dict[str, Any]:
    plan = Plan(
        engine.workspace, f"{study.name}-{datetime.now():%Y%m%d-%H%M%S}-{uuid.uuid4().hex[:4]}"
    )
    plan.start(study, as_of)
    with engine:
        plan.build(study.labelled_populations, engine)
    retrain = Retrain(plan)
    with plan.workspace.lock(plan.key):
        if retrain.prepare(lock=plan.key):
            for model in sorted(study.models, key=ENSEMBLE.__eq__):
                retrain.train(model)
            retrain.evaluate()
            retrain.register()
    return retrain.result()


class Retrain:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.study = plan.study
        self.kind = kind_of(plan.study)
        self.development = plan.tables[plan.study.development]
        self.tracker = Tracker(plan.workspace, plan.study.name)
        self.registry = Registry(self.tracker)
        self.tracker.close_orphans()

    @cached_property
    def fingerprint(self) -> str:
        """Of all that decides the result: the tables, the settings and our code."""
        tables = {
            name: [self.study.populations[name].id_space, [t.fingerprint for t in named.values()]]
            for name, named in self.plan.tables.items()
        }
        elsewhere = {"populations", "dictionary", "description", "schedule"}
        settings = self.study.model_dump(exclude=elsewhere)
        logic = [self.study.kind, "training", "evaluation", "workflow", "predictor.py"]
        return fingerprint(tables, settings, [source_code(part) for part in logic])

    @cached_property
    def encoder(self) -> Encoder:
        return self.kind.load_encoder(self.plan.folder / "encoder")

    @cached_property
    def folds(self) -> Folds:
        return self.kind.folds(self.encoder, self.development)

    @property
    def run_id(self) -> str:
        return self.plan.recall("run")

    def prepare(self, lock: str | None = None) -> bool:
        """Fits the encoder and opens the study's run. False if there is nothing new to train on."""
        for population, tables in self.plan.tables.items():
            self.kind.require_complete(population, tables)
        if version := self.registry.trained_on(self.fingerprint):
            log.info(
                "Nothing has changed since version %s, so nothing is trained.", version.version
            )
            self._conclude(version)
            return False
        log.info("Fitting the vocabulary")
        self.kind.fit_encoder(self.development).save(self.plan.folder / "encoder")
        folds = self.folds.count

        tags = {LOCK: lock, FINGERPRINT: self.fingerprint, "cohortline.version": __version__}
        run_id = self.tracker.start(
            self.study.name, tags | {"mlflow.note.content": self.study.description}
        )
        self.plan.note("run", run_id)
        with self.tracker.watching(run_id, finish=False):
            settings = self.study.model_dump(exclude={"populations", "description", "models"})
            extra = {"models": list(self.study.models), "as_of": self.plan.as_of, "folds": folds}
            self.tracker.log_settings(run_id, settings | extra)
            self.tracker.log_tables(run_id, self.plan.tables)
            self.tracker.client.log_dict(run_id, self.study.model_dump(mode="json"), "study.yaml")
            self.tracker.client.log_dict(run_id, self._table_summaries(), "tables.json")
        return True

    def _table_summaries(self) -> dict[str, Any]:
        private = ("days", "first_dropped")
        return {
            f"{population}/{name}": masked(
                {k: v for k, v in table.summary.items() if k not in private}
            )
            for population, tables in self.plan.tables.items()
            for name, table in tables.items()
            if table.summary
        }

    def train(self, model: str) -> None:
        lock, started = f"{self.plan.key}-{model}", time.monotonic()
        with self.plan.workspace.lock(lock), self.tracker.watching(self.run_id, finish=False):
            run_id = self.tracker.start(model, {PARENT: self.run_id, LOCK: lock})
            with self.tracker.watching(run_id):
                self.tracker.log_settings(run_id, self.study.models[model])
                self.tracker.log_tables(run_id, {self.study.development: self.development})
                if model == ENSEMBLE:
                    members = [name for name in self.study.models if name != ENSEMBLE]
                else:
                    members = [model]
                    self._fit(model, run_id)
                logits = [np.load(self.plan.folder / f"held-out-{name}.npy") for name in members]
                labels = self.folds.calibration_labels
                calibration = calibrate(logits, labels)
                metrics = self.kind.metrics(labels, calibration.probabilities(logits))
                seconds = time.monotonic() - started
                self.tracker.log_metrics(run_id, {"held_out": metrics, "seconds": seconds})
                description = describe_model(
                    self.study, model, members, self.folds.count, calibration
                )
                self.plan.note(f"model-{model}", description)
                self.plan.note(f"trained-{model}", {"run_id": run_id, "held_out": metrics})
        key = self.study.select_by
        log.info("Trained %s in %.0f s: held-out %s %.4f", model, seconds, key, metrics[key])

    def _fit(self, model: str, run_id: str) -> None:
        folds, logits = self.folds, []
        for fold in range(folds.count):
            monitor = RunMonitor(self.tracker, run_id, model, "curves")
            if folds.count > 1:
                monitor.title += f", fold {fold + 1}/{folds.count}"
                monitor.curve += f"/fold{fold + 1}"
            learner = self.kind.learner(model, self.encoder)
            learner.fit(folds.train(fold), folds.held_out(fold), self.study.seed + fold, monitor)
            file = weights_file(self.plan.folder, model, fold, learner)
            file.parent.mkdir(parents=True, exist_ok=True)
            learner.save(file)
            logits.append(learner.logits(folds.to_calibrate(fold).inputs))
        np.save(self.plan.folder / f"held-out-{model}.npy", np.concatenate(logits))

    def evaluate(self) -> None:
        from pipeline_lib.evaluation.metrics import LOWER_IS_BETTER

        with self.tracker.watching(self.run_id, finish=False):
            trained = {model: self.plan.recall(f"trained-{model}") for model in self.study.models}
            key = self.study.select_by
            held_out = {model: record["held_out"][key] for model, record in trained.items()}
            best = (min if key in LOWER_IS_BETTER else max)(held_out, key=held_out.__getitem__)

            sets: dict[str, EvaluationSet] = {}
            for name, tables in self.plan.tables.items():
                if name != self.study.development or self.study.split.test > 0:
                    sets |= self.kind.evaluation_sets(
                        self.encoder, name, tables, lambda: self.development
                    )
            metrics = {}
            for model, record in trained.items():
                metrics[model] = measure(Predictor(self.plan.folder, f"model-{model}.json"), sets)
                self.tracker.log_metrics(record["run_id"], metrics[model])
            result = {
                "best": best,
                "metrics": metrics,
                "selection": {"by": key, "held_out": held_out},
                "sets": {name: masked(each.facts) for name, each in sets.items()},
                "run_id": self.run_id,
            }
            self.tracker.log_metrics(self.run_id, metrics[best])
            self.tracker.client.set_tag(self.run_id, "best_model", best)
            self.tracker.client.log_dict(self.run_id, result, RESULT)
            self.plan.note("best", best)

    def register(self) -> None:
        best, source = self.plan.recall("best"), self.plan.folder
        with self.tracker.watching(self.run_id), self.plan.workspace.scratch() as scratch:
            predictor = scratch / "predictor"
            members = self.plan.recall(f"model-{best}")["members"]
            for part in ["encoder", *(f"members/{member}" for member in members)]:
                shutil.copytree(source / part, predictor / part)
            shutil.copy(source / f"model-{best}.json", predictor / "model.json")
            tags = {FINGERPRINT: self.fingerprint, STUDY_RUN: self.run_id, "model": best}
            run_id = self.plan.recall(f"trained-{best}")["run_id"]
            self._conclude(self.registry.register(predictor, self.kind, run_id, tags))

    def _conclude(self, version: ModelVersion) -> None:
        number = int(version.version)
        with self.plan.workspace.scratch() as scratch:
            self.tracker.client.download_artifacts(version.tags[STUDY_RUN], RESULT, str(scratch))
            result = read_json(scratch / RESULT)
        alias = self.registry.assign_alias(number)
        self.plan.note("result", result | {"version": number, "alias": alias})

    def result(self) -> dict[str, Any]:
        return self.plan.recall("result")
