"""A user's folder, and the command line as they would call it."""

import io
import json
import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from datetime import date
from functools import cache
from pathlib import Path

import pyarrow.parquet as pq
import pytest
import yaml
from mlflow import MlflowClient

from pipeline_lib.commands.cli import main

ROOT = Path(__file__).parent.parent
PUBLIC_DATA = ROOT.parent / "shared/data"
SECTIONS = ["age", "sex", "chief_complaint", "present_history", "past_history", "examination"]


@cache
def java_version():
    if not shutil.which("java"):
        return 0
    banner = subprocess.run(["java", "-version"], capture_output=True, text=True).stderr
    found = re.search(r'version "(\d+)', banner)
    return int(found[1]) if found else 0


def require(present, reason):
    """A user who lacks a program is told so. CI must have them all."""
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def require_java():
    require(java_version() >= 17, "Apache Spark needs Java 17 or later")


def public_data(name):
    if not (PUBLIC_DATA / name).exists():
        pytest.skip(f"the public data set {name} is not beside the checkout")
    return PUBLIC_DATA / name


@dataclass
class Outcome:
    status: int
    out: str
    err: str


class Project:
    def __init__(self, folder):
        self.folder = folder
        self.workspace = folder / "workspace"

    def write(self, name, content, encoding="utf-8"):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
        return path

    def study(self, settings, name="study.yaml"):
        return self.write(name, yaml.safe_dump(settings, allow_unicode=True, sort_keys=False))

    def arguments(self, *words):
        return [*map(str, words), "--workspace", str(self.workspace)]

    def command(self, *words):
        """For a process of its own."""
        return [sys.executable, "-m", "pipeline_lib", *self.arguments(*words)]

    def call(self, *words):
        out, err, status = io.StringIO(), io.StringIO(), 0
        with redirect_stdout(out), redirect_stderr(err):
            try:
                main(self.arguments(*words))
            except SystemExit as stop:
                status = stop.code
        return Outcome(status, out.getvalue(), err.getvalue())

    def json(self, *words):
        outcome = self.call(*words, "--json")
        assert outcome.status == 0, outcome.err
        return json.loads(outcome.out)

    def refusal(self, *words):
        outcome = self.call(*words)
        assert (outcome.status, outcome.out) == (2, ""), outcome
        assert outcome.err.count("error: ") == 1
        return outcome.err.partition("error: ")[2]

    def build(self, settings, *options):
        """The paths of each population's tables."""
        return self.json("build", self.study(settings), *options)[settings["name"]]

    @property
    def tracking_uri(self):
        return f"sqlite:///{self.workspace}/mlflow.db"

    @property
    def mlflow(self):
        return MlflowClient(self.tracking_uri, self.tracking_uri)

    def runs(self, study):
        return self.mlflow.search_runs([self.mlflow.get_experiment_by_name(study).experiment_id])

    def aliases(self, study):
        return {k: int(v) for k, v in self.mlflow.get_registered_model(study).aliases.items()}

    def versions(self, study):
        return self.mlflow.search_model_versions(f"name = '{study}'")


def rows(path, *columns):
    """A table's rows as sorted tuples, with dates as text."""
    table = pq.read_table(path, columns=list(columns) or None, partitioning=None)
    plain = [
        tuple(str(cell) if isinstance(cell, date) else cell for cell in row.values())
        for row in table.to_pylist()
    ]
    return sorted(plain, key=repr)


def assert_ctrl_c_ends(process, seconds):
    process.send_signal(signal.SIGINT)
    assert process.communicate(timeout=seconds)[1].endswith("interrupted\n")
    assert process.returncode == 130


def failures(result):
    return [check["reason"] for check in result["promotion"]["checks"] if not check["passed"]]


def onset_study(simulated, **changes):
    def population(name, role):
        tables = ("patients", "events", "enrolment")
        return {"role": role} | {table: str(simulated / name / table) for table in tables}

    return {
        "name": "onset",
        "kind": "onset",
        "populations": {"p1": population("p1", "development"), "p2": population("p2", "external")},
        "outcome": {"codes": "heart_failure"},
        "features": {"min_count": 10},
        "bootstrap": 50,
        "models": ["logistic"],
        # These populations are small, to keep the tests quick.
        "promotion": {"min_cases": 10} | changes.pop("promotion", {}),
    } | changes


def notes_study(simulated, **changes):
    def population(name, role):
        records = str(simulated / f"notes/{name}.csv")
        return {"role": role, "records": records, "sections": SECTIONS, "patient": "patient"}

    return {
        "name": "notes",
        "kind": "notes",
        "populations": {
            "clinic": population("clinic", "development"),
            "other": population("other", "external"),
        },
        "dictionary": str(simulated / "notes/dictionary.txt"),
        "bootstrap": 50,
        "models": ["ngram"],
    } | changes


def tiny_onset_study(**population):
    """For a few rows written in a test: anyone with an event in 2016 is in the cohort."""
    files = {"patients": "patients.csv", "events": "events.csv"}
    return {
        "name": "tiny",
        "kind": "onset",
        "populations": {"p": {"role": "development"} | files | population},
        "outcome": {"codes": {"ICD10CM": "I50*"}, "confirm": {"encounters": 1}},
        "design": {"dates": "2017-01-01"},
        "eligibility": {"min_encounters": 1},
    }


def case(project, name):
    """Copies one of `tests/cases` into the project, and returns its study."""
    shutil.copytree(ROOT / "tests/cases" / name, project.folder, dirs_exist_ok=True)
    return yaml.load((project.folder / "study.yaml").read_text("utf-8"), yaml.SafeLoader)


def members_and_cases(tables):
    labels = rows(tables["cohort"], "label")
    return len(labels), labels.count((1,))


class Export:
    """Twelve patients with a year of care, of whom the first four then get heart failure."""

    def __init__(self, project):
        self.project = project
        self.study = case(project, "file_named_license")
        self.population = self.study["populations"]["site"]
        self.population["events"]["path"] = "events"
        files = [project.folder / f"events/{n}.csv" for n in ("hospital", "licensed_practitioners")]
        self.care, self.onsets = (file.read_text() for file in files)
        self.everything = self.care + self.onsets.partition("\n")[2]
        self.patients = (project.folder / "patients.csv").read_text()
        shutil.rmtree(project.folder / "events")
        self.write("events/all.csv", self.everything)

    def write(self, name, content):
        return self.project.write(name, content)

    @property
    def file(self):
        return self.project.study(self.study)

    def build(self, *options):
        return self.project.build(self.study, *options)["site"]

    def cohort(self, *options):
        return members_and_cases(self.build(*options))

    def log(self):
        outcome = self.project.call("build", self.file)
        assert outcome.status == 0, outcome.err
        return outcome.err

    def check(self):
        return self.project.json("check", self.file)[self.study["name"]]["site"]

    def refusal(self, command="build"):
        return self.project.refusal(command, self.file)


def tiny_notes_study(**population):
    files = {"records": "notes.csv", "sections": "text"}
    return {
        "name": "tiny",
        "kind": "notes",
        "populations": {"p": {"role": "development"} | files | population},
    }
