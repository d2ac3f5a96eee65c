"""The report and MLflow's pages, in a browser."""

import re
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
from playwright.sync_api import expect
from scipy.special import expit

import cohortline
from tests.helpers import Project, notes_study, onset_study
from tests.integration.services import fetch, free_port, wait_for

HOSTILE = "<b>bold</b> [link](http://127.0.0.1/) *star* www.example.org ![x](y)"
A4_PIXELS = 688  # within the margins
TOO_WIDE = """root => [...root.querySelectorAll('table')]
    .filter(table => table.getBoundingClientRect().right > root.clientWidth + 1)
    .map(table => table.innerText.slice(0, 60))"""
# So heavily penalised that it misses most of some label.
WEAK = [{"ngram": {"penalty": 200, "class_weights": 0}}]


@pytest.fixture(scope="module")
def trained(tmp_path_factory, simulated):
    project = Project(tmp_path_factory.mktemp("pages"))
    project.settings = onset_study(
        simulated,
        description=HOSTILE,
        models=[{"savehr": {"epochs": 1}}, "logistic"],
        split={"folds": 1, "test": 0.4},
        promotion={"calibrated": False},
    )
    project.file = project.study(project.settings)
    project.result = project.json("run", project.file)
    notes = notes_study(simulated, models=WEAK, promotion={"floors": {"test/accuracy": 0.99}})
    project.notes = project.json("run", project.study(notes, "notes.yaml"))
    return project


def opened(browser, address, width=1280):
    page = browser.new_page(viewport={"width": width, "height": 720})
    page.set_default_timeout(60_000)
    page.goto(address)
    return page


def follow(page, link):
    """In the same tab."""
    page.goto(page.get_by_role("link", name=link).evaluate("link => link.href"))


@contextmanager
def mlflow_ui(project):
    """Yields the address that it prints."""
    port = free_port()
    with psutil.Popen(project.command("ui", "--port", port), stdout=-1, text=True) as server:
        try:
            address = server.stdout.readline().split()[1]
            wait_for(lambda: fetch(f"http://127.0.0.1:{port}/health"), "MLflow")
            family = [server, *server.children(recursive=True)]
            bound = {
                c.laddr.ip for p in family for c in p.net_connections() if c.status == "LISTEN"
            }
            assert bound == {"127.0.0.1"}
            assert "--port" in project.refusal("ui", "--port", port)
            yield address
        finally:
            for process in [*server.children(recursive=True), server]:
                process.terminate()


def test_the_first_screen_is_enough_to_decide(trained, browser):
    page = opened(browser, trained.result["report"])
    header = page.locator("header")
    assert header.bounding_box()["y"] + header.bounding_box()["height"] < 720
    metrics, best = trained.result["metrics"], trained.result["best"]
    for text in [
        HOSTILE,
        "Who will have the outcome for the first time 3 to 15 months",
        "records from 2013-01 to 2018-12, index date 2017-04-01",
        "Version 1 passed all",
        "The 40% of p1 kept out of training",
        "An external population",
        *(f"{metrics[m][on]['auroc']:.3f}" for m in (best, "age_sex") for on in ("test", "p2")),
        "could not be verified in the subgroups",
    ]:
        assert text in header.inner_text()
    page.get_by_role("link", name="Subgroups").click()
    expect(page.get_by_role("heading", name="Subgroups")).to_be_in_viewport()
    assert "84114007 Heart failure" in page.inner_text("body")


def test_a_refusal_and_a_poorly_recalled_label_are_on_the_first_screen(trained, browser):
    page = opened(browser, trained.notes["report"])
    assert "The gate refused version 1: accuracy on test is" in page.inner_text("header")
    rows = [row.split("\t") for row in page.locator("tr").all_inner_texts()]
    poor = {r[0] for r in rows if len(r) == 5 and r[1].startswith("≈") and float(r[3]) < 0.5}
    assert poor and all(label in page.inner_text(".caution") for label in poor)
    assert re.search(r"≈\d+", page.locator(".heatmap").first.inner_text())


