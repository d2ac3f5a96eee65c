"""The Compose stack's services as plain processes, all on loopback."""

import json
import os
import pwd
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

import boto3
import psutil
from botocore.config import Config

from tests.helpers import ROOT

HOST = "127.0.0.1"
PROGRAMS = Path(os.environ.get("SERVICES", ROOT / ".services")).absolute() / "bin"
BIN = Path(sys.executable).parent
BUCKET = "cohortline"


def free_port():
    with socket.create_server((HOST, 0)) as listener:
        return listener.getsockname()[1]


def wait_for(condition, what, seconds=240):
    deadline, error = time.monotonic() + seconds, None
    while time.monotonic() < deadline:
        try:
            if found := condition():
                return found
        except AssertionError:
            raise
        except Exception as not_yet:
            error = not_yet
        time.sleep(0.2)
    raise TimeoutError(f"gave up waiting for {what}: {error}")


def fetch(url, method="GET", body=None, token=None):
    headers = {"Content-Type": "application/json"} | (
        {"Authorization": f"Bearer {token}"} if token else {}
    )
    request = urllib.request.Request(
        url, body and json.dumps(body).encode(), headers, method=method
    )
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
        request, timeout=30
    ) as reply:
        return json.load(reply) if "json" in reply.headers["Content-Type"] else reply.read()


class Service:
    """A process in a group of its own, so that killing it takes its children and nothing else."""

    def __init__(self, folder, name, command, environment=None, **options):
        self.command, self.log = list(map(str, command)), folder / f"{name}.log"
        self.options = {"env": os.environ | (environment or {}), "cwd": folder} | options

    def start(self):
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                self.command, stdout=log, stderr=log, start_new_session=True, **self.options
            )
        return self

    def kill(self):
        if self.process.returncode is None:
            children = psutil.Process(self.process.pid).children(recursive=True)
            os.killpg(self.process.pid, signal.SIGKILL)
            for child in children:
                with suppress(psutil.NoSuchProcess):
                    child.kill()
            self.process.wait()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()


class S3(Service):
    def __init__(self, folder):
        key, secret, port = "dummy", "dummy-secret", free_port()
        user = {
            "name": key,
            "credentials": [{"accessKey": key, "secretKey": secret}],
            "actions": ["Admin"],
        }
        (folder / "s3.json").write_text(json.dumps({"identities": [user]}))
        ports = [
            f"-{part}.port{kind}={port if (part, kind) == ('s3', '') else free_port()}"
            for part in ("master", "volume", "filer", "s3")
            for kind in ("", ".grpc")
        ]
        options = [
            "-s3",
            "-s3.config=s3.json",
            "-s3.port.iceberg=0",
            "-master.volumeSizeLimitMB=256",
        ]
        options += [f"-ip={HOST}", f"-dir={folder}", "-volume.max=64", "-master.telemetry=false"]
        super().__init__(folder, "s3", [PROGRAMS / "weed", "server", *options, *ports])
        self.environment = {
            "AWS_ENDPOINT_URL": f"http://{HOST}:{port}",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_ACCESS_KEY_ID": key,
            "AWS_SECRET_ACCESS_KEY": secret,
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_MAX_ATTEMPTS": "2",
        }
        self.client = boto3.client(
            "s3",
            endpoint_url=self.environment["AWS_ENDPOINT_URL"],
            region_name="us-east-1",
            aws_access_key_id=key,
            aws_secret_access_key=secret,
            config=Config(retries={"max_attempts": 0}),
        )

    def start(self):
        def usable():
            if not self.client.list_buckets()["Buckets"]:
                self.client.create_bucket(Bucket=BUCKET)
            self.client.put_object(Bucket=BUCKET, Key="ready", Body=b"x" * 5000)
            return self.client.get_object(Bucket=BUCKET, Key="ready")["Body"].read()

        super().start()
        wait_for(usable, "S3")
        return self

    def upload(self, folder, prefix):
        for file in filter(Path.is_file, folder.rglob("*")):
            self.client.upload_file(str(file), BUCKET, f"{prefix}/{file.relative_to(folder)}")

    def keys(self, prefix):
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=BUCKET, Prefix=prefix)
        return [entry["Key"] for page in pages for entry in page.get("Contents", [])]

    def read(self, key):
        return self.client.get_object(Bucket=BUCKET, Key=key)["Body"].read()


