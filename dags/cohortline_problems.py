"""Makes a broken study an import error, which Airflow shows in red on its first page.

It is a file of its own, since that error would take the good studies' DAGs with it.
"""

from pathlib import Path

from pipeline_lib.errors import InputError
from pipeline_lib.runtime.deployment import load_deployment
from pipeline_lib.workflow.scheduled_studies import read_studies

DEPLOYMENT = load_deployment(Path(__file__).resolve().parents[1] / "conf/deployments/local.yaml")
if problems := read_studies(DEPLOYMENT.studies)[1]:
    raise InputError("\n".join(["These have no DAGs until they are mended:", *problems.values()]))
