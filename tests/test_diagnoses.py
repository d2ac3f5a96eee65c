"""Denials, "unsure", several diagnoses, and pretrained starts, from files to scores."""

import shutil
from copy import deepcopy
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score

import cohortline
from pipeline_lib.notes.features.lexicon import Lexicon
from pipeline_lib.terminology.labels import all_diagnoses, code_and_name
from pipeline_lib.training.plugins import REGISTERED
from tests.helpers import SECTIONS, Project, notes_study
from tests.tiny_encoder import write_encoder

CNN = {"cnn": {"epochs": 8, "maps": 16}}
CODES = {"急性上呼吸道感染": "J06.900", "急性支气管炎": "J20.900", "小儿腹泻": "K52.916"}


@pytest.mark.parametrize(
    ("cell", "labels"),
    [
        ("J06.900 上呼吸道感染；E86.x00 脱水", ["J06.900", "E86.x00"]),
        ("j06.900上呼吸道感染 E86.X00脱水", ["J06.900", "E86.x00"]),
        ("上呼吸道感染（J06.900），脱水(E86.x00)", ["J06.900", "E86.x00"]),
        ("上呼吸道感染 J06.900 脱水 E86.x00", ["J06.900", "E86.x00"]),
        ("J06900,I10|E11.9", ["J06.900", "I10", "E11.9"]),
        ("J06.900x001 上感；脱水；", ["J06.900x001", "脱水"]),
        ("1.肺炎 2.脱水 3.2型糖尿病", ["肺炎", "脱水", "2型糖尿病"]),
        ("①肺炎②脱水③贫血", ["肺炎", "脱水", "贫血"]),
        ("肺炎\r\n脱水、贫血", ["肺炎", "脱水", "贫血"]),
        ("高血压，3级；哮喘(急性;重度)", ["高血压,3级", "哮喘(急性;重度)"]),
        ("维生素B12缺乏；T12椎体骨折；H1N1流感", ["维生素B12缺乏", "T12椎体骨折", "H1N1流感"]),
        ("肺炎 脱水 中度", ["肺炎", "脱水,中度"]),
        ("s72.001a", ["S72.001A"]),
        ("3,17", ["3", "17"]),
    ],
)
def test_a_cell_is_several_labels_by_code(cell, labels):
    written = all_diagnoses(cell).split("\n")
    assert [code or name for code, name in map(code_and_name, written)] == labels


def scored(project, notes, *options, **changes):
    notes.to_csv(project.folder / "new.csv", index=False)
    new = {"new": {"role": "scoring", "records": "new.csv", "sections": SECTIONS, "label": "label"}}
    settings = project.settings | {"populations": project.settings["populations"] | new} | changes
    out, file = project.folder / "scores.csv", project.study(settings, "new.yaml")
    summary = project.json("score", file, "--population", "new", "--out", out, *options)
    return pd.read_csv(out).set_index("id"), summary


def histories(**texts):
    blank = dict.fromkeys(SECTIONS, "") | {"age": "2岁"}
    return pd.DataFrame([blank | {"id": k, "present_history": v} for k, v in texts.items()])


def served(project, notes):
    model = mlflow.pyfunc.load_model(project.versions("notes")[0].source)
    return model.predict(notes[SECTIONS])


@pytest.fixture(scope="module")
def cautious(tmp_path_factory, simulated):
    project = Project(tmp_path_factory.mktemp("cautious"))
    project.settings = notes_study(
        simulated, models=[CNN, "ngram", "ensemble"], split={"folds": 2}, unsure={"precision": 0.9}
    )
    project.result = project.json("run", project.study(project.settings))
    project.other = pd.read_csv(simulated / "notes/other.csv")
    return project


def test_a_denied_finding_is_no_finding_and_a_reason_keeps_its_cue(cautious):
    notes = histories(
        affirmed="咳嗽，腹泻、呕吐、腹痛、肠鸣音活跃",
        denied="咳嗽，否认腹泻、呕吐、腹痛、肠鸣音活跃",
        family="咳嗽。父亲有腹泻、呕吐、腹痛、肠鸣音活跃",
    )
    scores, _ = scored(cautious, notes, "--reasons", 9)
    assert (scores.label == "小儿腹泻").to_dict() == {
        "affirmed": True,
        "denied": False,
        "family": False,
    }
    assert scores.unknown_share["denied"] < 0.2
    options = [cautious.folder / "new.yaml", "--population", "new", "--id"]
    for record, cue in [("denied", "否认腹泻"), ("family", "家族史:")]:
        found = cautious.json("explain", *options, record)
        phrases = [*found["reasons"], *found["against"]]
        assert all(one.startswith(cue) for one in phrases if set(one) & set("泻吐痛肠"))