class Lake:
    """Stands in for the folder of simulated data."""

    def __init__(self, uri=f"s3://{BUCKET}/lake"):
        self.uri = uri

    def __truediv__(self, name):
        return Lake(f"{self.uri}/{name}")

    def __str__(self):
        return self.uri


@contextmanager
def postgres(*databases):
    """Yields the address of each database. Postgres refuses to run as root."""
    folder, port, password = Path(tempfile.mkdtemp()), free_port(), secrets.token_hex(8)
    (folder / "password").write_text(password)
    owner = {"user": "nobody"} if os.geteuid() == 0 else {}
    if owner:
        os.chown(folder, pwd.getpwnam("nobody").pw_uid, -1)
    setup = [
        PROGRAMS / "initdb",
        "-D",
        "data",
        "-U",
        "admin",
        "-E",
        "UTF8",
        "--pwfile=password",
        "-A",
        "scram-sha-256",
    ]
    subprocess.run(setup, cwd=folder, check=True, stdout=subprocess.DEVNULL, **owner)
    server = [PROGRAMS / "postgres", "-D", "data", "-h", HOST, "-p", port, "-k", "", "-F"]
    try:
        with Service(folder, "postgres", server, **owner):
            for name in databases:
                create = [PROGRAMS / "createdb", "-h", HOST, "-p", str(port), "-U", "admin", name]
                options = {"env": {"PGPASSWORD": password}, "capture_output": True}
                wait_for(
                    lambda c=create, o=options: subprocess.run(c, **o).returncode == 0, "Postgres"
                )
            yield {
                n: f"postgresql+psycopg2://admin:{password}@{HOST}:{port}/{n}" for n in databases
            }
    finally:
        shutil.rmtree(folder)


class Mlflow(Service):
    def __init__(self, folder, database, s3):
        port = free_port()
        self.uri = f"http://{HOST}:{port}"
        command = [BIN / "mlflow", "server", "--host", HOST, "--port", port, "--workers", 1]
        command += [
            "--backend-store-uri",
            database,
            "--artifacts-destination",
            f"s3://{BUCKET}/mlflow",
        ]
        super().__init__(
            folder,
            "mlflow",
            command,
            s3.environment | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"},
        )

    def start(self):
        super().start()
        wait_for(lambda: fetch(f"{self.uri}/health"), "MLflow")
        return self


@contextmanager
def spark_cluster(folder, environment):
    """Yields the master's URL and its two workers. They run from outside the checkout."""
    port, page = free_port(), free_port()
    url, launcher = f"spark://{HOST}:{port}", Path(environment["SPARK_HOME"], "bin/spark-class")
    environment = environment | {"SPARK_MASTER_OPTS": "-Dspark.master.rest.enabled=false"}

    def daemon(name, kind, *options):
        command = [launcher, f"org.apache.spark.deploy.{kind}", "--host", HOST, *options]
        return Service(folder, name, command, environment)

    workers = [
        daemon(
            name,
            "worker.Worker",
            "-c",
            1,
            "-m",
            "2g",
            "-d",
            folder / name,
            "--webui-port",
            free_port(),
            url,
        )
        for name in ("worker1", "worker2")
    ]
    with daemon("master", "master.Master", "--port", port, "--webui-port", page):
        wait_for(lambda: fetch(f"http://{HOST}:{page}/json/"), "the Spark master")
        with workers[0], workers[1]:
            wait_for(
                lambda: fetch(f"http://{HOST}:{page}/json/")["aliveworkers"] == 2, "Spark workers"
            )
            yield url, workers
