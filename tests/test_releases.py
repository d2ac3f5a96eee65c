"""What a release stored opens, scores and serves as it did then. See `releases/freeze.py`."""

import json
import subprocess
import sys
import tarfile
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest

from pipeline_lib.kinds.serving import endpoint_for
from pipeline_lib.onset.cohorts import members
from pipeline_lib.runtime.tables import find_table
from pipeline_lib.runtime.workspace import Workspace
from pipeline_lib.tracking.registry import Registry
from pipeline_lib.tracking.tracker import Tracker
from tests.helpers import Project

ARCHIVES = sorted(Path(__file__).with_name("releases").glob("*.tar.xz"))
MEMBERS = {
    "onset": ["savehr", "lightgbm", "logistic"],
    "national": ["logistic"],
    "notes": ["cnn", "ngram"],
}
each_study = pytest.mark.parametrize("study", MEMBERS)


@pytest.fixture(scope="module", params=ARCHIVES, ids=lambda path: path.name)
def release(request, tmp_path_factory):
    """The archive, unpacked elsewhere than it was written, as a backup would be."""
    project = Project(tmp_path_factory.mktemp("release"))
    project.version = request.param.name.removesuffix(".tar.xz")
    with tarfile.open(request.param) as archive:
        archive.extractall(project.folder, filter="data")
    return project


def expected(release, study, what):
    return pd.read_parquet(release.folder / f"expected/{study}_{what}.parquet")


def assert_same(ours, theirs):
    ours, theirs = (frame.convert_dtypes(convert_integer=False) for frame in (ours, theirs))
    pd.testing.assert_frame_equal(ours, theirs, rtol=1e-4, atol=1e-6)


def test_every_table_opens_whole(release):
    workspace, names = Workspace(release.workspace), set()
    for manifest in release.workspace.glob("tables/*/*/manifest.json"):
        table = find_table(workspace, *manifest.parts[-3:-1])
        assert len(table.read()) == table.rows
        names.add(table.name)
    assert names >= {"patients", "events", "enrolment", "cohort", "counts", "records", "corpus"}


def assert_same_scores(release, site, study, *options):
    out, file = site.folder / f"{study}.parquet", release.folder / f"{study}.yaml"
    site.json("score", file, "--population", "p", "--out", out, *options)
    ours, theirs = (
        scores.set_index(scores.columns[0]).sort_index()
        for scores in (pd.read_parquet(out), expected(release, study, "scores"))
    )
    assert len(theirs) > 200
    assert_same(ours, theirs)


@each_study
def test_the_champion_gives_the_same_scores(release, study):
    assert_same_scores(release, release, study)


@pytest.mark.parametrize("study", ["national", "notes"])
def test_the_champion_gives_the_same_scores_at_another_site(release, project, study):
    file, exported = release.folder / f"{study}.yaml", release.folder / f"{study}.zip"
    if release.version == "0.2.0":  # which could not export
        release.json("export-model", file, "--out", exported)
    assert b"/srv/" not in ZipFile(exported).read("predictor/model.json")
    project.json("import-model", exported, file)
    assert_same_scores(release, project, study, "--model", 1)


@each_study
def test_the_champion_measures_the_same(release, study, monkeypatch):
    if release.version == "0.2.0":  # which counted the lost as non-cases
        monkeypatch.setattr(members, "weights_of", lambda people, _: np.ones(len(people)))
    metrics = release.json("evaluate", release.folder / f"{study}.yaml", "--population", "p")
    then = json.loads((release.folder / f"expected/{study}_metrics.json").read_text())
    assert {key: metrics["test"][key] for key in then["test"]} == pytest.approx(then["test"], 1e-3)


@each_study
def test_this_release_serves_the_champion(release, study):
    registry = Registry(Tracker(Workspace(release.workspace), study))
    with registry.predictor(registry.find("champion")) as predictor:
        assert predictor.members == MEMBERS[study]
        served = endpoint_for(predictor).predict(expected(release, study, "input"))
    assert_same(served, expected(release, study, "served"))


def test_mlflow_serves_the_champions_with_the_code_that_they_carry(release):
    code = (
        "import sys, mlflow, pandas\n"
        "mlflow.set_tracking_uri(sys.argv[1])\n"
        "for study in sys.argv[2:]:\n"
        "    model = mlflow.pyfunc.load_model(f'models:/{study}@champion')\n"
        "    served = model.predict(pandas.read_parquet(f'expected/{study}_input.parquet'))\n"
        "    served.to_parquet(f'{study}_served.parquet')"
    )
    Tracker(Workspace(release.workspace), "onset")  # any command of ours mends MLflow's paths
    command = [sys.executable, "-c", code, release.tracking_uri, *MEMBERS]
    subprocess.run(command, cwd=release.folder, check=True)
    for study in MEMBERS:
        served = pd.read_parquet(release.folder / f"{study}_served.parquet")
        assert_same(served, expected(release, study, "served"))
