"""An onset study from files to scores."""

import io
import json
import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import mlflow
import pandas as pd
import pytest
import yaml
from mlflow.pyfunc.scoring_server import predictions_to_json
from scipy.special import logit

from pipeline_lib.device import device_name
from pipeline_lib.evaluation.clinical import risk_scores
from tests.helpers import Project, onset_study, require_java, rows

MODELS = [{"savehr": {"epochs": 8}}, "logistic", "lightgbm", "ensemble"]
INDEX_DATE = "2017-04-01"


@pytest.fixture(scope="module")
def trained(tmp_path_factory, simulated):
    project = Project(tmp_path_factory.mktemp("onset"))
    project.settings = onset_study(simulated, models=MODELS)
    project.file = project.study(project.settings)
    project.result = project.json("run", project.file)
    return project


@pytest.fixture(scope="module")
def scores(trained):
    out = trained.folder / "scores.parquet"
    summary = trained.json(
        "score", trained.file, "--population", "p2", "--out", out, "--as-of", INDEX_DATE
    )
    assert summary["scored"] + sum(summary["not_scored"].values()) == 2000
    return pd.read_parquet(out).set_index("patient_id").sort_index()


def test_every_model_learns_and_the_best_is_chosen_on_held_out_data(trained):
    result = trained.result
    for model, metrics in result["metrics"].items():
        assert list(metrics) == ["test", "p2"]
        assert metrics["test"]["auroc"] > 0.65, model
        assert 0.6 < metrics["test"]["observed_expected"] < 1.6, model
    losses = result["selection"]["held_out"]
    assert result["best"] == min(losses, key=losses.get) == "ensemble"
    assert (result["version"], result["alias"]) == (1, "champion")


def test_mlflow_has_a_parent_and_a_child_for_each_model(trained):
    parent = trained.mlflow.get_run(trained.result["run_id"])
    children = {
        run.info.run_name: run
        for run in trained.runs("onset")
        if run.data.tags.get("mlflow.parentRunId") == parent.info.run_id
    }
    assert set(children) == {"savehr", "logistic", "lightgbm", "ensemble"}
    assert {run.info.status for run in [parent, *children.values()]} == {"FINISHED"}
    assert parent.data.params["windows.buffer_months"] == "3"
    assert {"p1/events", "p2/counts"} < {used.dataset.name for used in parent.inputs.dataset_inputs}
    savehr = children["savehr"]
    assert savehr.data.params["epochs"] == "8"
    assert savehr.data.tags["device"] == device_name()
    assert children["lightgbm"].data.tags["device"] == "cpu"
    assert savehr.data.metrics["p2/auprc"] == trained.result["metrics"]["savehr"]["p2"]["auprc"]
    assert len(trained.mlflow.get_metric_history(savehr.info.run_id, "curves/fold1/train_loss")) > 3


def test_the_report_has_every_section_and_masks_small_counts(trained):
    page = Path(trained.result["report"].removeprefix("file://")).read_text("utf-8")
    titles = re.findall("<h2>(.*?)</h2>", page)
    assert titles[:4] + titles[-1:] == [
        "Question",
        "Attrition",
        "Populations",
        "Leaderboard",
        "Limits",
    ]
    assert {"Subgroups", "Leak checks", "Where SAVEHR looks"} < set(titles)
    assert "≤10" in page
    assert not re.search(r"<td>([1-9]|10)</td>", page)


def test_mlflow_holds_no_pickle_and_no_patient(trained):
    stored = [p for p in (trained.workspace / "mlartifacts").rglob("*") if p.is_file()]
    assert {path.suffix for path in stored} <= {
        "",
        ".py",
        ".json",
        ".yaml",
        ".txt",
        ".safetensors",
        ".html",
        ".csv",
    }
    for path in [*stored, trained.workspace / "mlflow.db"]:
        assert b"sim-p1-0" not in path.read_bytes(), path


def test_a_model_holds_none_of_the_users_paths(trained, simulated):
    for path in trained.workspace.glob("mlartifacts/models/**/*"):
        assert path.is_dir() or str(simulated.parent).encode() not in path.read_bytes(), path
    [description] = trained.workspace.glob("mlartifacts/models/**/model.json")
    assert "withheld" in description.read_text()


