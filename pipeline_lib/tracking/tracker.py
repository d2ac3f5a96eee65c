"""Runs in MLflow. Nothing that passes through here may hold a patient's id, row or text."""

import json
import logging
import os
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

from mlflow import MlflowClient
from mlflow.entities import Dataset, DatasetInput, InputTag, Metric, Param
from pydantic_core import to_jsonable_python

from pipeline_lib.errors import FAILED_AT, InputError
from pipeline_lib.runtime.s3 import encryption, kms_key
from pipeline_lib.runtime.storage import private_mode
from pipeline_lib.runtime.tables import Table
from pipeline_lib.runtime.workspace import Workspace
from pipeline_lib.tracking import database

PARENT = "mlflow.parentRunId"
# Names the lock that a run's process holds for as long as it lives.
LOCK = "cohortline.lock"
# Without this, the UI opens on its views for language models.
TRAINING_VIEW = "?workflowType=machine_learning"
WORKSPACE = "cohortline.workspace"
DESCRIPTION = "mlflow.note.content"
RESULT, REPORT, PROMOTION = "result.json", "report.html", "promotion.json"

logging.getLogger("mlflow").setLevel(logging.WARNING)


def tracking_uri(workspace: Workspace) -> str:
    if uri := os.environ.get("MLFLOW_TRACKING_URI"):
        return uri
    if not isinstance(workspace.root, Path):
        raise InputError("MLflow's database cannot lie on S3. Set MLFLOW_TRACKING_URI.")
    return _own_uri(workspace)


def _own_uri(workspace: Workspace) -> str:
    return "sqlite:///" + str(workspace.root / "mlflow.db").replace("%", "%25").replace("?", "%3F")


def open_client(workspace: Workspace) -> MlflowClient:
    uri = tracking_uri(workspace)
    if extra := encryption(kms_key()):
        os.environ.setdefault("MLFLOW_S3_UPLOAD_EXTRA_ARGS", json.dumps(extra))
    # Two processes that set up one new database would corrupt it.
    with workspace.locks.local("mlflow"):
        if isinstance(workspace.root, Path) and uri == _own_uri(workspace):
            if database.is_set_up(file := workspace.root / "mlflow.db"):
                database.point_at(file, workspace.root / "mlartifacts")
            else:
                database.start_afresh(file, private_mode(workspace.root) & 0o666)
        return MlflowClient(uri, uri)


class Tracker:
    """The experiment of one study."""

    def __init__(self, workspace: Workspace, study: str) -> None:
        self.workspace = workspace
        self.study = study
        self.uri = tracking_uri(workspace)
        self.client = open_client(workspace)
        self._experiment = self.client.get_experiment_by_name(study)

    @property
    def experiment_id(self) -> str:
        with self.workspace.locks.local("mlflow"):
            self._experiment = self._experiment or self.client.get_experiment_by_name(self.study)
            if self._experiment is None:
                served = self.uri.startswith(("http", "databricks"))
                artifacts = None if served else self.workspace.folder("mlartifacts").as_uri()
                tags = {"mlflow.experimentKind": "custom_model_development"}
                created = self.client.create_experiment(self.study, artifacts, tags)
                self._experiment = self.client.get_experiment(created)
            elif self._experiment.lifecycle_stage == "deleted":
                self.client.restore_experiment(self._experiment.experiment_id)
                self._experiment = self.client.get_experiment(self._experiment.experiment_id)
        return self._experiment.experiment_id

    def start(self, name: str, tags: Mapping[str, str | None]) -> str:
        given = {key: value for key, value in tags.items() if value}
        given[WORKSPACE] = self.workspace.locks.domain
        return self.client.create_run(self.experiment_id, tags=given, run_name=name).info.run_id

    @contextmanager
    def active_run(self, run_id: str, finish: bool = True) -> Iterator[str]:
        """Gives the run the status that the block earns."""
        self.client.update_run(run_id, "RUNNING")
        try:
            yield run_id
        except BaseException as error:
            with suppress(Exception):  # MLflow may be what failed
                vars(error).setdefault(FAILED_AT, self.address(run_id))
                self.client.set_terminated(
                    run_id, "FAILED" if isinstance(error, Exception) else "KILLED"
                )
            raise
        if finish:
            self.client.set_terminated(run_id)

    def close_orphans(self) -> None:
        """Marks as killed the runs whose process died without a chance to say so."""
        for run in self.client.search_runs([self.experiment_id], "status = 'RUNNING'"):
            tags = run.data.tags
            ours = LOCK in tags and tags[WORKSPACE] == self.workspace.locks.domain
            if not ours or self.workspace.locks.is_held(tags[LOCK]):
                continue
            if self.close_if_running(run.info.run_id) and PARENT in tags:
                self.client.set_terminated(tags[PARENT], "KILLED")

    def close_if_running(self, run_id: str) -> bool:
        if is_running := self.client.get_run(run_id).info.status == "RUNNING":
            self.client.set_terminated(run_id, "KILLED")
        return is_running

    def address(self, run_id: str | None = None, artifact: str | None = None) -> str:
        """Within MLflow's UI: of all runs, of one, or of one of its files."""
        place = f"/{run_id}" * bool(run_id) + f"/artifacts/{artifact}" * bool(artifact)
        return f"#/experiments/{self.experiment_id}/runs{place}{TRAINING_VIEW}"

    def version_address(self, version: int | None = None) -> str:
        place = f"/versions/{version}" if version else ""
        return f"#/models/{quote(self.study)}{place}{TRAINING_VIEW}"

    def read_artifact(self, run_id: str, name: str) -> str:
        with self.workspace.local_scratch() as scratch:
            return Path(self.client.download_artifacts(run_id, name, str(scratch))).read_text(
                "utf-8"
            )

    def artifact_address(self, run_id: str, name: str) -> str:
        return f"{self.client.get_run(run_id).info.artifact_uri}/{name}"

    def log_settings(self, run_id: str, settings: Any) -> None:
        flat = _flatten(to_jsonable_python(settings))
        self.client.log_batch(
            run_id,
            params=[Param(re.sub(r"[^\w\-./ ]", "_", k), str(v)[:6000]) for k, v in flat.items()],
        )

    def log_metrics(
        self, run_id: str, metrics: Mapping[str, Any], step: int = 0, model_id: str | None = None
    ) -> None:
        now = int(time.time() * 1000)
        values = _flatten(metrics, "/")
        points = [
            Metric(k, float(v), now, step, model_id) for k, v in values.items() if v is not None
        ]
        self.client.log_batch(run_id, metrics=points)

    def log_tables(self, run_id: str, tables: Mapping[str, Mapping[str, Table]]) -> None:
        """Each table's fingerprint and place, never its contents."""
        inputs = [
            DatasetInput(
                Dataset(f"{population}/{name}", table.fingerprint, "local", _source(table)),
                [InputTag("mlflow.data.context", population)],
            )
            for population, named in tables.items()
            for name, table in named.items()
        ]
        # MLflow looks for a table and then inserts it, so of two runs at once one would fail.
        with self.workspace.locks.local("mlflow"):
            self.client.log_inputs(run_id, inputs)


def _source(table: Table) -> str:
    return f'{{"uri": "{table.path.as_uri()}"}}'


def _flatten(nested: Mapping[str, Any], joint: str = ".") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in nested.items():
        if isinstance(value, Mapping):
            flat |= {f"{key}{joint}{inner}": v for inner, v in _flatten(value, joint).items()}
        else:
            flat[key] = value
    return flat