def test_a_record_without_clinical_text_gets_no_diagnosis(cautious):
    notes = histories(blank="", placeholder="暂无。", real="腹泻")
    scores, summary = scored(cautious, notes)
    assert (list(scores.index), summary["not_scored"]) == (["real"], {"with no clinical text": 2})
    assert served(cautious, notes.fillna("")).label.isna().tolist() == [True, True, False]


def test_answers_reach_the_precision_and_the_rest_are_unsure(cautious):
    truth, shares = cautious.other.set_index("id").label, {}
    for precision in (0.93, 0.9):  # another needs no training
        scores, _ = scored(cautious, cautious.other, unsure={"precision": precision})
        sure = scores[scores.answer != "unsure"]
        right = (sure.answer == truth[sure.index]).mean()
        assert right > precision - 0.05
        assert sure.probability.min() > scores.drop(sure.index).probability.max()
        shares[precision] = len(sure) / len(scores)
    assert 0 < shares[0.93] < shares[0.9] < 1
    logged = cautious.mlflow.get_run(cautious.result["run_id"]).data.metrics
    assert logged["other/unsure/precision"] == round(right, 2)
    assert served(cautious, cautious.other).answer.tolist() == scores.answer[truth.index].tolist()
    assert "answer" not in scored(cautious, cautious.other, unsure=None)[0]


def test_no_evaluation_goes_without_the_records_that_it_must_leave_out(cautious):
    populations = deepcopy(cautious.settings["populations"])
    populations["clinic"]["records"] = "gone.csv"
    file = cautious.study(cautious.settings | {"populations": populations}, "gone.yaml")
    assert "gone.csv" in cautious.refusal("evaluate", file, "--population", "other")


def test_two_files_of_one_name_are_followed_up_together(cautious):
    scores, files = scored(cautious, cautious.other)[0], []
    for name, part in [("north", scores[:100]), ("south", scores[100:])]:
        files.append(cautious.write(f"{name}/scores.csv", part.to_csv()))
    options = [cautious.folder / "new.yaml", "--population", "new", "--scores"]
    [batch] = cautious.json("follow-up", *options, *files)["batches"]
    assert batch["rows"] == len(scores)
    cut = cautious.write("cut.csv", scores.drop(columns="label_3").to_csv())
    assert "label_3" in cautious.refusal("follow-up", *options, cut)


@pytest.fixture(scope="module")
def several(tmp_path_factory, simulated):
    """Vomiting goes with a second diagnosis, which is spelt in three ways."""
    project = Project(tmp_path_factory.mktemp("several"))
    data = shutil.copytree(simulated / "notes", project.folder / "notes")
    for clinic in ("clinic", "other"):
        notes = pd.read_csv(data / f"{clinic}.csv")
        is_dry = notes.present_history.str.contains("出现[^，。]*(?:呕吐|吐了)")
        second = np.resize(["；E86.x00 脱水", "\ne86.X00 失水", "；脱水"], len(notes))
        project.truth = pd.get_dummies(notes.label.replace(CODES)).assign(**{"E86.x00": is_dry})
        first = notes.label.map(lambda name: f"{CODES.get(name, '')} {name}")
        project.other = notes.assign(label=first + np.where(is_dry, second, ""))
        project.other.to_csv(data / f"{clinic}.csv", index=False)
    project.settings = notes_study(
        project.folder,
        labels={"per_record": "all"},
        models=[CNN, "ngram", "ensemble"],
        split={"folds": 1},
        unsure={"precision": 0.85},
    )
    project.result = project.json("run", project.study(project.settings))
    return project


def test_each_label_has_a_probability_and_the_metrics_are_those_of_the_scores(several):
    assert several.result["alias"] == "champion"
    scores = scored(several, several.other)[0].loc[several.other.id]
    truth = several.truth
    assert {name for name in scores if name.startswith("probability_")} == {
        f"probability_{label}" for label in truth
    }
    guesses = scores.labels.str.get_dummies("; ").reindex(columns=truth.columns, fill_value=0)
    metrics = several.result["metrics"][several.result["best"]]["other"]
    for average in ("micro", "macro"):
        assert metrics[f"{average}_f1"] == pytest.approx(f1_score(truth, guesses, average=average))
    assert f1_score(truth["E86.x00"], guesses["E86.x00"]) > 0.85
    assert scores["probability_E86.x00"].mean() == pytest.approx(truth["E86.x00"].mean(), abs=0.04)
    assert served(several, several.other).labels.fillna("").tolist() == list(
        scores.labels.fillna("")
    )
    for model, by_set in several.result["metrics"].items():
        assert by_set["test"]["micro_f1"] > 0.6, model

    file, out = several.folder / "new.yaml", several.folder / "scores.csv"
    [batch] = several.json("follow-up", file, "--population", "new", "--scores", out)["batches"]
    assert batch["metrics"]["micro_f1"] == pytest.approx(metrics["micro_f1"])
    both = scores.index[scores.labels.str.contains("; ", na=False)][0]
    found = several.json("explain", file, "--population", "new", "--id", both)
    assert found["labels"] == scores.labels[both]


