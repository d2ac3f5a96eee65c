"""Fits and calibrates models on one division of the development population.

Its folder is named by a fingerprint, so after a kill the folds that were finished are not redone.
"""

import io
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TypeVar

import numpy as np

from pipeline_lib.evaluation.metrics import LOWER_IS_BETTER, Metrics, Scores
from pipeline_lib.kinds.serving import load_predictor
from pipeline_lib.kinds.stages import training_data_for
from pipeline_lib.runtime.storage import (
    AnyPath,
    copy_folder,
    read_json,
    replacing,
    write,
    write_json,
)
from pipeline_lib.runtime.tables import Tables
from pipeline_lib.serving.predictor import Predictor, describe_model, weights_file
from pipeline_lib.study.base import BaseStudy
from pipeline_lib.study.models import ENSEMBLE, ModelSettings
from pipeline_lib.tracking.monitor import RunMonitor
from pipeline_lib.training.calibration import Calibration, calibrate
from pipeline_lib.training.examples import Folds
from pipeline_lib.training.learner import Learner

T = TypeVar("T")


def best_model(study: BaseStudy, held_out: Mapping[str, Metrics]) -> str:
    key = study.select_by
    return (min if key in LOWER_IS_BETTER else max)(held_out, key=lambda m: held_out[m][key] or 0)


class Fitting:
    def __init__(self, study: BaseStudy, tables: Tables, folder: AnyPath) -> None:
        self.study = study
        self.data = training_data_for(study, tables, folder / "encoder")
        self.tables = self.data.tables
        self.folder = folder

    @property
    def is_prepared(self) -> bool:
        return (self.folder / "prepared").is_file()

    def prepare(self) -> None:
        if not self.is_prepared:
            self.data.fit_encoder().save(self.folder / "encoder")
            _ = self.folds  # which refuses data that nothing can be fitted on
            self.data.fit_baselines()
            write(self.folder / "prepared", b"")

    @property
    def folds(self) -> Folds:
        return self.data.folds

    def device_of(self, model: str) -> str:
        return (
            "cpu" if model == ENSEMBLE else self.data.new_learner(self.study.models[model]).device
        )

    def fit_fold(
        self, settings: ModelSettings, fold: int, monitor: RunMonitor
    ) -> tuple[Learner, np.ndarray]:
        """The learner, and its logits for the fold that it did not see."""
        folds, learner = self.folds, self.data.new_learner(settings)
        train = folds.train(fold, settings.has_auxiliary_tasks, sampled=settings.HEEDS_WEIGHTS)
        learner.fit(train, folds.held_out(fold), self.study.seed + fold, monitor)
        return learner, learner.logits(folds.to_calibrate(fold).inputs)

    def map_folds(
        self,
        settings: ModelSettings,
        fit: Callable[[int, RunMonitor], T],
        monitor: RunMonitor,
        folds: range,
    ) -> list[T]:
        monitors = [monitor.for_fold(fold, self.folds.count) for fold in folds]
        with self.data.new_learner(settings).fold_map(len(folds)) as fit_each:
            try:
                return list(fit_each(fit, folds, monitors))
            except BaseException:
                for own in monitors:
                    own.abandoned = True
                raise

    def calibrated(
        self, logits: list[np.ndarray], anchors: Sequence[bool] = ()
    ) -> tuple[Calibration, Scores]:
        examples, rows = self.folds.calibrating, self.folds.calibration_rows
        labels, weights = examples.labels[rows], examples.weights[rows]
        calibration = calibrate(logits, labels, weights, anchors)
        scores = self.data.encoder.scores(labels, calibration.probabilities(logits), weights)
        return calibration, scores

    def chosen_settings(self, model: str, choose: Callable[[], ModelSettings]) -> ModelSettings:
        """Tuning may end on the clock, so its choice is kept for a resumed run to go on with."""
        path = self.folder / f"settings-{model}.json"
        if not path.is_file():
            write_json(path, choose())
        return self.settings_of(model)

    def settings_of(self, model: str) -> ModelSettings:
        return self.study.models[model].changed(read_json(self.folder / f"settings-{model}.json"))

    def train(self, model: str, monitor: RunMonitor) -> Metrics:
        """Returns the held-out metrics."""
        members = [model]
        if model == ENSEMBLE:
            members = [name for name in self.study.models if name != ENSEMBLE]
        else:
            fit = partial(self._train_fold, model)
            self.map_folds(self.settings_of(model), fit, monitor, range(self._folds_of(model)))
        logits = [self._held_out_logits(name) for name in members]
        tuned = {name: self.settings_of(name) for name in members}
        calibration, held_out = self.calibrated(
            logits, [one.has_auxiliary_tasks for one in tuned.values()]
        )
        study = self.study.model_copy(update={"models": self.study.models | tuned})
        examples, rows = self.folds.calibrating, self.folds.calibration_rows
        typical = examples.is_typical[rows]
        probabilities = held_out.probabilities[typical]
        profile = self.data.encoder.profile(examples.inputs.take(rows[typical]), probabilities)
        folds = {name: self._folds_of(name) for name in members}
        description = describe_model(study, model, folds, calibration, profile, held_out)
        write_json(self.folder / f"model-{model}.json", description)
        return held_out.metrics()

    def _folds_of(self, model: str) -> int:
        return self.folds.shared if self.study.models[model].IS_COSTLY else self.folds.count

    def _fold_file(self, model: str, fold: int, suffix: str) -> AnyPath:
        return self.folder / f"held-out-{model}-{fold}.{suffix}"

    def _held_out_logits(self, model: str) -> np.ndarray:
        files = [self._fold_file(model, fold, "npy") for fold in range(self.folds.shared)]
        return np.concatenate([np.load(io.BytesIO(file.read_bytes())) for file in files])

    def _train_fold(self, model: str, fold: int, monitor: RunMonitor) -> None:
        logits_file, curves_file = (
            self._fold_file(model, fold, "npy"),
            self._fold_file(model, fold, "json"),
        )
        if logits_file.is_file():
            for step, point in read_json(curves_file):
                monitor.record(step, **point)
            return
        monitor.checkpoint = self._fold_file(model, fold, "checkpoint")
        learner, logits = self.fit_fold(self.settings_of(model), fold, monitor)
        write(weights_file(self.folder, model, fold, learner.SUFFIX), learner.to_bytes())
        write_json(curves_file, monitor.curves)
        with replacing(logits_file) as draft, draft.open("wb") as file:
            np.save(file, logits)
        monitor.checkpoint.unlink(missing_ok=True)

    def predictor(self, model: str) -> Predictor:
        return load_predictor(self.folder, f"model-{model}.json").on_populations_of(self.study)

    def package(self, model: str, folder: AnyPath) -> None:
        """Copies out one model, and nothing that describes a patient."""
        members = read_json(self.folder / f"model-{model}.json")["members"]
        for part in ["encoder", *(f"members/{member}" for member in members)]:
            copy_folder(self.folder / part, folder / part)
        write(folder / "model.json", (self.folder / f"model-{model}.json").read_bytes())
