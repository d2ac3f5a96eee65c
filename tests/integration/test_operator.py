"""An operator's days, on the servers that docs/scheduling.md brings up. The tests are in order."""

import email
import os
import socketserver
import threading
import urllib.error

import pytest

from tests.helpers import ROOT, Project
from tests.integration.airflow_api import Airflow
from tests.integration.services import BIN, HOST, Service, free_port, wait_for
from tests.manual import assert_shows, read_page

RETRAIN, SCORE = "retrain_heart_failure", "score_heart_failure"


class Mailbox(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"220 \r\n")
        for line in self.rfile:
            if line.upper().startswith(b"DATA"):
                self.wfile.write(b"354 \r\n")
                letter = email.message_from_bytes(b"".join(iter(self.rfile.readline, b".\r\n")))
                parts = (part.get_payload(decode=True) or b"" for part in letter.walk())
                self.server.letters.append(b"".join(parts).decode())
            self.wfile.write(b"221 \r\n" if line.upper().startswith(b"QUIT") else b"250 \r\n")


@pytest.fixture(scope="module")
def mail():
    with socketserver.ThreadingTCPServer((HOST, 0), Mailbox) as server:
        server.letters, server.daemon_threads = [], True
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def airflow(tmp_path_factory, mail):
    project, port = Project(tmp_path_factory.mktemp("operator")), free_port()
    changes = {"8080": str(port), ":5000": f":{(ui := free_port())}", " 5000": f" {ui}"}
    changes["engine: embedded"] = "engine: embedded\nalert_email: operator@example.org"
    # As a reader might, this one unpauses the scoring DAG only once the first retrain has ended.
    late = f"airflow dags unpause --yes {SCORE}\n"
    changes |= {late: "", "until ls": f"until [ -e retrained ]; do sleep 1; done\n{late}until ls"}
    page = read_page("scheduling.md", changes)
    environment = {
        "CHECKOUT": str(ROOT),
        "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}",
        "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_ALL_ADMINS": "true",
        "AIRFLOW_CONN_SMTP_DEFAULT": f"smtp://{HOST}:{mail.server_address[1]}"
        "?disable_tls=true&disable_ssl=true&from_email=airflow@example.org",
    }
    command = ["bash", "-c", f"{page.script}\nwait"]
    with Service(project.folder, "reader", command, environment) as reader:
        running = Airflow(f"http://{HOST}:{port}")
        running.project, running.page, running.log = project, page, reader.log
        yield running


def test_the_first_champion_is_scored_although_its_dag_was_paused(airflow, browser):
    retrain, _ = airflow.finished(RETRAIN, 1)
    assert retrain["run_type"] == "manual"  # unpausing started no run of its own
    assert "Version 1 passed the gate" in airflow.outcome(retrain, "promote")
    airflow.project.write("retrained", "")
    run, _ = airflow.finished(SCORE, 1)
    wait_for(lambda: ".xlsx" in airflow.log.read_text(), "the last command")
    assert_shows(airflow.page, airflow.log.read_text())

    # In a narrower window, Airflow soon moves Details into a menu.
    page = browser.new_page(viewport={"width": 2560, "height": 1440})
    page.set_default_timeout(90_000)
    page.goto(f"{airflow.url}/dags/{SCORE}/runs/{run['dag_run_id']}/tasks/confirm")
    page.get_by_text("hospital/2019-01-01-v1.parquet").first.wait_for()
    page.get_by_role("link", name="Details").click()
    page.goto(page.get_by_role("link", name="MLflow").get_attribute("href"))
    page.get_by_text("has not drifted past the limit").wait_for()


def test_a_bad_parameter_fails_at_once_and_says_why(airflow, mail):
    with pytest.raises(urllib.error.HTTPError, match="400"):
        airflow.trigger(SCORE, as_of="02/31/2018")
    causes = [
        ({"as_of": "2018-02-31"}, "is not a date"),
        ({"as_of": "2099-01-01"}, "lies in the future"),
        ({"asof": "2018-01-01"}, "unknown parameter"),
    ]
    for count, (conf, cause) in enumerate(causes, 2):
        airflow.trigger(SCORE, **conf)
        run, tasks = airflow.finished(SCORE, count, "failed")
        assert cause in airflow.outcome(run, "start") and tasks["start"]["try_number"] == 1
        wait_for(lambda cause=cause: cause in "".join(mail.letters), "a letter", 30)


def test_a_cleared_task_goes_on_with_the_mended_study_and_a_refusal_says_why(airflow):
    study = airflow.project.folder / "studies/heart_failure.yaml"
    good = study.read_text()
    study.write_text(good.replace("p1/events", "p1/evnts"))
    airflow.trigger(RETRAIN)
    run, _ = airflow.finished(RETRAIN, 2, "failed")
    assert "evnts matches no file" in airflow.outcome(run, "build_hospital")

    study.write_text(good + "promotion: {floors: {test/auroc: 0.99}}\n")
    cleared = {"dag_run_id": run["dag_run_id"], "task_ids": ["build_hospital"], "dry_run": False}
    airflow.call(
        f"dags/{RETRAIN}/clearTaskInstances", "POST", cleared | {"include_downstream": True}
    )
    mended, tasks = airflow.finished(RETRAIN, 3)
    assert mended["dag_run_id"] in airflow.outcome(run, "build_hospital")
    assert tasks["promote"]["state"] == "skipped"
    assert "The gate refused version 2: AUROC on test is" in airflow.outcome(mended, "promote")


def test_the_scoring_dag_alerts_on_scores_that_did_badly(airflow, mail):
    project, study = airflow.project, airflow.project.folder / "studies/heart_failure.yaml"
    project.json("score", study, "--population", "hospital", "--as-of", "2017-04-01")
    study.write_text(study.read_text().replace("auroc: 0.7", "auroc: 0.98"))
    airflow.trigger(SCORE)
    _, tasks = airflow.finished(SCORE, 5, "failed")
    assert (tasks["confirm"]["state"], tasks["follow_up_hospital"]["state"]) == (
        "success",
        "failed",
    )
    wait_for(lambda: "ALERT: hospital, 2017-04-01" in "".join(mail.letters), "a letter", 30)


def test_a_broken_study_shows_in_red(airflow, browser):
    airflow.project.write("studies/typo.yaml", "kind: onset\nnmae: x")
    [error] = wait_for(lambda: airflow.call("importErrors")["import_errors"], "the import error")
    assert "did you mean 'name'" in error["stack_trace"]
    airflow.finished("broken_typo_yaml", 1, "failed")
    assert not airflow.call(f"dags/{RETRAIN}")["is_stale"]
    page = browser.new_page()
    page.goto(airflow.url)
    page.get_by_text("Import Error").wait_for(timeout=90_000)
