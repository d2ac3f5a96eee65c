"""`follow-up`: how scores that were published really did."""

import json
import subprocess
import sys

import pandas as pd
import pytest

from pipeline_lib.evaluation.clinical import risk_scores
from tests.helpers import Project, notes_study, onset_study, require_java

DAY = "2017-04-01"


@pytest.fixture(scope="module")
def published(tmp_path_factory, simulated):
    project = Project(tmp_path_factory.mktemp("published"))
    project.settings = onset_study(simulated)
    project.file = project.study(project.settings)
    project.json("run", project.file)
    project.scores = project.json("score", project.file, "--population", "p1", "--as-of", DAY)[
        "out"
    ]
    return project


def follow(project, *options, study=None, population="p1"):
    outcome = project.call(
        "follow-up", study or project.file, "--population", population, *options, "--json"
    )
    assert outcome.status in (0, 3), outcome.err
    result = json.loads(outcome.out)
    assert bool(result["alerts"]) == (outcome.status == 3)
    return result


def cohort_metrics(project, settings, scores, keys):
    """From the cohort that training builds, which has its own tests."""
    external = settings["populations"]["p1"] | {"role": "external"}
    study = project.study(
        settings | {"populations": {"p1": external}, "imported": True}, "cohort.yaml"
    )
    tables = project.json("build", study)["onset"]["p1"]
    cohort = pd.read_parquet(tables["cohort"]).merge(scores[[*keys, "risk"]])
    return cohort, risk_scores(
        *(cohort[n].to_numpy() for n in ("label", "risk", "weight"))
    ).metrics()


def test_from_too_early_through_interim_to_final(published):
    [early] = follow(published, "--as-of", "2017-06-01")["batches"]
    assert early["status"] == "too early" and "opens on 2017-07-01" in early["words"][0]
    [interim] = follow(published, "--as-of", "2018-04-01")["batches"]
    [final] = follow(published)["batches"]
    assert (interim["status"], final["status"]) == ("interim", "final")
    assert interim["metrics"].keys() == {"auroc", "auroc_low", "auroc_high"}
    assert 10 < interim["cases"] < final["cases"]
    assert interim["expected_cases"] / final["expected_cases"] == pytest.approx(0.75, abs=0.05)

    scores = pd.read_parquet(published.scores)
    cohort, expected = cohort_metrics(published, published.settings, scores, ["patient_id"])
    assert (final["rows"], final["cases"]) == (len(cohort), cohort.label.sum())
    del expected["log_loss"]
    assert {name: final["metrics"][name] for name in expected} == pytest.approx(expected)

    ratio = final["cases_had_none_been_lost"] / final["expected_cases"]
    assert ratio == pytest.approx(final["metrics"]["observed_expected"], abs=0.03)
    assert "has learnt from these outcomes" in final["words"][-1]
    run = published.mlflow.get_run(final["run_id"])
    assert run.info.run_id == interim["run_id"]
    assert run.data.metrics["final/auroc"] == final["metrics"]["auroc"]
    assert "The final result" in run.data.tags["mlflow.note.content"]
    assert follow(published)["batches"] == []
    assert b"sim-p1-0" not in (published.workspace / "mlflow.db").read_bytes()


def test_an_alert_needs_the_whole_interval_outside(published):
    def alerts(limits):
        study = published.study(published.settings | {"scoring": {"alerts": limits}}, "alert.yaml")
        return follow(published, "--scores", published.scores, study=study)

    metrics = alerts({})["batches"][0]["metrics"]
    assert alerts({"auroc": metrics["auroc_high"] - 0.001})["alerts"] == []
    found = alerts({"auroc": 0.99, "observed_expected": [0.1, 0.2]})["alerts"]
    assert "AUROC lies in" in found[0] and "is not 0.1 to 0.2" in found[1]
    typo = published.study(published.settings | {"scoring": {"alerts": {"aurok": 1}}}, "typo.yaml")
    assert "did you mean 'auroc'" in published.refusal("check", typo)


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_any_file_that_score_wrote_gives_the_same_result(published, suffix):
    out = published.folder / f"scores.{suffix}"
    published.json("score", published.file, "--population", "p1", "--as-of", DAY, "--out", out)
    ours, theirs = (follow(published, "--scores", f)["batches"][0] for f in (out, published.scores))
    assert ours["metrics"] == pytest.approx(theirs["metrics"])


