"""A study's registered model, its versions and its aliases."""

import json
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from mlflow.artifacts import download_artifacts
from mlflow.entities import LoggedModelOutput
from mlflow.entities.model_registry import ModelVersion
from mlflow.models import Model

from pipeline_lib.errors import InputError
from pipeline_lib.kinds.serving import load_predictor
from pipeline_lib.runtime.fingerprints import fingerprint
from pipeline_lib.serving.predictor import Predictor
from pipeline_lib.tracking.pyfunc import PREDICTOR, save_pyfunc
from pipeline_lib.tracking.tracker import PROMOTION, Tracker

CHAMPION, CHALLENGER = "champion", "challenger"
FINGERPRINT = "cohortline.fingerprint"
AS_OF = "cohortline.as_of"
RECORDS_TO = "cohortline.records_to"  # the last month of those that it was trained on
STUDY_RUN = "cohortline.study_run"
# On a version: the champion that it took over from, which is where `rollback` goes.
SUCCEEDED = "cohortline.succeeded"
LOGGED_MODEL = "cohortline.logged_model"
DECISION = "cohortline.promotion"
# On a version that was imported: its fingerprint at the site that trained it.
ORIGIN = "cohortline.origin"


class Registry:
    def __init__(self, tracker: Tracker) -> None:
        self.tracker = tracker
        self.client = tracker.client
        self.name = tracker.study

    def exclusively(self) -> AbstractContextManager:
        return self.tracker.workspace.locks.exclusive(f"registry-{fingerprint(self.name)}")

    def versions(self) -> dict[int, ModelVersion]:
        found = self.client.search_model_versions(f"name = '{self.name}'")
        return {int(version.version): version for version in found}

    def numbers(self) -> list[int]:
        return sorted(self.versions())

    def aliases(self) -> dict[str, int]:
        if not self.versions():
            return {}
        aliases = self.client.get_registered_model(self.name).aliases
        return {alias: int(version) for alias, version in aliases.items()}

    def trained_on(self, key: str) -> ModelVersion | None:
        """The version that the same data, settings and code have already produced."""
        return next((v for v in self.versions().values() if v.tags.get(FINGERPRINT) == key), None)

    def register(
        self, predictor: Path, run_id: str, tags: dict[str, str], metrics: Mapping[str, Any]
    ) -> ModelVersion:
        """Safe to repeat, and to run twice at once: one fingerprint gets one version."""
        experiment = self.tracker.experiment_id
        with self.exclusively():
            if existing := self.trained_on(tags[FINGERPRINT]):
                return existing
            logged = self.client.create_logged_model(experiment, self.name, run_id)
            model = Model(run_id=run_id, model_id=logged.model_id)
            save_pyfunc(predictor, model, predictor.with_name("pyfunc"))
            self.client.log_model_artifacts(logged.model_id, str(predictor.with_name("pyfunc")))
            self.client.finalize_logged_model(logged.model_id, "READY")
            self.client.log_outputs(run_id, [LoggedModelOutput(logged.model_id, 0)])
            if not self.client.search_registered_models(f"name = '{self.name}'"):
                self.client.create_registered_model(self.name)
            self.tracker.log_metrics(run_id, metrics, model_id=logged.model_id)
            tags = tags | {LOGGED_MODEL: logged.model_id}
            version = self.client.create_model_version(
                self.name, logged.artifact_location, run_id, tags, model_id=logged.model_id
            )
            # The UI goes by this tag alone, and would call the logged model "Not registered".
            named = json.dumps([{"name": self.name, "version": version.version}])
            self.client.set_logged_model_tags(logged.model_id, {"mlflow.modelVersions": named})
            return version

    def decision(self, version: ModelVersion) -> dict[str, Any] | None:
        """The gate's latest, if it has judged the version."""
        if DECISION not in version.tags:
            return None
        return json.loads(self.tracker.read_artifact(version.tags[STUDY_RUN], PROMOTION))

    def tag(self, version: int, key: str, value: str) -> None:
        self.client.set_model_version_tag(self.name, str(version), key, value)

    def set_alias(self, alias: str, version: int) -> None:
        self.client.set_registered_model_alias(self.name, alias, str(version))

    def set_champion(self, version: int) -> None:
        aliases = self.aliases()
        if aliases.get(CHAMPION, version) != version:
            self.tag(version, SUCCEEDED, str(aliases[CHAMPION]))
        self.set_alias(CHAMPION, version)
        if aliases.get(CHALLENGER) == version:
            self.client.delete_registered_model_alias(self.name, CHALLENGER)

    def find(self, alias_or_version: str | int) -> ModelVersion:
        """By alias or by version number."""
        if not (versions := self.versions()):
            raise InputError(
                f"The study '{self.name}' has no model in {self.tracker.workspace.root}. "
                "Train one with `cohortline run`, or point --workspace at the one that has it."
            )
        aliases = self.aliases()
        number = (
            int(alias_or_version)
            if str(alias_or_version).isdecimal()
            else aliases.get(str(alias_or_version))
        )
        if number is not None and number in versions:
            return versions[number]
        known = ", ".join([*aliases, *map(str, sorted(versions))])
        remedy = " None has passed the gate. Name one with --model, or `promote` it." * (
            alias_or_version == CHAMPION
        )
        raise InputError(
            f"The study '{self.name}' has no model '{alias_or_version}'. It has: {known}.{remedy}"
        )

    @contextmanager
    def predictor(self, version: ModelVersion) -> Iterator[Predictor]:
        """Loaded by this release's own code, and not by the copy that the model carries."""
        with self.tracker.workspace.local_scratch() as folder:
            uri = f"{version.source}/{PREDICTOR}"
            yield load_predictor(
                Path(download_artifacts(uri, dst_path=str(folder), tracking_uri=self.tracker.uri))
            )
