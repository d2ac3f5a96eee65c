import os
import shutil

import pytest
from hypothesis import HealthCheck, settings
from playwright.sync_api import sync_playwright

from pipeline_lib.runtime.engines import open_engine
from pipeline_lib.runtime.workspace import Workspace
from pipeline_lib.simulate.write import write_simulation
from tests.helpers import Export, Project, require, require_java

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

for name in ("MLFLOW_TRACKING_URI", "COHORTLINE_WORKSPACE"):
    os.environ.pop(name, None)
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"


@pytest.fixture(scope="module", params=["embedded", "spark"])
def engine(request, tmp_path_factory):
    if request.param == "spark":
        require_java()
    with open_engine(request.param, Workspace(tmp_path_factory.mktemp("engine"))) as running:
        yield running


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture
def export(project):
    return Export(project)


@pytest.fixture(scope="session")
def simulated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("simulated")
    write_simulation(folder, patients=8000, notes=1400, seed=1)
    return folder


@pytest.fixture(scope="module")
def browser():
    program = os.environ.get("CHROMIUM") or shutil.which("chromium")
    require(program, "needs Chromium on the PATH, or in $CHROMIUM")
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=program, args=quiet) as running,
    ):
        yield running
