"""Files for a partner's site: a model to take there, and the masked results to bring back.

Each is a zip file with a manifest. Neither holds code, a pickle or anything of one patient.
"""

import json
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import yaml
from mlflow.entities.model_registry import ModelVersion

from pipeline_lib import __version__
from pipeline_lib.errors import InputError
from pipeline_lib.kinds.serving import load_predictor
from pipeline_lib.kinds.studies import Study, load_study
from pipeline_lib.runtime.fingerprints import fingerprint
from pipeline_lib.runtime.storage import AnyPath, open_file, read_json, replacing, sizes, write
from pipeline_lib.runtime.workspace import Workspace
from pipeline_lib.study.base import BaseStudy
from pipeline_lib.text import in_markdown
from pipeline_lib.tracking import descriptions
from pipeline_lib.tracking.registry import (
    AS_OF,
    CHALLENGER,
    DECISION,
    FINGERPRINT,
    ORIGIN,
    STUDY_RUN,
    Registry,
)
from pipeline_lib.tracking.tracker import PROMOTION, REPORT, RESULT, Tracker
from pipeline_lib.workflow.output import check_destination
from pipeline_lib.workflow.registered import RegisteredModel, require_the_same_kind

FORMAT_VERSION = 1
MANIFEST, PREDICTOR = "cohortline.json", "predictor"
MAX_BYTES = 4 << 30  # unpacked
_IMPORTED = "imported-"  # before its fingerprint, so that no retrain takes it for its own
Contents = Literal["model", "results"]
_WRITTEN_BY = {"model": "cohortline export-model", "results": "cohortline evaluate --out"}


def _identity(version: ModelVersion) -> str:
    """The same for a model at every site."""
    return version.tags.get(ORIGIN) or version.tags.get(FINGERPRINT) or fingerprint(version.source)


def _pack(out: AnyPath, contents: Contents, facts: dict, files: Mapping[str, bytes | str]) -> None:
    manifest = {"format_version": FORMAT_VERSION, "written_by": __version__, "contents": contents}
    with replacing(out) as draft, zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED) as packed:
        for name, content in {MANIFEST: json.dumps(manifest | facts, indent=1), **files}.items():
            packed.writestr(name, content)


@contextmanager
def _unpacked(
    file: AnyPath, contents: Contents, workspace: Workspace
) -> Iterator[tuple[dict[str, Any], Path]]:
    """The manifest and the folder. A part that is missing or damaged is the file's fault."""
    if not file.is_file():
        raise InputError(f"{file}: no such file.")
    fault = InputError(f"{file} is damaged, or was not written by `{_WRITTEN_BY[contents]}`.")
    with workspace.local_scratch() as folder:
        try:
            with zipfile.ZipFile(open_file(file)) as packed:
                if sum(one.file_size for one in packed.infolist()) > MAX_BYTES:
                    raise InputError(f"{file} holds more than the limit of {MAX_BYTES >> 30} GiB.")
                packed.extractall(folder)
            manifest = read_json(folder / MANIFEST)
            if manifest["format_version"] > FORMAT_VERSION:
                raise InputError(f"{file} needs Cohortline {manifest['written_by']} or later.")
            if manifest["contents"] != contents:
                raise fault
            yield manifest, folder
        except (zipfile.BadZipFile, zlib.error, FileNotFoundError, KeyError, ValueError) as error:
            raise fault from error


def export_model(study: Study, alias_or_version: str, out: AnyPath, workspace: Workspace) -> int:
    """Returns the version."""
    check_destination(out, study, (".zip",))
    registry = Registry(Tracker(workspace, study.name))
    version = registry.find(alias_or_version)
    with registry.predictor(version) as predictor:
        folder = predictor.folder
        files = {f"{PREDICTOR}/{name}": (folder / name).read_bytes() for name in sizes(folder)}
        # A model of format 1 still names its sources.
        model = read_json(folder / "model.json") | {"study": predictor.study.without_sources()}
    files[f"{PREDICTOR}/model.json"] = json.dumps(model).encode()
    facts = {"model": _identity(version), "version": int(version.version)}
    facts |= {"as_of": version.tags.get(AS_OF), "promotion": registry.decision(version)}
    _pack(out, "model", facts, files)
    return int(version.version)


