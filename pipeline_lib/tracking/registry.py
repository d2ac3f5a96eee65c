"""A study's registered model, its versions and its aliases."""

from pathlib import Path

from mlflow.artifacts import download_artifacts
from mlflow.entities import LoggedModelOutput
from mlflow.entities.model_registry import ModelVersion
from mlflow.models import Model

from pipeline_lib.errors import InputError
from pipeline_lib.kind import Kind
from pipeline_lib.tracking.pyfunc import PREDICTOR, save_pyfunc
from pipeline_lib.tracking.tracker import Tracker

CHAMPION, CHALLENGER = "champion", "challenger"
FINGERPRINT = "cohortline.fingerprint"
STUDY_RUN = "cohortline.study_run"


class Registry:
    def __init__(self, tracker: Tracker) -> None:
        self.tracker = tracker
        self.client = tracker.client
        self.name = tracker.study

    def _versions(self) -> list[ModelVersion]:
        return list(self.client.search_model_versions(f"name = '{self.name}'"))

    def _aliases(self) -> dict[str, int]:
        aliases = self.client.get_registered_model(self.name).aliases
        return {alias: int(version) for alias, version in aliases.items()}

    def trained_on(self, fingerprint: str) -> ModelVersion | None:
        """The version that the same data, settings and code have already produced."""
        return next((v for v in self._versions() if v.tags.get(FINGERPRINT) == fingerprint), None)

    def register(
        self, predictor: Path, kind: Kind, run_id: str, tags: dict[str, str]
    ) -> ModelVersion:
        """Safe to repeat: one fingerprint gets one version."""
        with self.tracker.workspace.lock(f"registry-{self.name}"):
            if existing := self.trained_on(tags[FINGERPRINT]):
                return existing
            logged = self.client.create_logged_model(self.tracker.experiment_id, self.name, run_id)
            model = Model(run_id=run_id, model_id=logged.model_id)
            save_pyfunc(predictor, kind, model, predictor.with_name("pyfunc"))
            self.client.log_model_artifacts(logged.model_id, str(predictor.with_name("pyfunc")))
            self.client.finalize_logged_model(logged.model_id, "READY")
            self.client.log_outputs(run_id, [LoggedModelOutput(logged.model_id, 0)])
            if not self.client.search_registered_models(f"name = '{self.name}'"):
                self.client.create_registered_model(self.name)
            return self.client.create_model_version(
                self.name, logged.artifact_location, run_id, tags, model_id=logged.model_id
            )

    def assign_alias(self, version: int) -> str | None:
        """The first version is the champion. The newest of the others is the challenger."""
        with self.tracker.workspace.lock(f"registry-{self.name}"):
            aliases = self._aliases()
            if aliases.get(CHAMPION) == version:
                return CHAMPION
            if CHAMPION in aliases and version < max(aliases.values()):
                return CHALLENGER if aliases.get(CHALLENGER) == version else None
            alias = CHALLENGER if CHAMPION in aliases else CHAMPION
            self.client.set_registered_model_alias(self.name, alias, str(version))
            return alias

    def find(self, wanted: str) -> ModelVersion:
        """By alias or by version number."""
        versions = {str(version.version): version for version in self._versions()}
        if not versions:
            raise InputError(
                f"The study '{self.name}' has no model in {self.tracker.workspace.root}. "
                "Train one with `cohortline run`, or point --workspace at the one that has it."
            )
        aliases = self._aliases()
        if (number := str(aliases.get(wanted, wanted))) not in versions:
            known = ", ".join([*aliases, *sorted(versions, key=int)])
            raise InputError(f"The study '{self.name}' has no model '{wanted}'. It has: {known}.")
        return versions[number]

    def download(self, version: ModelVersion, folder: Path) -> Path:
        """The version's predictor, which this release's own code then loads."""
        uri = f"{version.source}/{PREDICTOR}"
        return Path(download_artifacts(uri, dst_path=str(folder), tracking_uri=self.tracker.uri))
