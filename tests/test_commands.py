"""`demo`, `check` and `ui`, and the package as it is installed."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

import psutil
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


def test_the_ui_serves_the_runs_and_the_report_on_loopback_only(demo, browser):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert "--port" in demo.refusal("ui", "--port", port)
    url = f"http://127.0.0.1:{port}/api/2.0/mlflow/registered-models/search"
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with psutil.Popen(demo.command("ui", "--port", port)) as server:
        try:
            for _ in range(600):
                family = [server, *server.children(recursive=True)]
                listening = [c for p in family for c in p.net_connections() if c.status == "LISTEN"]
                if listening:
                    break
                time.sleep(0.2)
            assert {connection.laddr.ip for connection in listening} == {"127.0.0.1"}
            models = json.load(direct.open(url, timeout=120))["registered_models"]
            run = next(
                r for r in demo.runs("simulated_heart_failure") if "best_model" in r.data.tags
            )
            page, place = browser.new_page(), f"{run.info.experiment_id}/runs/{run.info.run_id}"
            page.goto(f"http://127.0.0.1:{port}/#/experiments/{place}/artifacts/report.html")
            report = page.frame_locator("iframe")
            report.get_by_role("heading", name="Leaderboard").wait_for(timeout=60_000)
            assert report.locator("svg").count() > 4
        finally:
            for process in [*server.children(recursive=True), server]:
                process.terminate()
    assert {model["name"] for model in models} == {
        "simulated_heart_failure",
        "simulated_paediatrics",
    }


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