def test_scoring_gives_the_risks_that_training_was_measured_on(trained, scores):
    cohort = pd.read_parquet(trained.build(trained.settings)["p2"]["cohort"])
    risks = scores.risk[cohort.patient_id].to_numpy()
    metrics = risk_scores(cohort.label.to_numpy(), risks, cohort.weight.to_numpy()).metrics()
    assert metrics == pytest.approx(trained.result["metrics"]["ensemble"]["p2"], rel=1e-4)
    assert set(scores.model_version) == {1}
    assert set(map(str, scores.as_of)) == {INDEX_DATE}


def test_apache_spark_gives_the_same_scores(trained, scores):
    require_java()
    out = trained.folder / "spark.csv"
    options = ["--population", "p2", "--out", out, "--as-of", INDEX_DATE, "--engine", "spark"]
    subprocess.run(trained.command("score", trained.file, *options), check=True)
    risks = pd.read_csv(out, index_col="patient_id").risk.sort_index()
    pd.testing.assert_series_equal(risks, scores.risk, rtol=1e-4)


def test_scoring_in_buckets_gives_the_same_scores(trained, scores, monkeypatch):
    monkeypatch.setattr("pipeline_lib.runtime.engines.sail.SailEngine.MAX_GATHERED", 300)
    out = trained.folder / "buckets.parquet"
    trained.json("score", trained.file, "--population", "p2", "--out", out, "--as-of", INDEX_DATE)
    risks = pd.read_parquet(out).set_index("patient_id").risk.sort_index()
    pd.testing.assert_series_equal(risks, scores.risk, rtol=1e-4)


def test_scoring_follows_the_model_and_not_a_later_edit(trained, scores):
    edited = trained.study(trained.settings | {"windows": {"slice_months": 12}}, "edited.yaml")
    out = trained.folder / "edited.parquet"
    trained.json("score", edited, "--population", "p2", "--out", out, "--as-of", INDEX_DATE)
    risks = pd.read_parquet(out).set_index("patient_id").risk.sort_index()
    pd.testing.assert_series_equal(risks, scores.risk, rtol=1e-5)


def test_the_model_predicts_from_raw_records_with_its_own_code(
    trained, scores, simulated, tmp_path
):
    source = trained.mlflow.get_model_version_by_alias("onset", "champion").source
    folder = mlflow.artifacts.download_artifacts(source, dst_path=tmp_path / "model")
    patients = pd.read_parquet(simulated / "p2/patients").head(60)
    raw = patients.merge(pd.read_parquet(simulated / "p2/events")).assign(as_of=INDEX_DATE)
    raw.to_csv(tmp_path / "raw.csv", index=False)
    code = (
        "import sys, mlflow, pandas\n"
        "model = mlflow.pyfunc.load_model(sys.argv[1])\n"
        "model.predict(model.input_example)\n"
        "assert sys.modules['pipeline_lib'].__file__.startswith(sys.argv[1])\n"
        "model.predict(pandas.read_csv('raw.csv', dtype=str)).to_csv('out.csv')"
    )
    gone = trained.workspace.rename(trained.folder / "gone")
    try:
        subprocess.run([sys.executable, "-c", code, folder], cwd=tmp_path, check=True)
    finally:
        gone.rename(trained.workspace)
    predicted = pd.read_csv(tmp_path / "out.csv", index_col="patient_id")
    assert (predicted.risk.isna() == predicted.excluded.notna()).all()
    shared = predicted.index.intersection(scores.index)
    assert 20 < len(shared) < len(predicted)
    pd.testing.assert_series_equal(predicted.risk[shared], scores.risk[shared], rtol=1e-4)


def with_population(trained, name, **population):
    populations = trained.settings["populations"]
    populations = populations | {name: populations["p2"] | population}
    return trained.study(trained.settings | {"populations": populations}, f"{name}.yaml")


def test_evaluate_agrees_with_run(trained):
    for population, key in [("p2", "p2"), ("p1", "test")]:
        metrics = trained.json("evaluate", trained.file, "--population", population)
        assert metrics == {key: pytest.approx(trained.result["metrics"]["ensemble"][key])}


