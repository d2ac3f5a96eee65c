"""Every model of both papers, tuning, cross-validation, and what the explanations are worth."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pipeline_lib.evaluation.metrics import log_odds
from pipeline_lib.kinds.serving import load_predictor
from pipeline_lib.kinds.stages import builder_for, evaluator_for
from pipeline_lib.kinds.studies import study_from_dict
from pipeline_lib.notes.models import registry as notes
from pipeline_lib.onset.explanations.attention import heatmaps
from pipeline_lib.onset.explanations.contributions import contributions, without
from pipeline_lib.onset.models import registry as onset
from pipeline_lib.runtime.engines import open_engine
from pipeline_lib.runtime.workspace import Workspace
from pipeline_lib.simulate.write import write_simulation
from tests.helpers import Project, notes_study, onset_study, rows


@pytest.fixture(scope="module")
def all_onset(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("all"))
    write_simulation(project.folder, patients=20_000, notes=0, seed=3)
    quick = {"forest": {"trees": 30}, "logistic": {}, "lightgbm": {}, "ensemble": {}}
    models = {name: quick.get(name, {"epochs": 5, "batch_size": 256}) for name in onset.MODELS}
    design = {"dates": ["2016-10-01", "2017-04-01"]}
    project.settings = onset_study(
        project.folder, models=models, design=design, split={"folds": 1, "validation": 0.2}
    )
    del project.settings["populations"]["p2"]
    project.result = project.json("run", project.study(project.settings))
    return project


def test_every_onset_model_learns(all_onset):
    aurocs = {
        model: by_set["test"]["auroc"] for model, by_set in all_onset.result["metrics"].items()
    }
    assert len(aurocs) == 14
    assert aurocs.pop("age_sex") > 0.6
    assert min(aurocs.values()) > 0.68, aurocs
    metrics = all_onset.mlflow.get_run(all_onset.result["run_id"]).data.metrics
    assert metrics["test/auroc_low"] < metrics["test/auroc"] < metrics["test/auroc_high"]
    assert metrics["test/auroc_alone/index_date"] < 0.6
    assert {"test/subgroups/sex_female/auroc", "test/top_5/ppv"} < set(metrics)
    assert "<td>age: 80+</td>" in Path(
        all_onset.result["report"].removeprefix("file://")
    ).read_text("utf-8")


@pytest.fixture(scope="module")
def savehr(all_onset):
    """The model, and the hundred test patients to whom it gives the highest risks."""
    predictor = load_predictor(next(all_onset.workspace.glob("fits/[!.]*")), "model-savehr.json")
    builder = builder_for(study_from_dict(all_onset.settings))
    with open_engine("embedded", Workspace(all_onset.workspace)) as engine:
        tables = builder.build("p1", engine, None)
    inputs = evaluator_for(predictor).evaluation_sets("p1", tables, dict)["test"].examples.inputs
    return predictor, inputs.take(np.argsort(predictor.probabilities(inputs)[:, 1])[-100:])


def test_contributions_find_the_planted_risk_factors(savehr):
    found, tokens = contributions(*savehr), savehr[0].encoder.tokens
    totals = np.bincount(found.features, found.effects)[: len(tokens)]
    top = [tokens[at] for at in np.argsort(-totals)[:5]]
    # The prodrome of heart failure in the simulator, and the conditions that bring it on.
    prodrome = {"R06", "R60", "R53", "I51", "93306", "83880"}
    causes = {"I10", "I25", "I48", "I34", "I35", "E11", "E66", "N18", "J44"}
    assert sum(token.partition(":")[2] in prodrome | causes for token in top) >= 4, top


def test_removing_the_top_codes_moves_the_risk_more_than_removing_random_ones(savehr):
    predictor, inputs = savehr
    found, rng = contributions(predictor, inputs), np.random.default_rng(0)
    top = [[token for token, _ in found.strongest(row, 3)] for row in range(len(inputs))]
    random = [
        rng.permutation(found.features[found.patients == row])[:3] for row in range(len(inputs))
    ]

    def mean_log_odds(struck):
        tokens = np.array([np.resize(row, 3) for row in struck])
        return log_odds(
            predictor.probabilities(without(predictor.encoder, inputs, tokens))[:, 1]
        ).mean()

    before = log_odds(predictor.probabilities(inputs)[:, 1]).mean()
    assert before - mean_log_odds(top) > 2 * (before - mean_log_odds(random)) > 0


def test_a_patients_heatmaps_are_symmetric_and_share_out_the_slices_weights(savehr):
    maps = heatmaps(savehr[0], savehr[1].take(np.array([0])), size=1000)
    assert np.allclose(maps.pairs, maps.pairs.transpose(0, 2, 1))
    assert maps.pairs.sum(axis=(1, 2)) == pytest.approx(maps.slice_weights[0], abs=1e-5)


def test_the_default_features_and_ccs_let_a_model_cross_from_icd_9_to_icd_10(all_onset):
    def unknown_share(codes):
        by_time = {"test_from": "2017-01-01", "folds": 1}
        changes = {"design": {"dates": ["2015-07-01", "2017-04-01"]}, "split": by_time}
        study = (
            all_onset.settings
            | changes
            | {"name": codes or "default", "models": "logistic", "features": {"codes": codes}}
        )
        result = all_onset.json("run", all_onset.study(study, "icd.yaml"))
        cohort = set(rows(all_onset.build(study)["p1"]["cohort"], "index_date", "split"))
        assert cohort == {
            ("2015-07-01", "train"),
            ("2015-07-01", "validation"),
            ("2017-04-01", "test"),
        }
        return all_onset.mlflow.get_run(result["run_id"]).data.metrics["test/unknown_share"]

    assert max(map(unknown_share, [None, "ccs"])) < 0.1 < 0.5 < unknown_share("category")


def test_tuning_logs_its_trials_and_keeps_the_best(project, simulated):
    tuning = {
        "trials": 8,
        "space": {"lightgbm": {"learning_rate": [0.0001, 0.05], "leaves": [2, 4, 8, 16]}},
    }
    study = onset_study(
        simulated, models={"lightgbm": {"rounds": 200}}, tuning=tuning, split={"folds": 2}
    )
    result = project.json("run", project.study(study))
    runs = {run.info.run_name: run for run in project.runs("onset")}
    trials = [run for name, run in runs.items() if "trial" in name]
    assert len(trials) == 8
    assert {trial.data.tags["mlflow.parentRunId"] for trial in trials} == {
        runs["lightgbm"].info.run_id
    }
    finished = [trial for trial in trials if "pruned" not in trial.data.tags]
    best = min(finished, key=lambda trial: trial.data.metrics["held_out/log_loss"])
    assert best.data.params.items() < runs["lightgbm"].data.params.items()
    assert result["selection"]["held_out"]["lightgbm"] == pytest.approx(
        best.data.metrics["held_out/log_loss"], rel=1e-3
    )


def test_nested_cross_validation_tests_each_record_once(project, simulated):
    grid = {"search": "grid", "space": {"ngram": {"penalty": [1, 4]}}}
    study = notes_study(
        simulated, tuning=grid, cross_validation={"folds": 3}, split={"test": 0, "folds": 2}
    )
    del study["populations"]["other"]
    result = project.json("run", project.study(study))
    figures = result["metrics"]["ngram"]["cross_validation"]
    assert figures["accuracy"] > 0.7 > 0.1 > figures["accuracy_sd"] > 0
    assert sum("trial" in run.info.run_name for run in project.runs("notes")) == 2 * (1 + 3)
    assert result["alias"] == "challenger"  # there is nothing to judge it on

    outer = [pd.read_parquet(path) for path in project.workspace.glob("fits/*/outer-*/corpus")]
    tested = pd.concat(fold[fold.split == "test"] for fold in outer)
    assert sorted(tested.id) == sorted(outer[0].id)
    for fold in outer:
        assert all(fold.groupby(key).split.nunique().max() == 1 for key in ("patient", "text"))


def test_every_model_of_table_5_learns(project, simulated):
    small = {"epochs": 12, "maps": 32, "length": 60, "learning_rate": 0.02, "dropout": 0.2}
    models = {name: small | {"hidden_size": 32} for name in notes.SEQUENCE_NETWORKS} | {
        "cnn1": small
    }
    study = notes_study(
        simulated,
        models=models,
        vectors={"size": 20, "method": "skip_gram", "epochs": 5},
        split={"folds": 1},
    )
    del study["populations"]["other"]
    metrics = project.json("run", project.study(study))["metrics"]
    accuracies = {model: by_set["test"]["accuracy"] for model, by_set in metrics.items()}
    assert len(accuracies) == 11
    assert min(accuracies.values()) > 0.6, accuracies  # the commonest label alone gives 0.42


def test_a_label_set_and_class_weights(project, simulated):
    labels = {"exclude": "急性上呼吸道感染", "top": 3, "max_each": 100}
    models = {
        "plain": {"model": "ngram", "penalty": 10},
        "weighted": {"model": "ngram", "penalty": 10, "class_weights": "on"},
    }
    result = project.json(
        "run",
        project.study(notes_study(simulated, labels=labels, models=models, split={"folds": 1})),
    )
    assert sum(result["sets"]["other"].values()) == 350
    predictor = load_predictor(next(project.workspace.glob("fits/[!.]*")), "model-plain.json")
    assert set(predictor.encoder.classes) == {"急性支气管炎", "支气管肺炎", "小儿腹泻"}
    assert len(set(result["selection"]["held_out"].values())) == 2


def test_the_papers_settings_are_a_preset(simulated):
    models = study_from_dict(
        notes_study(simulated, models={"cnn": {"preset": "paper"}, "cnn1": {}})
    ).models
    stated = {"windows": [7], "maps": 100, "dropout": 0.5, "optimizer": "adamax", "batch_size": 64}
    stated |= {"length": 120, "padding": "head", "truncation": "tail"}
    assert all(model.model_dump(include=set(stated)) == stated for model in models.values())
