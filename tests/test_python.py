"""`import cohortline`, and models of the user's own."""

import json
import os
import subprocess

import mlflow
import numpy as np
import pandas as pd
import pytest
import skops.io
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MaxAbsScaler
from sklearn.svm import LinearSVC
from torch import nn

import cohortline
from pipeline_lib.training import plugins
from pipeline_lib.training.classifier import ClassifierLearner
from tests.helpers import notes_study, onset_study


@pytest.fixture(autouse=True)
def no_plugins_are_left():
    yield
    plugins.REGISTERED.clear()


@pytest.fixture
def load(project, simulated):
    def loaded(make=onset_study, **changes):
        settings = make(simulated, bootstrap=20, split={"folds": 1, "validation": 0.2, "test": 0.3})
        settings["populations"].popitem()
        return cohortline.load(project.study(settings), project.workspace, **changes)

    return loaded


class Recurrent(nn.Module):
    def __init__(self, features, classes, slices, size=4):
        super().__init__()
        self.gru, self.last = nn.GRU(features, size, batch_first=True), nn.Linear(size, 1)

    def forward(self, counts):
        return self.last(self.gru(counts)[0][:, -1])


def linear(features, classes, dropout=0):
    return nn.Sequential(nn.Dropout(dropout), nn.Linear(features, classes))


def test_tables_features_and_scores_come_as_frames_and_arrays(load, project):
    study = load()
    cohort, features = study.cohort(), study.features()
    pd.testing.assert_frame_equal(features.rows, cohort)
    assert features.matrix.shape == (len(cohort), len(features.names))
    counts = (
        study.table("counts").query("code == 'ICD10CM:I10'").groupby("patient_id")["count"].sum()
    )
    column = features.matrix[:, features.names.index("ICD10CM:I10")].toarray()[:, 0]
    assert np.expm1(column) == pytest.approx(
        counts.reindex(cohort.patient_id, fill_value=0), rel=1e-5
    )

    run = study.run()
    assert (run.best, run.version, run.alias) == ("logistic", 1, "champion")
    assert study.evaluate().auroc["test"] == pytest.approx(
        run.leaderboard.auroc["test", "logistic"]
    )
    scores, out = study.score(as_of="2018-01-01"), project.folder / "out.parquet"
    project.json(
        "score",
        project.folder / "study.yaml",
        "--population",
        "p1",
        "--as-of",
        "2018-01-01",
        "--out",
        out,
    )
    pd.testing.assert_frame_equal(
        scores, pd.read_parquet(out).sort_values("patient_id", ignore_index=True)
    )
    assert scores.attrs["summary"]["scored"] == len(scores)
    assert study.explain(scores.patient_id[0], as_of="2018-01-01")["risk"] == pytest.approx(
        scores.risk[0]
    )
    assert not list(project.workspace.glob("temporary/*/*"))


def test_a_study_may_be_a_mapping_and_bad_input_is_named(load, simulated, tmp_path):
    study = cohortline.load(
        onset_study(simulated), tmp_path, outcome={"codes": {"ICD9CM": 496, "ICD10CM": "J44*"}}
    )
    assert study.check()["p2"]["outcome_patterns"]["ICD9CM"]["496"] > 0
    for call, message in [
        (lambda: load(windws={}), "did you mean 'windows'"),
        (lambda: load(models=["mine"]), "unknown model 'mine'"),
        (lambda: study.cohort("p3"), "unknown population 'p3'"),
        (lambda: study.score(as_of="soon"), "not a date"),
        (lambda: cohortline.register_classifier("logistic", LogisticRegression), "Choose another"),
        (lambda: cohortline.register_network("mine", nn.Linear(1, 1)), "a module's class"),
    ]:
        with pytest.raises(cohortline.InputError, match=message):
            call()


