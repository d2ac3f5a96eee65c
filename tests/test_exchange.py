"""A model goes to a partner's site, and only masked results come back."""

import shutil
import zipfile

import pandas as pd
import pytest
import yaml

from pipeline_lib.kinds.studies import load_study
from pipeline_lib.workflow.exchange import _starter
from tests.helpers import ROOT, Project, notes_study, onset_study

SITES = {"onset": (onset_study, "p2"), "notes": (notes_study, "other")}


@pytest.fixture(scope="module", params=SITES)
def home(request, tmp_path_factory, simulated):
    project, (study, project_external) = (
        Project(tmp_path_factory.mktemp("home")),
        SITES[request.param],
    )
    project.settings, project.external = study(simulated), project_external
    project.file = project.study(project.settings)
    project.result = project.json("run", project.file)
    project.json("export-model", project.file, "--out", project.folder / "model.zip")
    return project


def contents(file):
    with zipfile.ZipFile(file) as packed:
        return {name: packed.read(name) for name in packed.namelist()}


@pytest.mark.parametrize("role", ["external", "development"])
def test_there_and_back(home, project, simulated, role):
    study, results = project.folder / "study.yaml", project.folder / "results.zip"
    model = shutil.copy(home.folder / "model.zip", project.folder)
    assert "--population site --model 1" in project.call("import-model", model, study).out
    site = home.settings["populations"][home.external] | {"role": role}
    project.study(yaml.safe_load(study.read_text("utf-8")) | {"populations": {"site": site}})
    assert project.json("import-model", model, study)["version"] == 1
    assert project.aliases(home.settings["name"]) == {"challenger": 1}
    assert project.call("check", study).status == 0

    options = [study, "--population", "site", "--model", 1]
    metrics = project.json("evaluate", *options, "--out", results)["site"]
    assert metrics == pytest.approx(home.result["metrics"][home.result["best"]][home.external])
    assert set(contents(results)) == {"cohortline.json", "result.json", "report.html"}
    assert b"at the site that trained it" in contents(results)["report.html"]
    for name, content in (contents(model) | contents(results)).items():
        assert not name.endswith(".py")
        assert str(simulated.parent).encode() not in content and b"sim-" not in content, name

    run = home.mlflow.get_run(home.json("import-results", home.file, results)["run_id"])
    assert {key: run.data.metrics[f"site/{key}"] for key in metrics} == pytest.approx(metrics)
    assert "at another site" in run.data.tags["mlflow.note.content"]

    project.json("score", *options, "--out", theirs := project.folder / "scores.csv")
    home.json(
        "score", home.file, "--population", home.external, "--out", ours := home.folder / "s.csv"
    )
    pd.testing.assert_frame_equal(
        *(pd.read_csv(f, index_col=0).sort_index() for f in (ours, theirs))
    )
    if role == "external":
        assert "role: development" in project.refusal("run", study)
    stranger = project.study(home.settings | {"name": "another"}, "another.yaml")
    assert "does not have" in project.refusal("import-results", stranger, results)


def test_a_damaged_or_mistaken_file_is_refused(home, project):
    whole, study = (home.folder / "model.zip").read_bytes(), project.folder / "study.yaml"
    with zipfile.ZipFile(partial := project.folder / "partial.zip", "w") as packed:
        for name, content in contents(home.folder / "model.zip").items():
            packed.writestr(name, content[:100] if "members" in name else content)
    for file in (
        project.write("cut.zip", whole[:-300]),
        project.write("text.zip", "hello"),
        partial,
    ):
        assert "is damaged" in project.refusal("import-model", file, study)
    assert "no such file" in project.refusal("import-model", "absent.zip", study)
    assert "evaluate --out" in home.refusal("import-results", home.file, home.folder / "model.zip")
    assert not study.exists()


def test_a_model_is_not_imported_into_a_study_of_another_question(home, project, simulated):
    study = project.study(onset_study(simulated, outcome={"codes": "copd"}))
    cause = {"onset": "another outcome", "notes": "of kind notes"}[home.settings["kind"]]
    assert cause in project.refusal("import-model", home.folder / "model.zip", study)


@pytest.mark.parametrize("file", sorted(ROOT.glob("conf/studies/*.yaml")), ids=lambda one: one.stem)
def test_the_partners_study_asks_the_same_question(project, file):
    ours = load_study(file)
    theirs = load_study(project.write("study.yaml", _starter(ours)))
    assert theirs.asked == ours.asked and ours.other_question(theirs) is None
