"""A notes study from files to scores."""

import json
import os
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

import mlflow
import pandas as pd
import pytest
import yaml

from pipeline_lib.kinds.studies import load_study
from pipeline_lib.notes.features import examples
from tests.helpers import SECTIONS, Project, assert_ctrl_c_ends, notes_study, tiny_notes_study

MODELS = [{"cnn": {"epochs": 8, "maps": 16}}, "ngram", "ensemble"]
AWKWARD = {"小儿腹泻": "=1+1", "支气管哮喘": "哮喘(急性)", "手足口病": "<script>"}


@pytest.fixture(scope="module")
def trained(tmp_path_factory, simulated):
    project = Project(tmp_path_factory.mktemp("notes"))
    data = shutil.copytree(simulated / "notes", project.folder / "notes")
    for clinic in ("clinic", "other"):
        notes = pd.read_csv(data / f"{clinic}.csv").replace({"label": AWKWARD})
        notes.sort_values("label").to_csv(data / f"{clinic}.csv", index=False)
    project.settings = notes_study(project.folder, models=MODELS, split={"folds": 1})
    project.file = project.study(project.settings)
    project.result = project.json("run", project.file)
    return project


def with_population(trained, notes, role):
    notes.to_csv(trained.folder / "new.csv", index=False)
    new = {"role": role, "records": "new.csv", "sections": SECTIONS}
    populations = trained.settings["populations"] | {"new": new}
    return trained.study(trained.settings | {"populations": populations}, "new.yaml")


def test_a_corpus_too_long_to_hold_is_refused_but_can_be_scored(trained, monkeypatch):
    monkeypatch.setattr(examples, "MAX_CHARACTERS", 1000)
    options = [trained.file, "--population", "other"]
    assert "up to 1,000 characters" in trained.refusal("evaluate", *options)
    assert trained.json("score", *options, "--out", trained.folder / "long.csv")["scored"] == 350


def test_every_model_learns_from_a_corpus_sorted_by_label(trained):
    for model, metrics in trained.result["metrics"].items():
        assert list(metrics) == ["test", "other", "other/unseen_texts"]
        assert metrics["test"]["accuracy"] > 0.65, model


def test_scores_match_the_evaluation_and_the_registered_model(trained, tmp_path):
    out, notes = tmp_path / "scores.parquet", pd.read_csv(trained.folder / "notes/other.csv")
    dictionary = trained.folder / "notes/dictionary.txt"
    dictionary.rename(tmp_path / "away")  # the model carries its own
    try:
        trained.json("score", trained.file, "--population", "other", "--out", out)
    finally:
        (tmp_path / "away").rename(dictionary)
    scores = pd.read_parquet(out).set_index("id").loc[notes.id].reset_index()
    best = trained.result["metrics"][trained.result["best"]]["other"]
    assert (scores.label == notes.label).mean() == pytest.approx(best["accuracy"])
    assert (scores.probability >= scores.probability_2).all()
    assert (scores.probability_2 >= scores.probability_3).all()

    model = mlflow.pyfunc.load_model(trained.versions("notes")[0].source)
    assert model.metadata.signature.inputs.input_names() == SECTIONS
    predicted = model.predict(notes[SECTIONS])
    pd.testing.assert_frame_equal(
        predicted, scores[predicted.columns].convert_dtypes(convert_integer=False), atol=1e-5
    )


def test_the_order_of_a_populations_sections_changes_no_score(trained):
    def scores(sections):
        listed = {name: one | {"sections": sections} for name, one in populations.items()}
        study = trained.study(trained.settings | {"populations": listed}, "site.yaml")
        trained.json("score", study, "--population", "other", "--out", trained.folder / "site.csv")
        return pd.read_csv(trained.folder / "site.csv")

    populations = trained.settings["populations"]
    pd.testing.assert_frame_equal(scores(SECTIONS[::-1]), scores(SECTIONS))
    respelt = [name.upper().replace("_", " ") for name in SECTIONS[2:]]
    other = populations["other"] | {"sections": ["own", *respelt[::-1]]}
    study = trained.study(
        trained.settings | {"populations": populations | {"other": other}}, "o.yaml"
    )
    assert load_study(study).populations["other"].sections == ["own", *respelt]


