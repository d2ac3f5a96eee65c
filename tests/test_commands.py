"""`demo` and `check`, and the package as it is installed."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.helpers import ROOT, Project, onset_study


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """Runs the demo from a wheel, outside the checkout."""
    project = Project(tmp_path_factory.mktemp("demo"))
    source, site = project.folder / "source", project.folder / "site"
    for package in ("cohortline", "pipeline_lib"):
        shutil.copytree(ROOT / package, source / package)
    for name in ("pyproject.toml", "requirements.txt", "setup.py", "README.md"):
        shutil.copy(ROOT / name, source)
    install = ["install", "--quiet", "--no-deps", "--target", site, source]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    shutil.rmtree(source)
    command = project.command("demo", "--patients", 8000, "--notes", 300)
    environment = os.environ | {"PYTHONPATH": str(site)}
    project.text = subprocess.check_output(command, cwd=project.folder, env=environment, text=True)
    return project


def test_the_demo_ends_with_leaderboards_scores_and_the_next_command(demo):
    assert all(word in demo.text for word in ["savehr", "lightgbm", "cnn", "auroc", "macro_f1"])
    assert demo.text.strip().endswith(f"cohortline ui --workspace {demo.workspace}")
    assert len(list(demo.workspace.glob("demo/simulated_*_scores.csv"))) == 2


def test_check_describes_the_sources_and_writes_nothing(project, simulated):
    found = project.json("check", project.study(onset_study(simulated)))["onset"]["p1"]
    assert (found["patients"], found["index_dates"]) == (8000, ["2017-04-01"])
    assert set(found["outcome_events"]) == {"ICD9CM", "ICD10CM"}
    assert sum(found["events_by_month"].values()) == found["sources"]["events"]["kept"]
    assert not project.workspace.exists()


def test_scoring_before_training_says_what_to_do(project, simulated):
    study = project.study(onset_study(simulated))
    assert "cohortline run" in project.refusal(
        "score", study, "--population", "p2", "--out", "x.csv"
    )


def test_help_imports_nothing_heavy_and_telemetry_is_off():
    code = (
        "import sys, pipeline_lib.commands.cli\n"
        "assert not {'numpy', 'pydantic', 'pyspark'} & set(sys.modules)\n"
        "from mlflow.telemetry.utils import is_telemetry_disabled\n"
        "print(is_telemetry_disabled())"
    )
    bare = {"PATH": str(Path(sys.executable).parent)}
    assert subprocess.check_output([sys.executable, "-c", code], env=bare, text=True) == "True\n"