@pytest.mark.parametrize("kind", ["result", "notes"])
def test_no_table_is_cut_off_on_paper_and_no_section_is_empty(trained, browser, kind):
    page = opened(browser, getattr(trained, kind)["report"], A4_PIXELS)
    page.emulate_media(media="print")
    assert page.locator("html").evaluate(TOO_WIDE) == []
    assert page.locator("h2 + input + h2, h3 + h3").count() == 0
    assert min(table.locator("tr").count() for table in page.locator("table").all()) > 1
    expect(page.locator(".verdict")).to_have_css("print-color-adjust", "exact")
    cells = page.locator(".heatmap td + td").all_inner_texts()
    assert cells.count("·") < len(cells) / 2


def test_the_coefficients_give_the_models_risks(project, simulated):
    settings = onset_study(simulated, split={"folds": 1})
    study = cohortline.load(project.study(settings), workspace=project.workspace)
    report = Path(study.run().report.removeprefix("file://"))
    weights = pd.read_csv(report.with_name("coefficients-logistic.csv"), index_col="feature")
    features, weights = study.features("p2"), weights.coefficient
    risks = expit(features.matrix @ weights[features.names].to_numpy() + weights["intercept"])
    scores = study.score("p2", model=1, as_of="2017-04-01").set_index("patient_id").risk
    np.testing.assert_allclose(risks, scores[features.rows.patient_id], rtol=1e-4)


def test_the_ui_starts_on_an_empty_workspace(project, browser):
    with mlflow_ui(project) as address:
        opened(browser, address).get_by_role("link", name="Model registry").wait_for()


def test_mlflows_pages_answer_an_analysts_questions(trained, browser):
    strict = trained.study(trained.settings | {"scoring": {"max_drift": 0.01}}, "strict.yaml")
    trained.refusal("score", strict, "--population", "p1", "--as-of", "2018-01-01")
    trained.json("score", trained.file, "--population", "p2")
    with mlflow_ui(trained) as address:
        page = opened(browser, address)
        page.get_by_role("link", name="scoring p1").click()
        page.get_by_text("Refused to score p1").wait_for()
        assert "as of 2018-01-01" in page.inner_text("body")
        assert "where the limit is 0.01" in page.inner_text("body")

        page.goto(address)
        page.get_by_role("link", name="scoring p2").click()
        page.get_by_text("has not drifted past the limit of 0.6").wait_for()
        follow(page, "version 1")
        page.get_by_text("passed the gate").wait_for()
        assert HOSTILE in page.inner_text("body")
        assert page.locator("a[href*='example.org']").count() == 0
        assert '{"' not in page.inner_text("body")

        follow(page, "Open the report")
        report = page.frame_locator("iframe")
        report.get_by_role("heading", name="Leaderboard").wait_for()
        assert report.locator("html").evaluate(TOO_WIDE) == []
        report.get_by_role("link", name="Limits").click()
        expect(report.get_by_role("heading", name="Limits")).to_be_in_viewport()

        run = trained.mlflow.get_run(trained.result["run_id"])
        [logged] = trained.mlflow.search_logged_models([run.info.experiment_id])
        place = f"experiments/{logged.experiment_id}/models/{logged.model_id}"
        page.goto(f"{address.partition('#')[0]}#/{place}")
        page.get_by_text("test/auroc").first.wait_for()
        page.get_by_text("v1", exact=True).wait_for()


def test_a_description_that_a_person_wrote_is_kept(trained):
    trained.mlflow.update_registered_model("notes", "Ask ward 3.")
    trained.json("promote", trained.folder / "notes.yaml")
    assert trained.mlflow.get_registered_model("notes").description == "Ask ward 3."
    assert trained.versions("notes")[0].description.startswith("It was promoted by hand")
    tags = trained.mlflow.get_experiment_by_name("notes").tags
    assert tags["mlflow.note.content"].startswith("The champion is [version 1]")