def test_awkward_text_stays_text_and_every_record_is_accounted_for(trained):
    notes = pd.DataFrame({"id": ["=cmd()", "-5", "007", "empty"], **dict.fromkeys(SECTIONS, "")})
    notes["chief_complaint"] = ["腹泻、呕吐3天 肠鸣音活跃", "龘靐", "<b>", ""]
    study, out = with_population(trained, notes, "scoring"), trained.folder / "new_scores.csv"
    summary = trained.json("score", study, "--population", "new", "--out", out)
    assert (summary["scored"], summary["not_scored"]) == (3, {"no text": 1})
    scores = pd.read_csv(out, dtype={"id": str}, index_col="id")
    assert set(scores.index) == {"'=cmd()", "-5", "007"}
    assert scores.label["'=cmd()"] == "'=1+1"
    assert scores.unknown_share["-5"] == 1


def test_unknown_labels_are_named_and_development_records_left_out(trained):
    seen = pd.read_csv(trained.folder / "notes/clinic.csv")
    fresh = pd.read_csv(trained.folder / "notes/other.csv").head(30).assign(label="新病")
    study = with_population(trained, pd.concat([seen, fresh]), "external")
    text = trained.call("evaluate", study, "--population", "new").out
    assert "new: rows: 30, unknown labels: (新病: ≈30), overlap left out: 1,400" in text


def test_texts_that_recur_by_chance_are_only_set_apart(trained):
    seen = pd.read_csv(trained.folder / "notes/clinic.csv").head(40)
    fresh = pd.read_csv(trained.folder / "notes/other.csv")
    study = with_population(trained, pd.concat([seen.assign(id=range(40)), fresh]), "external")
    text = trained.call("evaluate", study, "--population", "new").out
    assert "new: rows: 390\n" in text
    assert 350 < int(re.search(r"new/unseen_texts: rows: (\d+)", text)[1]) < 390


def test_no_note_reaches_mlflow(trained):
    sentence = pd.read_csv(trained.folder / "notes/clinic.csv").present_history[0][:14].encode()
    stored = [p for p in (trained.workspace / "mlartifacts").rglob("*") if p.is_file()]
    for path in [*stored, trained.workspace / "mlflow.db"]:
        assert sentence not in path.read_bytes(), path
        assert b"sim-clinic-" not in path.read_bytes(), path


def test_one_label_is_refused(project):
    project.write(
        "notes.csv", "id,label,text\n" + "".join(f"{n},甲,咳嗽{n}天\n" for n in range(50))
    )
    assert "at least two labels" in project.refusal("run", project.study(tiny_notes_study()))


def test_a_few_dozen_records_are_enough_to_run(project):
    lines = [f"{n},{'甲乙'[n % 2]},{['咳嗽', '腹泻'][n % 2]}{n}天\n" for n in range(40)]
    project.write("notes.csv", "id,label,text\n" + "".join(lines))
    project.json("run", study := project.study(tiny_notes_study() | {"segmenter": "jieba"}))
    [requirements] = project.workspace.glob("mlartifacts/models/**/requirements.txt")
    assert "\njieba==" in requirements.read_text()
    # `run` withholds the metrics of so few records.
    metrics = project.json("evaluate", study, "--population", "p", "--model", 1)
    assert metrics["test"]["accuracy"] == 1


def test_a_killed_run_is_marked_and_a_fresh_process_gives_the_same_figures(trained, project):
    def training():
        return any(project.workspace.glob("fits/*/*.checkpoint"))

    with subprocess.Popen(project.command("run", trained.file)) as process:
        while not training():
            assert process.poll() is None
            time.sleep(0.01)
        process.send_signal(signal.SIGKILL)

    environment = os.environ | {"PYTHONHASHSEED": "12345"}
    command = project.command("run", trained.file, "--json")
    rerun = subprocess.run(command, env=environment, check=True, capture_output=True, text=True)
    assert "resuming from its checkpoint" in rerun.stderr
    assert json.loads(rerun.stdout)["metrics"] == trained.result["metrics"]
    statuses = sorted(run.info.status for run in project.runs("notes"))
    assert statuses == ["FINISHED"] * 4 + ["KILLED"] * 2
    assert len(project.versions("notes")) == 1
    [first], [second] = (
        p.workspace.glob("fits/*/encoder/vectors.safetensors") for p in (project, trained)
    )
    assert first.read_bytes() == second.read_bytes()


