import os

import pytest
from hypothesis import HealthCheck, settings

from pipeline_lib.engine import Engine
from pipeline_lib.simulate.write import write_simulation
from pipeline_lib.workspace import Workspace
from tests.helpers import Project, require_java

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
    with Engine(request.param, Workspace(tmp_path_factory.mktemp("engine"))) as running:
        yield running


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture(scope="session")
def simulated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("simulated")
    write_simulation(folder, patients=8000, notes=1400, seed=1)
    return folder
