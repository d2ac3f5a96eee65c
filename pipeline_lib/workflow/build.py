"""Runs the data stages of a study's populations."""

import logging
from collections.abc import Sequence
from datetime import date
from textwrap import indent

from pipeline_lib.errors import InputError
from pipeline_lib.kind import Kind, Tables
from pipeline_lib.runtime.engines import Engine
from pipeline_lib.runtime.storage import write_json
from pipeline_lib.runtime.tables import Table
from pipeline_lib.study.base import UnknownName
from pipeline_lib.study.load import Study

log = logging.getLogger(__name__)


def build_populations(
    kind: Kind, names: Sequence[str], engine: Engine, as_of: date | None
) -> dict[str, dict[str, Table]]:
    for name in names:
        kind.sources(name)  # so that a missing file is found before any long job
    tables = {}
    for name in names:
        log.info("Building %s / %s", kind.study.name, name)
        tables[name] = kind.build(name, engine, as_of)
        role = kind.study.populations[name].role
        latest = engine.workspace.folder("latest") / f"{kind.study.name}/{name}-{role}.json"
        write_json(latest, references(tables[name]))  # for `clean` to spare
        if role != "scoring":
            log.info("%s", indent(kind.describe(tables[name]), "  "))
    return tables


def references(tables: Tables) -> dict[str, list[str]]:
    return {name: [table.name, table.fingerprint] for name, table in tables.items()}


def require_population(study: Study, name: str) -> None:
    if name not in study.populations:
        cause = UnknownName("population", name, list(study.populations))
        raise InputError(f"The study '{study.name}': {cause}")
