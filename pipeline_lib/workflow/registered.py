"""Opens a registered model for use on the populations of a study file."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from mlflow.entities.model_registry import ModelVersion

from pipeline_lib.errors import InputError
from pipeline_lib.kinds.studies import Study
from pipeline_lib.runtime.workspace import Workspace
from pipeline_lib.serving.predictor import Predictor
from pipeline_lib.study.base import BaseStudy
from pipeline_lib.tracking.registry import ORIGIN, Registry
from pipeline_lib.tracking.tracker import Tracker
from pipeline_lib.workflow.build import require_population


@dataclass(frozen=True)
class RegisteredModel:
    predictor: Predictor
    version: int
    registry: Registry
    entry: ModelVersion

    @property
    def tracker(self) -> Tracker:
        return self.registry.tracker


@contextmanager
def registered_model(
    study: Study, alias_or_version: str, workspace: Workspace, population: str, role: str
) -> Iterator[RegisteredModel]:
    """The populations come from the file, and all else from the study that the model holds.

    An edit to the file therefore cannot hand a model other features than it was trained on.
    """
    require_population(study, population)
    registry = Registry(Tracker(workspace, study.name))
    version = registry.find(alias_or_version)
    with registry.predictor(version) as predictor:
        require_the_same_kind(study, predictor.study)
        if role == "scoring":
            _require_the_same_question(study, predictor.study, int(version.version))
            _require_its_recalibration(study, population, int(version.version), registry)
        if ORIGIN in version.tags:  # nobody here is one of its training patients
            role = "external" if role == "development" else role
            for name in study.with_role("development"):
                study = study.with_role_of(name, "external")
        applied = predictor.on_populations_of(study.with_role_of(population, role))
        yield RegisteredModel(applied, int(version.version), registry, version)


def require_the_same_kind(study: Study, trained: BaseStudy) -> None:
    if trained.kind != study.kind:
        raise InputError(
            f"The model '{study.name}' is of kind {trained.kind}, not {study.kind}. "
            "Give this study another name."
        )


def _require_the_same_question(asked: Study, trained: BaseStudy, version: int) -> None:
    if difference := trained.other_question(asked):
        raise InputError(
            f"Version {version} of '{asked.name}' predicts {difference}. Train a model for the "
            "study as it is now with `cohortline run`, name one with --model, or undo the edit."
        )


def _require_its_recalibration(
    study: Study, population: str, version: int, registry: Registry
) -> None:
    if study.kind != "onset" or not (line := study.populations[population].recalibration):
        return
    if line.version == version or (line.version is None and registry.numbers() == [version]):
        return
    whose = f"is for version {line.version}" if line.version else "names no `version`"
    raise InputError(
        f"The `recalibration` of '{population}' {whose}, and this is version {version}. "
        f"`cohortline evaluate --model {version}` reports this version's own. Put that in, or "
        "remove the key."
    )
