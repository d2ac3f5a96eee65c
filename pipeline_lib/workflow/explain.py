"""One patient's or record's explanation. It stays in the workspace, and never goes to MLflow."""

from datetime import date
from typing import Any

from pipeline_lib.kinds.stages import scorer_for
from pipeline_lib.kinds.studies import Study
from pipeline_lib.runtime.engines import Engine
from pipeline_lib.runtime.fingerprints import fingerprint
from pipeline_lib.runtime.storage import write
from pipeline_lib.workflow.build import build_valid
from pipeline_lib.workflow.registered import registered_model


def explain_one(
    study: Study,
    population: str,
    alias_or_version: str,
    identity: str,
    engine: Engine,
    as_of: date | None,
) -> dict[str, Any]:
    with registered_model(
        study, alias_or_version, engine.workspace, population, "scoring"
    ) as model:
        tables = build_valid(model.predictor.study, population, engine, as_of)
        title = f"{identity}: {study.name}, version {model.version}"
        result, page = scorer_for(model.predictor).explain(
            population, tables, identity, engine, title
        )
    name = fingerprint(study.name, population, identity, model.version, as_of)
    file = engine.workspace.folder("explanations") / f"{name}.html"
    write(file, page)
    return {"id": identity, "model_version": model.version, **result, "page": str(file)}
