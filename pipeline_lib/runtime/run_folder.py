"""One run's folder in the workspace. Its steps, and Airflow's tasks, pass notes through it."""

import re
from typing import Any, Literal, NamedTuple

from pipeline_lib.errors import InputError
from pipeline_lib.runtime.fingerprints import fingerprint
from pipeline_lib.runtime.storage import children, read_json, write_json
from pipeline_lib.runtime.workspace import Workspace


class StepOutcome(NamedTuple):
    """What a step decided and why. It may run on another machine than its task."""

    # To try again cannot help what is refused.
    status: Literal["done", "skipped", "refused", "failed"]
    message: str
    address: str = ""  # within MLflow's UI


def outcome_name(step: str, subject: str | None) -> str:
    """The subject is the step's population or model, if it has one."""
    return "-".join(filter(None, ["outcome", step, subject]))


class RunFolder:
    def __init__(self, workspace: Workspace, key: str) -> None:
        self.workspace = workspace
        # An Airflow run id may hold any character; the digest keeps two of them apart.
        self.key = f"{re.sub(r'[^A-Za-z0-9_-]', '-', key)[:80]}-{fingerprint(key)[:6]}"
        self.folder = workspace.folder("retrains") / self.key

    def save(self, name: str, value: Any) -> None:
        write_json(self.folder / f"{name}.json", value)

    def has(self, name: str) -> bool:
        return (self.folder / f"{name}.json").is_file()

    def load(self, name: str) -> Any:
        path = self.folder / f"{name}.json"
        if not path.is_file():
            raise InputError(f"{path} is missing: an earlier step left no output. Run it again.")
        return read_json(path)

    def take(self, name: str) -> Any:
        """Loads a note, if it is there, and removes it."""
        value = self.load(name) if self.has(name) else None
        (self.folder / f"{name}.json").unlink(missing_ok=True)
        return value

    def has_failure(self) -> bool:
        notes = (file for file in children(self.folder) if file.name.startswith("outcome-"))
        return any(StepOutcome(*read_json(file)).status in ("refused", "failed") for file in notes)