def test_the_report_of_several_labels_names_their_codes(several):
    page = Path(several.result["report"].removeprefix("file://")).read_text("utf-8")
    assert all(words in page for words in ("micro F1", "K52.916 小儿腹泻", "records answered"))


def test_a_model_of_several_labels_answers_no_other_question(several):
    file = several.study(several.settings | {"labels": {}}, "first.yaml")
    options = ["--population", "other", "--out", several.folder / "first.csv"]
    assert "predicts all of a record's labels" in several.refusal("score", file, *options)


def test_records_without_the_chosen_labels_count_as_having_none(several, monkeypatch):
    monkeypatch.setitem(REGISTERED, "linear", None)
    cohortline.register_classifier("linear", LogisticRegression())
    labels = {"per_record": "all", "only": ["脱水", "K52.916 小儿腹泻"]}
    changes = {"name": "two", "labels": labels, "models": ["linear"]}
    result = several.json("run", several.study(several.settings | changes, "two.yaml"))
    assert result["sets"]["other"]["rows"] == len(several.other)
    scores, _ = scored(several, several.other, **changes)
    assert scores.labels.isna().mean() > 0.5
    assert scores["probability_K52.916"].mean() == pytest.approx(
        several.truth["K52.916"].mean(), abs=0.04
    )


def test_a_registered_transformer_needs_neither_its_folder_nor_a_network(project, simulated):
    other = pd.read_csv(simulated / "notes/other.csv")
    write_encoder(project.folder / "bert", "".join(other[SECTIONS].sum(axis=1)) + ",")
    own = {"encoder": "bert", "layers": 1, "epochs": 3, "learning_rate": 0.01}
    project.settings = notes_study(
        simulated, models=[{"transformer": own}, "ngram", "ensemble"], select_by="log_loss"
    )
    result = project.json("run", project.study(project.settings))
    assert result["metrics"]["transformer"]["test"]["accuracy"] > 0.6
    assert result["best"] == "ensemble"
    shutil.rmtree(project.folder / "bert")

    scores, _ = scored(project, other.head(5), "--reasons", 1)
    assert scores.reasons.notna().any()
    assert served(project, other.head(5)).probability.tolist() == pytest.approx(
        scores.probability[other.id[:5]].tolist(), abs=1e-4
    )
    stored = Path(mlflow.artifacts.download_artifacts(project.versions("notes")[0].source))
    assert "transformers==" in (stored / "requirements.txt").read_text()
    [weights] = stored.rglob("members/transformer/*")
    assert len(list(stored.rglob("members/ngram/*"))) == 5
    for file in (weights, stored / "data/predictor/model.json"):
        assert bytes(project.folder) not in file.read_bytes()


def test_vectors_start_from_a_file_and_a_new_file_is_a_new_model(project, simulated):
    def vectors_from(content):
        project.write("words.vec", content)
        vectors, cnn = {"file": "words.vec", "epochs": 0}, {"cnn": {"epochs": 1, "maps": 4}}
        file = project.study(
            notes_study(simulated, vectors=vectors, models=[cnn], split={"folds": 1})
        )
        if "咳" not in content:
            return project.refusal("run", file)
        project.json("run", file)
        folder = max(project.workspace.glob("fits/*/encoder"), key=lambda f: f.stat().st_mtime)
        lexicon = Lexicon.load(folder)
        wanted = {"marked words": "咳嗽", "marked characters": ord("咳")}
        return [lexicon.vectors[k][lexicon.entries[k].index(v)].tolist() for k, v in wanted.items()]

    assert vectors_from("2 3\n咳嗽 1 2 3\n咳 4 5 6\n") == [[1, 2, 3], [4, 5, 6]]
    assert vectors_from("\ufeff2 2\r\n咳嗽 7 8\r\n咳 9 0\r\n") == [[7, 8], [9, 0]]
    assert "first line has the number of words" in vectors_from("cough 1 2 3\n")
    assert "none of the notes' words" in vectors_from("1 3\ncough 1 2 3\n")