def test_the_users_models_join_the_leaderboard_the_gate_and_the_registry(load, project):
    cohortline.register_classifier("scaled", make_pipeline(MaxAbsScaler(), LogisticRegression()))
    cohortline.register_classifier("trees", HistGradientBoostingClassifier)
    cohortline.register_network("recurrent", Recurrent)
    quick = {"learning_rate": 0.02, "epochs": 6}
    models = [
        {"scaled": {"logisticregression__C": 0.1}},
        {"trees": {"max_iter": 15, "max_depth": 2}},
        {"recurrent": quick | {"size": 8}},
        "ensemble",
    ]
    study = load(models=models, promotion={"min_cases": 10, "calibrated": False})
    run = study.run()
    assert (run.leaderboard.auroc["test"] > 0.65).sum() == 5  # with age and sex alone
    assert run.alias == "champion", run.checks
    assert study.score(reasons=1).reasons.str.contains("ICD10CM:").mean() > 0.2
    model = mlflow.pyfunc.load_model(project.versions("onset")[0].source)
    assert 0 < model.predict(model.input_example).risk[0] < 1

    assert study.run().version == 1
    cohortline.register_classifier(
        "scaled", make_pipeline(MaxAbsScaler(), LogisticRegression(tol=1))
    )
    assert study.run().version == 2
    assert load(models=[models[2]]).run().version == 3
    plugins.REGISTERED.clear()
    with pytest.raises(cohortline.InputError, match="'recurrent' is not registered here"):
        load().score(model=3)


def test_they_serve_notes_too(load):
    cohortline.register_classifier("svm", LinearSVC)
    cohortline.register_network("linear", linear)
    study = load(notes_study, models=["svm", {"linear": {"learning_rate": 0.05, "dropout": 0.1}}])
    assert (study.run().leaderboard.accuracy["test"] > 0.6).all()
    features = study.features()
    assert features.matrix.shape == (len(study.cohort()), len(features.names))
    assert len(study.score()) > 1000


@pytest.mark.parametrize(
    ("classifier", "message"),
    [
        (
            make_pipeline(MaxAbsScaler(), KNeighborsClassifier()),
            "keeps rows of its training patients",
        ),
        (
            make_pipeline(FunctionTransformer(lambda x: x, accept_sparse=True), LinearSVC()),
            "cannot be stored",
        ),
        (lambda depth: None, "cannot be made with its settings"),
    ],
)
def test_a_model_that_cannot_be_registered_safely_is_refused(load, classifier, message):
    cohortline.register_classifier("mine", classifier)
    with pytest.raises(cohortline.InputError, match=message):
        load(models=["mine"]).run()


def test_a_stored_classifier_cannot_bring_in_other_code():
    cohortline.register_classifier("mine", LogisticRegression)
    stored = skops.io.dumps(make_pipeline(FunctionTransformer(json.loads), LogisticRegression()))
    with pytest.raises(cohortline.InputError, match=r"holds a json\.loads, which is no part of it"):
        ClassifierLearner("mine", {}, None, 2, False).load(stored)


def test_an_entry_point_is_imported_only_to_fit_or_load_its_model(project, simulated):
    project.write(
        "site/mine.py",
        "from sklearn.naive_bayes import BernoulliNB as Bayes\nopen('imported', 'w')",
    )
    project.write(
        "site/mine-1.2.dist-info/METADATA", "Metadata-Version: 2.1\nName: mine\nVersion: 1.2\n"
    )
    project.write(
        "site/mine-1.2.dist-info/entry_points.txt", "[cohortline.classifiers]\nbayes = mine:Bayes\n"
    )
    settings = onset_study(simulated, models=[{"bayes": {"alpha": 2}}], split={"folds": 1})
    del settings["populations"]["p2"]
    paths = [str(project.folder / "site"), *filter(None, [os.environ.get("PYTHONPATH")])]
    options = {"cwd": project.folder, "env": os.environ | {"PYTHONPATH": os.pathsep.join(paths)}}
    subprocess.run(project.command("build", project.study(settings)), check=True, **options)
    assert not (project.folder / "imported").exists()
    subprocess.run(project.command("run", project.study(settings)), check=True, **options)
    [requirements] = project.workspace.glob("mlartifacts/models/**/requirements.txt")
    assert "mine==1.2" in requirements.read_text()
    assert "unknown model 'mine:Bayes'" in project.refusal(
        "build", project.study(settings | {"models": [{"x": {"model": "mine:Bayes"}}]})
    )
