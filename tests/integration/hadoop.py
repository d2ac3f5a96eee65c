"""Apache Spark as platforms have it: with S3A, on YARN or behind Spark Connect, on loopback."""

import os
import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from xml.sax.saxutils import escape

import pyspark

from tests.integration.services import BUCKET, HOST, PROGRAMS, Service, free_port, wait_for

OUR_SPARK = Path(pyspark.__file__).parent


def jars(group, name, version):
    """A class path for a Maven artifact and what it needs. They are fetched once."""
    folder = PROGRAMS.parent / f"jars/{name}-{version}"
    if not (folder / "fetched").exists():
        [ivy] = OUR_SPARK.glob("jars/ivy-*.jar")
        wanted = ["-dependency", group, name, version, "-confs", "default"]
        target = ["-retrieve", f"{folder}/[artifact]-[revision].[ext]"]
        subprocess.run(["java", "-jar", ivy, *wanted, *target], check=True, capture_output=True)
        (folder / "fetched").touch()
    return f"{folder}/*"


@dataclass(frozen=True)
class Spark:
    home: Path = OUR_SPARK
    java_home: Path = field(default_factory=lambda: Path(shutil.which("java")).resolve().parents[1])

    def hadoop_jars(self, name):
        """A class path for that part of Hadoop, in Spark's own version."""
        [client] = self.home.glob("jars/hadoop-client-api-*.jar")
        return jars("org.apache.hadoop", name, client.stem.rpartition("-")[2])

    @property
    def environment(self):
        return {
            "JAVA_HOME": str(self.java_home),
            "SPARK_HOME": str(self.home),
            "SPARK_LOCAL_IP": HOST,
            "SPARK_DIST_CLASSPATH": self.hadoop_jars("hadoop-aws"),
        }


def _write_settings(file, settings):
    entries = "".join(
        f"<property><name>{name}</name><value>{escape(str(value))}</value></property>"
        for name, value in settings.items()
    )
    file.write_text(f"<configuration>{entries}</configuration>")


def _s3a(s3):
    return {
        "fs.s3a.endpoint": s3.environment["AWS_ENDPOINT_URL"],
        "fs.s3a.endpoint.region": s3.environment["AWS_DEFAULT_REGION"],
        "fs.s3a.path.style.access": "true",
    }


@contextmanager
def yarn(folder, spark, s3):
    """Yields the environment and the settings with which to submit. Files travel through S3."""
    inherited = s3.environment | spark.environment | {"TMPDIR": str(folder)}
    ports = {
        "resourcemanager": ["", "scheduler.", "resource-tracker.", "admin.", "webapp."],
        "nodemanager": ["", "localizer.", "webapp."],
    }
    settings = {
        f"yarn.{daemon}.{part}address": f"{HOST}:{free_port()}"
        for daemon, parts in ports.items()
        for part in parts
    }
    settings |= {f"yarn.{d}.{key}": HOST for d in ports for key in ("hostname", "bind-host")}
    settings |= {
        "yarn.scheduler.capacity.root.queues": "default",
        "yarn.scheduler.capacity.root.default.capacity": 100,
        "yarn.resourcemanager.connect.max-wait.ms": 30_000,
        "yarn.resourcemanager.connect.retry-interval.ms": 1000,
        "yarn.resourcemanager.am.max-attempts": 1,
        "yarn.resourcemanager.nodemanagers.heartbeat-interval-ms": 200,
        "yarn.nodemanager.env-whitelist": ",".join([*inherited, "PATH"]),
        "yarn.nodemanager.local-dirs": folder / "containers",
        "yarn.nodemanager.log-dirs": folder / "logs",
        "yarn.nodemanager.disk-health-checker.enable": "false",
        "yarn.nodemanager.pmem-check-enabled": "false",
        "yarn.nodemanager.vmem-check-enabled": "false",
    }
    (conf := folder / "conf").mkdir()
    _write_settings(conf / "yarn-site.xml", settings)
    _write_settings(conf / "core-site.xml", _s3a(s3))
    class_path = [
        conf,
        OUR_SPARK / "jars/*",
        *map(Spark().hadoop_jars, ["hadoop-client-minicluster", "hadoop-aws"]),
        jars("org.bouncycastle", "bcpkix-jdk18on", "1.87"),
    ]
    java = ["java", "-cp", os.pathsep.join(map(str, class_path))]

    def daemon(name):
        main = f"org.apache.hadoop.yarn.server.{name.lower()}.{name}"
        return Service(folder, name, [*java, main], inherited)

    on_every_node = [spark.home / "jars/*", spark.hadoop_jars("hadoop-aws")]
    submitting = {
        "spark.yarn.jars": ",".join(f"local:{path}" for path in on_every_node),
        "spark.yarn.stagingDir": f"s3a://{BUCKET}/staging",
        "spark.executor.instances": "1",
    }
    with daemon("ResourceManager"), daemon("NodeManager"):
        for name in ports:
            _wait_for_port(settings[f"yarn.{name}.address"])
        yield spark.environment | {"HADOOP_CONF_DIR": str(conf)}, submitting


@contextmanager
def connect_server(folder, s3):
    """Yields its URL."""
    spark, port = Spark(), free_port()
    settings = {f"spark.hadoop.{key}": value for key, value in _s3a(s3).items()} | {
        "spark.connect.grpc.binding.address": HOST,
        "spark.connect.grpc.binding.port": port,
        "spark.ui.enabled": "false",
        "spark.sql.shuffle.partitions": 2,
    }
    command = [spark.home / "bin/spark-submit", *(f"--conf={k}={v}" for k, v in settings.items())]
    command += ["--class", "org.apache.spark.sql.connect.service.SparkConnectServer"]
    environment = s3.environment | spark.environment | {"PYSPARK_PYTHON": sys.executable}
    with Service(folder, "connect", [*command, "spark-internal"], environment):
        _wait_for_port(f"{HOST}:{port}")
        yield f"sc://{HOST}:{port}"


def _wait_for_port(address):
    host, port = address.split(":")
    wait_for(lambda: socket.create_connection((host, int(port))).close() is None, address)