def test_only_unseen_codes_and_no_cases(trained, simulated):
    events = pd.read_parquet(simulated / "p2/events").assign(system="LOINC")
    events.to_parquet(trained.folder / "foreign.parquet")
    study = with_population(trained, "foreign", events="foreign.parquet")
    scoring = ["--population", "foreign", "--out", trained.folder / "f.csv"]
    assert "100% of its codes or words are unknown" in trained.refusal("score", study, *scoring)
    assert not scoring[-1].exists()
    lenient = trained.study(
        yaml.safe_load(study.read_text()) | {"scoring": {"max_drift": 1}}, "any.yaml"
    )
    summary = trained.json("score", lenient, *scoring)
    assert (summary["unknown_share"], summary["drift"]["codes"]) == pytest.approx((1, 1), abs=0.01)
    assert "not estimable" in trained.call("evaluate", study, "--population", "foreign").out


def test_patients_shared_with_development_are_left_out(trained, simulated):
    first, second = trained.settings["populations"].values()
    both = {table: [first[table], second[table]] for table in ("patients", "events", "enrolment")}
    populations = {"p1": first | {"id_space": "x"}, "both": second | both | {"id_space": "x"}}
    study = trained.study(trained.settings | {"populations": populations}, "both.yaml")
    outcome = trained.call("evaluate", study, "--population", "both")
    overlap = len(rows(trained.build(trained.settings)["p1"]["cohort"]))
    assert f"overlap left out: {overlap:,}" in outcome.out
    metrics = trained.json("evaluate", study, "--population", "both")["both"]
    assert metrics == pytest.approx(trained.result["metrics"]["ensemble"]["p2"])


@pytest.mark.parametrize("prefix", ["", "renamed-"])
def test_development_patients_are_found_in_an_external_population(trained, simulated, prefix):
    for table in ("patients", "events", "enrolment"):
        both = pd.concat([pd.read_parquet(simulated / name / table) for name in ("p1", "p2")])
        both.assign(patient_id=prefix + both.patient_id).to_parquet(
            trained.folder / f"{table}.parquet"
        )
    files = {table: f"{table}.parquet" for table in ("patients", "events", "enrolment")}
    study = with_population(trained, "both", **files)
    metrics = trained.json("evaluate", study, "--population", "both")["both"]
    assert metrics == pytest.approx(trained.result["metrics"]["ensemble"]["p2"])
    assert "both: rows: 985," in trained.call("evaluate", study, "--population", "both").out


def test_another_sites_patients_may_have_the_same_ids(trained, simulated):
    for table in ("patients", "events", "enrolment"):
        theirs = pd.read_parquet(simulated / "p2" / table)
        ids = theirs.patient_id.str.replace("p2", "p1")
        theirs.assign(patient_id=ids).to_parquet(trained.folder / f"{table}.parquet")
    files = {table: f"{table}.parquet" for table in ("patients", "events", "enrolment")}
    study = with_population(trained, "site", **files)
    assert "overlap" not in trained.call("evaluate", study, "--population", "site").out


def test_score_stops_when_far_more_is_unknown_than_in_training(trained, simulated):
    events = pd.read_parquet(simulated / "p2/events")
    events.loc[events.system == "CPT4", "system"] = "LOCAL"
    events.to_parquet(trained.folder / "recoded.parquet")
    study = with_population(trained, "recoded", events="recoded.parquet")
    out = trained.folder / "recoded.csv"
    refusal = trained.refusal("score", study, "--population", "recoded", "--out", out)
    assert "`scoring.max_unknown`" in refusal
    assert not out.exists()


def test_the_served_model_takes_calls_at_once_and_answers_in_json(trained, simulated):
    model = mlflow.pyfunc.load_model(trained.versions("onset")[0].source)
    patients = pd.read_parquet(simulated / "p2/patients").head(30)
    raw = patients.merge(pd.read_parquet(simulated / "p2/events")).assign(as_of=INDEX_DATE)
    raw, environment = raw.astype("string").fillna(""), dict(os.environ)
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(model.predict, [raw] * 6))
    assert dict(os.environ) == environment
    for answer in answers:
        pd.testing.assert_frame_equal(answer, model.predict(raw))
    predictions_to_json(answers[0], text := io.StringIO())
    assert '"risk": null' in text.getvalue()
    assert "NaN" not in text.getvalue()


