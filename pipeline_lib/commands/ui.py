"""`ui`."""

import json
import os
import socket
import sys
from argparse import Namespace
from typing import NoReturn
from urllib.parse import quote

from mlflow import MlflowClient

from pipeline_lib.errors import InputError
from pipeline_lib.runtime.workspace import Workspace
from pipeline_lib.tracking.tracker import TRAINING_VIEW, open_client, tracking_uri

LOOPBACK = "127.0.0.1"


def _runs_address(client: MlflowClient) -> str:
    """Of the runs of all studies. Before there is one, of the list in which it will appear."""
    ids = [one.experiment_id for one in client.search_experiments() if one.experiment_id != "0"]
    if len(ids) > 1:
        listed = quote(json.dumps(ids, separators=(",", ":")))
        return f"#/compare-experiments/s{TRAINING_VIEW}&experiments={listed}"
    return f"#/experiments{''.join(f'/{one}/runs' for one in ids)}{TRAINING_VIEW}"


def ui(options: Namespace) -> NoReturn:
    workspace = Workspace(options.workspace)
    uri = tracking_uri(workspace)
    if uri.startswith("http"):
        raise InputError("MLFLOW_TRACKING_URI names a server, which has its own UI. Open that.")
    try:
        socket.create_server((LOOPBACK, options.port)).close()
    except (OSError, OverflowError):
        raise InputError(f"Port {options.port} is not free. Choose another with --port.") from None

    client = open_client(workspace)  # sets up a new database, and mends one that has been moved
    url = f"http://{LOOPBACK}:{options.port}/{_runs_address(client)}"
    text = json.dumps({"url": url}) if options.json else f"MLflow: {url} (Ctrl-C stops it)"
    print(text, file=sys.__stdout__, flush=True)
    os.dup2(2, 1)
    server = ["server", "--backend-store-uri", uri, "--host", LOOPBACK, "--port", str(options.port)]
    artifacts = workspace.folder("mlartifacts").as_uri()
    server += ["--workers", "1", "--no-serve-artifacts", "--default-artifact-root", artifacts]
    # These serve language models, and the job runner costs several processes.
    unused = ["MLFLOW_SERVER_ENABLE_JOB_EXECUTION", "MLFLOW_ENABLE_AI_GATEWAY"]
    environment = dict.fromkeys(unused, "false") | dict(os.environ)
    os.execve(sys.executable, [sys.executable, "-m", "mlflow", *server], environment)
