"""`ui`."""

import json
import os
import socket
import sys
from argparse import Namespace
from typing import NoReturn

from pipeline_lib.errors import InputError
from pipeline_lib.runtime.workspace import Workspace
from pipeline_lib.tracking.tracker import TRAINING_VIEW, open_client, tracking_uri

LOOPBACK = "127.0.0.1"


def ui(options: Namespace) -> NoReturn:
    workspace = Workspace(options.workspace)
    uri = tracking_uri(workspace)
    if uri.startswith("http"):
        raise InputError("MLFLOW_TRACKING_URI names a server, which has its own UI. Open that.")
    if not os.environ.get("MLFLOW_TRACKING_URI") and not (workspace.root / "mlflow.db").is_file():
        raise InputError(f"{workspace.root} holds no runs. Try `cohortline demo`, or --workspace.")
    try:
        socket.create_server((LOOPBACK, options.port)).close()
    except (OSError, OverflowError):
        raise InputError(f"Port {options.port} is not free. Choose another with --port.") from None

    open_client(workspace)  # mends a database that has been moved
    url = f"http://{LOOPBACK}:{options.port}/#/experiments{TRAINING_VIEW}"
    text = json.dumps({"url": url}) if options.json else f"MLflow: {url} (Ctrl-C stops it)"
    print(text, file=sys.__stdout__, flush=True)
    os.dup2(2, 1)
    server = ["server", "--backend-store-uri", uri, "--host", LOOPBACK, "--port", str(options.port)]
    artifacts = workspace.folder("mlartifacts").as_uri()
    server += ["--workers", "1", "--no-serve-artifacts", "--default-artifact-root", artifacts]
    # Its job runner serves features for language models, and costs several processes.
    environment = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"} | dict(os.environ)
    os.execve(sys.executable, [sys.executable, "-m", "mlflow", *server], environment)