def test_spark_udf_is_refused_with_what_to_do(trained):
    require_java()
    code = (
        "import sys, mlflow, pyspark.sql\n"
        "session = pyspark.sql.SparkSession.builder.master('local[1]')\n"
        "spark = session.config('spark.ui.enabled', False).getOrCreate()\n"
        "rows = spark.createDataFrame(mlflow.pyfunc.load_model(sys.argv[1]).input_example)\n"
        "predict = mlflow.pyfunc.spark_udf(spark, sys.argv[1])\n"
        "rows.select(predict(pyspark.sql.functions.struct('*'))).collect()"
    )
    done = subprocess.run(
        [sys.executable, "-c", code, trained.versions("onset")[0].source],
        env=os.environ | {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable},
        cwd=trained.folder,
        capture_output=True,
        text=True,
    )
    assert "with each patient's rows in one group" in done.stderr


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"windws": {}}, "did you mean 'windows'"),
        ({"eligibility": {"min_age": 110, "max_age": 120}}, "not aged 110-120"),
        ({"outcome": {"codes": {"ICD10CM": "Q99*", "ICD9CM": []}}}, "onset in the buffer"),
        ({"design": {"dates": "2018-06-01"}}, "needs records from 2017-06-01 to 2020-02-29"),
        (
            {"populations": {"p": {"role": "development", "patients": "no", "events": "no"}}},
            "no file",
        ),
    ],
)
def test_bad_input_leaves_earlier_results_whole(trained, changes, message):
    runs = len(trained.runs("onset"))
    assert message in trained.refusal("run", trained.study(trained.settings | changes, "bad.yaml"))
    assert trained.json("run", trained.file) == trained.result
    assert (len(trained.runs("onset")), len(trained.versions("onset"))) == (runs, 1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--population", "p3"], "unknown population 'p3'"),
        (["--model", "7"], "It has: champion, 1"),
        (["--as-of", "2025-01-01"], "they cover 2013-01-01 to 2018-12-31"),
        (["--engine", "sprak"], "Unknown engine"),
    ],
)
def test_a_refused_score_keeps_the_old_file(trained, options, message):
    out = trained.write("kept.csv", "old")
    assert message in trained.refusal(
        "score", trained.file, "--population", "p2", "--out", out, *options
    )
    assert out.read_text() == "old"


