import subprocess
import sys

import pytest

from pipeline_lib.commands.archive import requirements
from pipeline_lib.errors import InputError
from pipeline_lib.kinds.studies import load_study
from pipeline_lib.runtime.workspace import Workspace
from pipeline_lib.study.deployment import load_deployment
from pipeline_lib.workflow.run_state import RunState
from tests.helpers import ROOT, tiny_onset_study


def test_an_archive_leaves_spark_to_the_cluster():
    names = {one.partition("==")[0] for one in requirements(["Scikit_Learn"], pinned=True)}
    assert {"pyarrow", "torch", "mlflow"} <= names
    assert not {"pyspark", "pyspark-client", "pysail", "scikit-learn", "gensim"} & names


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("packed.zip", [], "must end in .tar.gz"),
        ("packed.tar.gz", ["--without", "trch"], "no such dependency"),
        ("packed.tar.gz", ["--python", "python0"], "no such program"),
    ],
)
def test_a_bad_request_for_an_archive_writes_nothing(project, name, options, cause):
    assert cause in project.refusal("archive", "--out", project.folder / name, *options)
    assert not any(project.folder.iterdir())


def test_a_deployment_names_its_engine_and_may_override_the_archives_settings(project):
    def deployment(settings):
        return load_deployment(project.write("d.yaml", f"studies: s\nworkspace: w\n{settings}"))

    assert not deployment("engine: sc://host:15002").submits_jobs
    with pytest.raises(InputError, match="Connect URL"):
        deployment("engine: yarn")
    own = "spark_conf: {spark.executorEnv.PYTHONPATH: mine}"
    conf = deployment(f"archive: s3://lake/c.tar.gz\n{own}").submit_conf
    assert conf["spark.archives"] == "s3a://lake/c.tar.gz#cohortline-packages"
    assert conf["spark.executorEnv.PYTHONPATH"] == "mine"


def test_a_job_refuses_a_run_that_other_code_started(project):
    state = RunState(Workspace(project.workspace), "monday")
    state.start(load_study(project.study(tiny_onset_study())), None)
    state.require_same_code()
    state.save("plan", state.load("plan") | {"code": "of an older archive"})
    job = [sys.executable, ROOT / "jobs/data.py", "build", "--population=p", "--engine=embedded"]
    job += ["--workspace", project.workspace, "--run", "monday"]
    done = subprocess.run(job, capture_output=True, text=True)
    assert done.returncode == 2
    assert "another version of Cohortline" in done.stderr
