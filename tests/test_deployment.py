import json
import os
import subprocess
import sys

import pytest

from pipeline_lib.commands.archive import requirements
from pipeline_lib.errors import InputError
from pipeline_lib.kinds.studies import load_study
from pipeline_lib.runtime.deployment import load_deployment
from pipeline_lib.runtime.workspace import Workspace
from pipeline_lib.workflow.run_state import RunState
from tests.helpers import ROOT, tiny_onset_study
from tests.integration.aws import ROLE, breaches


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


@pytest.fixture
def deployment(project):
    def load(settings, workspace="s3://lake/workspace"):
        return load_deployment(
            project.write("d.yaml", f"studies: s\nworkspace: {workspace}\n{settings}")
        )

    return load


EMR = f"emr_serverless: {{application: 00abc, role: '{ROLE}'}}"
SAGEMAKER = f"sagemaker: {{image: ours, role: '{ROLE}'"


@pytest.mark.parametrize(
    ("settings", "workspace", "cause"),
    [
        ("engine: yarn", "w", "Connect URL"),
        ("engine: sc://host/;token=secret", "w", "^(?!.*secret).*SPARK_CONNECT_AUTHENTICATE_TOKEN"),
        (EMR, "w", "`emr_serverless` needs a `workspace` on S3"),
        (f"{EMR}\nengine: embedded", "s3://lake/w", "takes no `engine`"),
        (f"{SAGEMAKER}, subnets: subnet-1}}", "s3://lake/w", "both `subnets` and"),
        ("sagemaker: {image: ours, role: trainer}", "s3://lake/w", "role"),
        ("glue: {databse: risks}", "s3://lake/w", "did you mean 'database'"),
    ],
)
def test_a_deployment_that_cannot_work_is_refused(deployment, settings, workspace, cause):
    with pytest.raises(InputError, match=cause):
        deployment(settings, workspace)


def test_the_example_for_aws_names_all_three_services():
    example = load_deployment(ROOT / "conf/deployments/aws.yaml")
    assert example.emr_serverless and example.sagemaker and example.glue


def settings_for(deployment, launcher, job):
    """In a process of its own, since Airflow sets up logging and its home when it is imported."""
    code = (
        "import json, sys\nfrom pathlib import Path\n"
        "from pipeline_lib.runtime import deployment, launchers\n"
        f"settings = deployment.load_deployment({str(deployment)!r})\n"
        "worker = launchers.WorkerLauncher(settings, Path())\n"
        f"job = launchers.Job(*{job!r}, study='')\n"
        f"print(json.dumps(launchers.{launcher}(worker).settings('t', job)))"
    )
    environment = os.environ | {"AIRFLOW_HOME": str(deployment.parent)}
    output = subprocess.check_output([sys.executable, "-c", code], env=environment)
    return json.loads(output.splitlines()[-1])


def test_spark_conf_overrides_the_archives_settings(project, deployment):
    deployment("archive: s3://lake/c.tar.gz\nspark_conf: {spark.executorEnv.PYTHONPATH: mine}")
    conf = settings_for(project.folder / "d.yaml", "data_launcher", ("data.py", "gate", {}))["conf"]
    assert conf["spark.archives"] == "s3a://lake/c.tar.gz#cohortline-packages"
    assert conf["spark.executorEnv.PYTHONPATH"] == "mine"


def test_a_training_job_asks_for_a_gpu_in_the_users_network_with_their_key(project, deployment):
    network = "subnets: subnet-1, security_groups: [sg-1], spot: false"
    deployment(f"{SAGEMAKER}, {network}}}\nenvironment: {{COHORTLINE_KMS_KEY: alias/ours}}")
    job = ("train.py", "train", {"model": "savehr"})
    request = settings_for(project.folder / "d.yaml", "training_launcher", job)["config"]
    assert request["HyperParameters"] == {"device": "cuda", "model": "savehr"}
    assert request["VpcConfig"] == {"Subnets": ["subnet-1"], "SecurityGroupIds": ["sg-1"]}
    assert request["OutputDataConfig"]["KmsKeyId"] == request["Environment"]["COHORTLINE_KMS_KEY"]
    assert request["StoppingCondition"] == {"MaxRuntimeInSeconds": 12 * 3600}
    # The name is still a template, which the task fills in and cuts to fit.
    [breach] = breaches("sagemaker", "CreateTrainingJob", request)
    assert "TrainingJobName does not match" in breach


def test_a_training_job_that_fails_leaves_its_reason(project):
    options = {"workspace": str(project.workspace), "run": "monday", "model": "savehr"}
    project.write("ml/input/config/hyperparameters.json", json.dumps(options))
    failure = project.write("ml/output/failure", "")
    job = [sys.executable, "-m", "pipeline_lib.commands.sagemaker", "train", project.folder / "ml"]
    assert subprocess.run(job).returncode == 2
    assert "an earlier step left no output" in failure.read_text()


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
    state.save(
        "result", {"version": 1, "run_id": "r", "promotion": {"promoted": True, "checks": []}}
    )
    assert subprocess.run([word if word != "build" else "gate" for word in job]).returncode == 0