def test_apache_spark_gives_the_same_list_and_the_same_result(published):
    require_java()
    code = (
        "import cohortline, json, sys\n"
        "study = cohortline.load(*sys.argv[1:4])\n"
        "top, [batch] = study.score('p2', top=9), study.follow_up(scores=sys.argv[4])['batches']\n"
        "median = study.explain(top.patient_id[0], 'p2')['median_risk']\n"
        "print(json.dumps([list(top.reasons), batch['metrics'] | {'median': median}]))"
    )
    command = [sys.executable, "-c", code, published.file, published.workspace]
    ours, sparks = (
        json.loads(subprocess.check_output([*command, engine, published.scores]).splitlines()[-1])
        for engine in ("embedded", "spark")
    )
    assert ours[0] == sparks[0] and ours[1] == pytest.approx(sparks[1])


def test_what_would_give_wrong_figures_is_refused(published, simulated):
    [strangers] = follow(published, "--scores", published.scores, population="p2")["alerts"]
    assert "not among the patients of 'p2'" in strangers

    events = pd.read_parquet(simulated / "p1/events")
    events[events.date.astype(str).str[:7] != "2018-02"].to_parquet(
        published.folder / "hole.parquet"
    )
    populations = {"p1": published.settings["populations"]["p1"] | {"events": "hole.parquet"}}
    study = published.study(published.settings | {"populations": populations}, "hole.yaml")
    assert "2018-02" in follow(published, "--scores", published.scores, study=study)["alerts"][0]

    percents = published.folder / "percents.csv"
    pd.read_parquet(published.scores).eval("risk = 100 * risk").to_csv(percents)
    options = [published.file, "--population", "p1", "--scores"]
    assert "no number from 0 to 1" in published.refusal("follow-up", *options, percents)


def test_open_windows_are_pooled_by_month_and_count_once(project, simulated):
    settings = onset_study(
        simulated,
        design={"after": {"setting": "inpatient"}},
        outcome={"setting": "inpatient", "repeats": True},
        windows={"prediction_days": 180, "buffer_days": 0},
        eligibility={"min_encounters": 1},
    )
    first = settings["populations"]["p1"] | {"enrolment": None}
    settings["populations"] = {
        "p1": first | {"events": [first["events"], f"{simulated}/p1/hospital"]}
    }
    project.file = project.study(settings)
    version = project.json("run", project.file)["version"]
    scoring = ["score", project.file, "--population", "p1", "--model", version]
    files = [project.json(*scoring, "--as-of", day)["out"] for day in ("2017-03-20", "2017-04-10")]
    batches = {one["period"]: one for one in follow(project)["batches"]}
    scores = pd.concat(map(pd.read_parquet, files)).drop_duplicates(["patient_id", "index_date"])
    march = scores[scores.index_date.astype(str).str[:7] == "2017-03"]
    cohort, expected = cohort_metrics(project, settings, march, ["patient_id", "index_date"])
    assert (batches["2017-03"]["rows"], batches["2017-03"]["status"]) == (len(cohort), "final")
    assert batches["2017-03"]["metrics"]["auroc"] == pytest.approx(expected["auroc"], abs=1e-3)

    project.json(*scoring, "--top", 10_000, "--out", top := project.folder / "top.parquet")
    assert pd.read_parquet(top).patient_id.is_unique


def test_notes_are_followed_up_as_their_labels_come_in(project, simulated):
    settings, notes = notes_study(simulated), pd.read_csv(simulated / "notes/other.csv", dtype=str)
    today = settings["populations"].pop("other") | {"role": "scoring", "records": "today.csv"}
    settings["populations"]["today"], project.file = today, project.folder / "study.yaml"

    def with_labels(count):
        labels = notes.label.where(notes.index < count)
        notes.assign(label=labels).to_csv(project.folder / "today.csv", index=False)

    with_labels(0)
    project.json("run", project.study(settings))
    scores = pd.read_parquet(project.json("score", project.file, "--population", "today")["out"])
    is_right = scores.set_index("id").label[notes.id].to_numpy() == notes.label.to_numpy()
    assert follow(project, population="today")["batches"][0]["status"] == "too early"
    for count, status in [(200, "interim"), (len(notes), "final")]:
        with_labels(count)
        [batch] = follow(project, population="today")["batches"]
        assert (batch["status"], batch["rows"]) == (status, count)
        assert batch["metrics"]["accuracy"] == pytest.approx(is_right[:count].mean())
    assert "learnt the labels" in project.refusal(
        "follow-up", project.file, "--population", "clinic"
    )
