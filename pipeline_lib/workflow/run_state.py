"""What the steps of one run share: the study, the as-of date and the tables."""

import time
from datetime import UTC, date, datetime
from functools import cached_property

from pipeline_lib.errors import InputError
from pipeline_lib.kinds.studies import Study, study_from_dict
from pipeline_lib.runtime.digests import Snapshot
from pipeline_lib.runtime.engines import Engine
from pipeline_lib.runtime.fingerprints import fingerprint, source_code
from pipeline_lib.runtime.run_folder import RunFolder
from pipeline_lib.runtime.storage import as_path, children, remove
from pipeline_lib.runtime.tables import Table, find_table
from pipeline_lib.workflow.build import build_populations, references


class RunState(RunFolder):
    """The study and the as-of date are fixed at the start, so every step sees the same ones."""

    def start(self, study: Study, as_of: date | None) -> None:
        remove(self.folder)  # a DAG run that was cleared starts afresh
        plan = {"study": study, "as_of": as_of, "started": time.time(), "code": source_code()}
        digests = self._digests(study.training_files)
        self.save(
            "plan", plan | {"study_fingerprint": fingerprint(study), "training_digests": digests}
        )

    def _digests(self, locations: list[str]) -> list[str]:
        """Training says what is wrong with one that is not there."""
        places = list(map(as_path, locations))
        inside = [sorted(children(one), key=str) if one.is_dir() else [one] for one in places]
        files = [file for own in inside for file in own if file.is_file()]
        return list(Snapshot(files, self.workspace).digests.values())

    @property
    def training_digests(self) -> list[str]:
        return self.load("plan")["training_digests"]

    def require_same_code(self) -> None:
        """Or a cluster would make the features one way, and the model learn them as another."""
        if self.load("plan").get("code") != source_code():
            raise InputError(
                "This job has another version of Cohortline than the task that started the run. "
                "Build its archive or image again, or upgrade it, and clear the run from `start`."
            )

    @cached_property
    def study(self) -> Study:
        return study_from_dict(self.load("plan")["study"])

    @property
    def as_of(self) -> date | None:
        day = self.load("plan")["as_of"]
        return date.fromisoformat(day) if day else None

    @property
    def day(self) -> date:
        """The as-of date, or the day on which the run started if that is earlier."""
        started = datetime.fromtimestamp(self.load("plan")["started"], UTC).date()
        return min(self.as_of or date.max, started)

    def build(self, populations: list[str], engine: Engine) -> dict[str, dict[str, Table]]:
        built = build_populations(self.study, populations, engine, self.as_of)
        for population, tables in built.items():
            self.save(f"tables-{population}", references(tables))
        return built

    @cached_property
    def tables(self) -> dict[str, dict[str, Table]]:
        """Exactly the tables that this retrain's build steps named."""
        return {
            population: {
                name: self._table(*reference)
                for name, reference in self.load(f"tables-{population}").items()
            }
            for population in self.study.labelled_populations
        }

    def _table(self, name: str, key: str) -> Table:
        if table := find_table(self.workspace, name, key):
            return table
        raise InputError(f"The table {name}/{key} is gone from the workspace. Build it again.")
