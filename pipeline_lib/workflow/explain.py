"""One patient's or record's explanation. It stays in the workspace, and never goes to MLflow."""

from datetime import date
from typing import Any

from pipeline_lib.report.html import page
from pipeline_lib.runtime.engines import Engine
from pipeline_lib.runtime.fingerprints import fingerprint
from pipeline_lib.runtime.storage import write
from pipeline_lib.study.load import Study
from pipeline_lib.workflow.build import build_populations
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
        kind = model.kind
        tables = build_populations(kind, [population], engine, as_of)[population]
        kind.require_complete(population, tables)
        result, sections = kind.part("explain:explain")(
            kind, model.predictor, population, tables, identity, engine
        )
    name = fingerprint(study.name, population, identity, model.version, as_of)
    file = engine.workspace.folder("explanations") / f"{name}.html"
    sections[-1].add("For research. This is no medical device.")
    write(file, page(f"{identity}: {study.name}, version {model.version}", sections))
    return {"id": identity, "model_version": model.version, **result, "page": str(file)}
