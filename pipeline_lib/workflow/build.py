"""Runs the data stages of a study's populations."""

import logging
from collections.abc import Sequence
from datetime import date
from textwrap import indent

from pipeline_lib.errors import InputError
from pipeline_lib.kinds.stages import builder_for
from pipeline_lib.kinds.studies import Study
from pipeline_lib.runtime.engines import Engine
from pipeline_lib.runtime.storage import write_json
from pipeline_lib.runtime.tables import Table, Tables
from pipeline_lib.study.base import BaseStudy
from pipeline_lib.study.settings import UnknownName

log = logging.getLogger(__name__)


def build_populations(
    study: BaseStudy, names: Sequence[str], engine: Engine, as_of: date | None
) -> dict[str, dict[str, Table]]:
    builder = builder_for(study)
    for name in names:
        builder.sources(name)  # so that a missing file is found before any long job
    tables = {}
    for name in names:
        log.info("Building %s / %s", study.name, name)
        tables[name] = builder.build(name, engine, as_of)
        role = study.populations[name].role
        latest = engine.workspace.folder("latest") / f"{study.name}/{name}-{role}.json"
        write_json(latest, references(tables[name]))  # for `clean` to spare
        if role != "scoring":
            log.info("%s", indent(builder.describe(tables[name]), "  "))
    return tables


def build_valid(study: BaseStudy, name: str, engine: Engine, as_of: date | None) -> Tables:
    """One population's tables, unless they would give wrong figures or scores."""
    tables = build_populations(study, [name], engine, as_of)[name]
    builder_for(study).require_valid(name, tables)
    return tables


def references(tables: Tables) -> dict[str, list[str]]:
    return {name: [table.name, table.fingerprint] for name, table in tables.items()}


def require_population(study: Study, name: str) -> None:
    if name not in study.populations:
        cause = UnknownName("population", name, list(study.populations))
        raise InputError(f"The study '{study.name}': {cause}")