def test_a_gpu_that_was_asked_for_and_is_missing_stops_the_run_before_any_work(project, simulated):
    command = [sys.executable, "-m", "pipeline_lib", "run", project.study(onset_study(simulated))]
    done = subprocess.run(
        [*command, "--device", "cuda", "--workspace", project.workspace],
        env=os.environ | {"CUDA_VISIBLE_DEVICES": ""},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 2 and "The device cuda was asked for" in done.stderr
    assert not project.workspace.exists()


def test_scores_never_overwrite_a_source(trained, simulated):
    source = next((simulated / "p2/events").iterdir())
    assert "sources" in trained.refusal(
        "score", trained.file, "--population", "p2", "--out", source
    )


def test_scores_never_overwrite_anything_else_that_the_study_reads(trained):
    words = trained.write("words.csv", "system,code,description\n")
    linked = trained.write("elsewhere.csv", "patient_id,date,system,code\n")
    (trained.folder / "links").mkdir()
    (trained.folder / "links/events.csv").symlink_to(linked)
    deep = trained.write("lake/a/b/events.csv", "patient_id,date,system,code\n")
    settings = yaml.safe_load(
        with_population(trained, "x", events=["links", "lake/**/*.csv"]).read_text()
    )
    study = trained.study(settings | {"features": {"descriptions": "words.csv"}}, "plain")
    for out in (words, linked, deep, study):
        before = out.read_text()
        assert "--out" in trained.refusal("score", study, "--population", "p2", "--out", out)
        assert out.read_text() == before


def test_a_case_control_model_is_calibrated_for_prospective_use(project, simulated):
    study = project.study(onset_study(simulated, design={"type": "case_control"}))
    metrics = project.json("run", study)["metrics"]["logistic"]
    assert list(metrics) == ["test", "test/case_control", "p2", "p2/case_control"]
    assert metrics["test/case_control"]["prevalence"] > 2 * metrics["test"]["prevalence"]
    assert 0.6 < metrics["test"]["observed_expected"] < 1.6


def test_the_test_split_and_external_data_never_reach_the_model(project, simulated):
    data = shutil.copytree(simulated, project.folder / "data")
    settings = onset_study(data, windows={"slice_months": 12, "buffer_months": 0})
    before = project.json("run", project.study(settings))
    cohort = pd.read_parquet(project.build(settings)["p1"]["cohort"])
    held_back = cohort[cohort.split == "test"].patient_id
    extra = pd.DataFrame(
        {"patient_id": held_back, "date": "2017-01-01", "system": "CPT4", "code": "NEW"}
    )
    extra.to_csv(data / "p1/events/more.csv", index=False)
    del settings["populations"]["p2"]
    after = project.json("run", project.study(settings))

    assert after["selection"] == before["selection"]
    assert after["version"] == 2
    for vocabulary in Path(project.workspace).rglob("vocabulary.json"):
        assert "CPT4:NEW" not in json.loads(vocabulary.read_text())["tokens"]


def test_a_patient_is_explained_in_the_workspace(trained, scores):
    patient = scores.risk.idxmax()
    options = [trained.file, "--population", "p2", "--as-of", INDEX_DATE]
    found = trained.json("explain", *options, "--id", patient)
    assert found["risk"] == pytest.approx(scores.risk.max(), rel=1e-4)
    assert Path(found["page"]).is_relative_to(trained.workspace)
    assert Path(found["page"]).read_text().count('class="heatmap"') == 4
    trained.json("score", *options, "--reasons", 2, "--out", trained.folder / "why.csv")
    reasons = pd.read_csv(trained.folder / "why.csv", index_col="patient_id").reasons[patient]
    assert reasons == "; ".join(list(found["reasons"])[:2])
    absent = next(f"sim-p2-{n:08}" for n in range(99) if f"sim-p2-{n:08}" not in scores.index)
    assert "is not eligible: " in trained.refusal("explain", *options, "--id", absent)


def test_a_populations_recalibration_is_applied(trained, scores):
    study = with_population(trained, "local", recalibration={"intercept": 1})
    out = trained.folder / "local.parquet"
    trained.json("score", study, "--population", "local", "--out", out, "--as-of", INDEX_DATE)
    risks = pd.read_parquet(out).set_index("patient_id").risk.sort_index()
    assert (logit(risks) - logit(scores.risk)).to_numpy() == pytest.approx(1, abs=1e-3)


def test_a_recalibration_is_for_one_version(trained):
    study = with_population(trained, "local", recalibration={"version": 2, "intercept": 1})
    options = [study, "--population", "local"]
    for command in [["score", "--out", trained.folder / "no.csv"], ["explain", "--id", "x"]]:
        assert "is for version 2, and this is version 1" in trained.refusal(*command, *options)


def test_reasons_are_the_patients_own_codes(trained, simulated):
    out = trained.folder / "reasons.parquet"
    options = ["--population", "p2", "--as-of", INDEX_DATE, "--reasons", 5, "--out", out]
    trained.json("score", trained.file, *options)
    events = pd.read_parquet(simulated / "p2/events").astype({"date": str})
    events = events[(events.date >= "2016-04-01") & (events.date < INDEX_DATE)]
    days = events.groupby(["patient_id", "code"]).date.agg(["nunique", "max"])
    reasons = pd.read_parquet(out).set_index("patient_id").reasons
    own = reasons.str.extractall(
        r"(?:\[|\| )([A-Z]\d\d\.\w+) [^|;]*?, (?:on|(\d+) days, last) ([\d-]+)"
    )
    assert len(own) > 500
    for (patient, _), (code, count, last) in own.fillna("1").iterrows():
        assert days.loc[patient, code].tolist() == [int(count), last]
    assert reasons.str.contains("ICD10CM:R06 Abnormalities of breathing [R06.", regex=False).any()