def import_model(file: AnyPath, study_file: Path, workspace: Workspace) -> dict[str, Any]:
    """Registers it as the challenger. If there is no such study file, one is written."""
    with _unpacked(file, "model", workspace) as (manifest, folder):
        try:
            predictor = load_predictor(folder / PREDICTOR)
        except InputError:
            raise
        except Exception as error:  # each model's library has errors of its own
            raise InputError(f"{file} is damaged: its model does not load.") from error
        if is_new := not study_file.exists():
            write(study_file, _starter(predictor.study).encode())
        require_the_same_kind(study := load_study(study_file), predictor.study)
        if difference := predictor.study.other_question(study):
            raise InputError(
                f"Beside {study_file}, the model predicts {difference}. Name a new study file."
            )
        registry = Registry(Tracker(workspace, study.name))
        version = registry.trained_on(_IMPORTED + manifest["model"])
        version = version or _register(registry, predictor.study, manifest, folder, file.name)
        descriptions.describe_study(registry, study)
    return {"name": study.name, "version": int(version.version), "wrote_study": is_new}


def _register(
    registry: Registry, trained: BaseStudy, manifest: dict[str, Any], folder: Path, source: str
) -> ModelVersion:
    tracker, identity = registry.tracker, manifest["model"]
    with tracker.active_run(tracker.start(f"import of {source}", {})) as run_id:
        tags = {FINGERPRINT: _IMPORTED + identity, ORIGIN: identity, STUDY_RUN: run_id}
        if manifest["as_of"]:
            tags[AS_OF] = manifest["as_of"]
        if manifest["promotion"]:
            tracker.client.log_dict(run_id, manifest["promotion"], PROMOTION)
            tags[DECISION] = "judged at another site"
        version = registry.register(folder / PREDICTOR, run_id, tags, {})
        registry.set_alias(CHALLENGER, number := int(version.version))
        origin = f"It is version {manifest['version']} of {trained.name} where it was trained."
        words = in_markdown(f"Imported from {source}. {origin}"), descriptions.question(trained)
        descriptions.describe_version(registry, number, run_id, *words)
    return version


def _starter(trained: BaseStudy) -> str:
    keys = trained.model_dump(include={"name", "kind", "description"}, exclude_defaults=True)
    text = yaml.safe_dump(
        keys | {"imported": True} | trained.at_another_site(),
        allow_unicode=True,
        sort_keys=False,
        default_flow_style=None,
    )
    return f"# The question of an imported model. Point `populations` at your own records.\n{text}"


def export_results(
    model: RegisteredModel, population: str, result: dict[str, Any], out: AnyPath
) -> None:
    """Exactly what MLflow got, without this site's addresses."""
    public = {key: value for key, value in result.items() if key not in ("run_id", "report")}
    files = {
        RESULT: json.dumps(public, indent=1),
        REPORT: model.tracker.read_artifact(result["run_id"], REPORT),
    }
    _pack(out, "results", {"model": _identity(model.entry), "population": population}, files)


def import_results(study: Study, file: AnyPath, workspace: Workspace) -> dict[str, Any]:
    """Logs a partner's results as a run of the version that they are of."""
    registry = Registry(tracker := Tracker(workspace, study.name))
    with _unpacked(file, "results", workspace) as (manifest, folder):
        numbers = {_identity(version): number for number, version in registry.versions().items()}
        if not (number := numbers.get(manifest["model"])):
            raise InputError(
                f"{file} has the results of a model that '{study.name}' does not have."
            )
        result, report = read_json(folder / RESULT), (folder / REPORT).read_text("utf-8")
        name = f"version {number} on {manifest['population']}, from {file.name}"
        with tracker.active_run(tracker.start(name, {"model_version": str(number)})) as run_id:
            address = tracker.artifact_address(run_id, REPORT)
            result |= {"version": number, "run_id": run_id, "report": address}
            for key in ("metrics", "intervals"):
                tracker.log_metrics(run_id, result[key][result["best"]])
            tracker.client.log_dict(run_id, result, RESULT)
            tracker.client.log_text(run_id, report, REPORT)
            descriptions.describe_evaluation(tracker, run_id, study, result, " at another site")
    return result
