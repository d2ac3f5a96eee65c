"""A standalone Spark master with two workers."""

import json
import os
import shutil
import subprocess

import pyarrow as pa
import pyarrow.parquet as pq

from tests.helpers import Project, onset_study, rows
from tests.integration.services import HOST, wait_for


def test_the_tables_are_the_same_when_a_worker_is_killed(project, simulated, cluster):
    data = shutil.copytree(simulated, project.folder / "data")
    [file] = (data / "p1/events").iterdir()
    for number, batch in enumerate(pq.read_table(file).to_batches(20_000)):
        pq.write_table(pa.table(batch), file.with_name(f"{number}.parquet"))
    file.unlink()
    study = onset_study(data)
    del study["populations"]["p2"]
    expected = Project(project.folder / "embedded").build(study)["p1"]

    url, workers = cluster
    project.write(
        "conf/spark-defaults.conf", "spark.ui.enabled false\nspark.sql.shuffle.partitions 4"
    )
    environment = os.environ | {
        "SPARK_LOCAL_IP": HOST,
        "SPARK_CONF_DIR": str(project.folder / "conf"),
    }
    command = project.command("build", project.study(study), "--engine", url, "--json")
    with subprocess.Popen(
        command,
        env=environment,
        cwd=project.folder,
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    ) as job:
        wait_for(
            lambda: any(project.workspace.glob("tables/events/*/*/data/part-00003.parquet")),
            "ingest",
        )
        workers[0].kill()
        output, log = job.communicate()
    workers[0].start()
    assert job.returncode == 0, log
    assert "Lost executor" in log
    for name, path in json.loads(output)["onset"]["p1"].items():
        assert rows(path) == rows(expected[name]), name
