"""One retrain's folder in the workspace, through which its steps hand each other their work."""

import re
from datetime import date
from functools import cached_property
from typing import Any

from pipeline_lib.engine import Engine
from pipeline_lib.errors import InputError
from pipeline_lib.kind import kind_of
from pipeline_lib.study.load import Study, study_from_dict
from pipeline_lib.workflow.build import build_populations
from pipeline_lib.workspace import Table, Workspace, fingerprint, read_json, write_json


class Plan:
    """The study and the as-of date are fixed at the start, so every step sees the same ones."""

    def __init__(self, workspace: Workspace, key: str) -> None:
        self.workspace = workspace
        # An Airflow run id may hold any character; the digest keeps two of them apart.
        self.key = f"{re.sub(r'[^A-Za-z0-9_-]', '-', key)[:80]}-{fingerprint(key)[:6]}"
        self.folder = workspace.folder("retrains") / self.key

    def start(self, study: Study, as_of: date | None) -> None:
        self.note("plan", {"study": study, "as_of": as_of})

    def note(self, name: str, value: Any) -> None:
        write_json(self.folder / f"{name}.json", value)

    def recall(self, name: str) -> Any:
        path = self.folder / f"{name}.json"
        if not path.exists():
            raise InputError(f"{path} is missing: an earlier step left no output. Run it again.")
        return read_json(path)

    @cached_property
    def study(self) -> Study:
        return study_from_dict(self.recall("plan")["study"])

    @property
    def as_of(self) -> date | None:
        day = self.recall("plan")["as_of"]
        return date.fromisoformat(day) if day else None

    def build(self, populations: list[str], engine: Engine) -> None:
        built = build_populations(kind_of(self.study), populations, engine, self.as_of)
        for population, tables in built.items():
            named = {name: [table.name, table.fingerprint] for name, table in tables.items()}
            self.note(f"tables-{population}", named)

    @cached_property
    def tables(self) -> dict[str, dict[str, Table]]:
        """Exactly the tables that this retrain's build steps named."""
        return {
            population: {
                name: self._table(*reference)
                for name, reference in self.recall(f"tables-{population}").items()
            }
            for population in self.study.labelled_populations
        }

    def _table(self, name: str, key: str) -> Table:
        if table := self.workspace.find(name, key):
            return table
        raise InputError(f"The table {name}/{key} is gone from the workspace. Build it again.")
