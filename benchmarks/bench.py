"""The folder in which benchmarks keep their simulated inputs and the peers' environments."""

import json
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from benchmarks.measure import COHORTLINE, ROOT, Cost, cohortline, run

# Nothing was tuned on this seed.
SEED = 2028
RELEASED = "0.2.0"
PEERS = {
    "aces": "es-aces==0.7.3",
    "pyhealth": "pyhealth==2.1.0",
    RELEASED: f"git+{ROOT.resolve().as_uri()}@e7284ec",
}


@dataclass(frozen=True)
class Bench:
    folder: Path
    scale: float  # of every input, for a quick trial
    rounds: int
    python312: str
    program: tuple[object, ...] = COHORTLINE
    workspace_name: str = "workspace"

    def sized(self, count: int) -> int:
        return round(count * self.scale)

    def made(self, folder: Path, write: Callable[[Path], object]) -> Path:
        """An input, written on first use."""
        if not folder.exists():
            write(draft := self.empty("draft"))
            draft.rename(folder)
        return folder

    def simulated(self, patients: int = 0, notes: int = 0) -> Path:
        sizes = ["--patients", patients, "--notes", notes, "--seed", SEED]
        folder = self.folder / f"simulated-{patients}-{notes}"
        return self.made(folder, lambda draft: cohortline("simulate", draft, *sizes))

    def empty(self, name: str) -> Path:
        shutil.rmtree(self.folder / name, ignore_errors=True)
        (self.folder / name).mkdir(parents=True)
        return self.folder / name

    def study(self, name: str, **settings: Any) -> Path:
        file = self.folder / f"{name}.yaml"
        file.write_text(json.dumps({"name": name} | settings, default=str))
        return file

    @property
    def workspace(self) -> Path:
        return self.folder / self.workspace_name

    def call(self, *words: object) -> tuple[Cost, Any]:
        cost, output = run(*self.program, *words, "--workspace", self.workspace, "--json")
        return cost, json.loads(output)

    def cold(self, *words: object) -> tuple[Cost, Any]:
        self.empty(self.workspace_name)
        return self.call(*words)

    def peer(self, name: str) -> Path:
        """The programs of an environment that holds this peer alone."""
        home, requirement = self.folder / f"environments/{name}", PEERS[name]
        installed = home / requirement.rpartition("@")[2]
        if not installed.exists():
            if not shutil.which(self.python312):
                sys.exit(f"{name} needs Python 3.12. Name one with --python312.")
            subprocess.run([self.python312, "-m", "venv", home], check=True)
            subprocess.run([home / "bin/pip", "install", "--quiet", requirement], check=True)
            installed.touch()
        return home / "bin"

    def released(self) -> "Bench":
        """Calls the last release, with a workspace of its own."""
        program = (self.peer(RELEASED) / "cohortline",)
        return replace(self, program=program, workspace_name=f"workspace-{RELEASED}")


def coded(data: Path, role: str = "development", enrolment: bool = True) -> dict[str, Any]:
    tables = ["patients", "events", *["enrolment"] * enrolment]
    return {"role": role} | {table: data / table for table in tables}


def clinic(file: Path, role: str = "development") -> dict[str, Any]:
    sections = ["age", "sex", "chief_complaint", "present_history", "past_history", "examination"]
    return {"role": role, "records": file, "sections": sections, "patient": "patient"}