def test_an_interruption_ends_the_folds_at_once(project, simulated):
    endless = {"cnn": {"epochs": 100_000, "patience": 100_000, "maps": 8}}
    command = project.command("run", project.study(notes_study(simulated, models=[endless])))
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            while not any(project.workspace.glob("fits/*/*.checkpoint")):
                assert process.poll() is None
                time.sleep(0.01)
            assert_ctrl_c_ends(process, seconds=120)
        finally:
            process.kill()
    assert {run.info.status for run in project.runs("notes")} == {"KILLED"}


def test_a_label_map_renames_and_leaves_out(trained):
    notes = pd.read_csv(trained.folder / "notes/other.csv")
    expected = trained.json(
        "evaluate",
        with_population(trained, notes[notes.label != "=1+1"], "external"),
        "--population",
        "new",
    )
    study = with_population(trained, notes.replace({"label": {"过敏性鼻炎": "鼻炎"}}), "external")
    settings = yaml.safe_load(study.read_text("utf-8"))
    settings["populations"]["new"]["label_map"] = {"鼻炎": "过敏性鼻炎", "=1+1": None}
    assert (
        trained.json("evaluate", trained.study(settings, "new.yaml"), "--population", "new")
        == expected
    )


def test_explain_highlights_the_phrases_behind_a_diagnosis(trained):
    notes = pd.DataFrame({"id": ["<b>1"], **dict.fromkeys(SECTIONS, "")})
    notes["age"] = "2岁"
    notes["present_history"] = "患儿3天前出现皮疹，<i>精神尚可。手足可见疱疹。"
    study = with_population(trained, notes, "scoring")
    found = trained.json("explain", study, "--population", "new", "--id", "<b>1")
    trained.json(
        "score", study, "--population", "new", "--reasons", 1, "--out", trained.folder / "why.csv"
    )
    [scored] = pd.read_csv(trained.folder / "why.csv").to_dict("records")
    assert (found["label"], found["probability"]) == (
        "<script>",
        pytest.approx(scored["probability"], rel=1e-4),
    )
    assert scored["reasons"] == next(iter(found["reasons"]))
    assert "疹" in next(iter(found["reasons"]))
    page = Path(found["page"]).read_text("utf-8")
    assert "<mark" in page
    assert not any(markup in page for markup in ("<script>", "<b>1", "<i>"))


def test_the_report_has_real_glyphs_and_runs_nothing(trained, browser):
    page = browser.new_page()
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(trained.result["report"])
    assert [url for url in requests if not url.startswith("data:")] == [trained.result["report"]]
    assert page.locator("script").count() == 0
    assert {"<script>", "=1+1", "哮喘(急性)"} < set(page.locator("td").all_inner_texts())
    assert fonts_of_chinese_text(page) == {"Noto Sans CJK SC"}
    metrics = trained.mlflow.get_run(trained.result["run_id"]).data.metrics
    assert 0 < metrics["other/f1/哮喘_急性_"] <= 1


def fonts_of_chinese_text(page):
    """The fonts that the browser really drew with, in tables and in plots."""
    page.evaluate("""async () => {
        for (const node of document.querySelectorAll("td, svg text"))
            if (/^[\\u4e00-\\u9fff]+$/.test(node.textContent)) node.classList.add("han");
        await document.fonts.ready }""")
    tools = page.context.new_cdp_session(page)
    tools.send("DOM.enable")
    tools.send("CSS.enable")
    root = tools.send("DOM.getDocument")["root"]["nodeId"]
    nodes = tools.send("DOM.querySelectorAll", {"nodeId": root, "selector": ".han"})["nodeIds"]
    used = [tools.send("CSS.getPlatformFontsForNode", {"nodeId": node})["fonts"] for node in nodes]
    return {
        font["familyName"] if font["isCustomFont"] else "local" for fonts in used for font in fonts
    }
