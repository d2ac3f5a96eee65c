"""Calibration, folds, metrics and n-grams."""

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from pipeline_lib.evaluation.metrics import label_metrics, risk_metrics
from pipeline_lib.notes.ngram import count_ngrams, ngrams
from pipeline_lib.training.calibration import calibrate
from pipeline_lib.training.examples import Examples, make_folds
from pipeline_lib.training.learner import two_columns


@pytest.fixture
def truth():
    rng = np.random.default_rng(0)
    log_odds = rng.normal(-3, 1.2, 100_000)
    return log_odds, (rng.random(len(log_odds)) < expit(log_odds)).astype(int)


def as_probabilities(risk):
    return np.column_stack([1 - np.asarray(risk), risk])


def test_calibration_undoes_a_distortion_and_ignores_noise(truth):
    log_odds, labels = truth
    noise = np.random.default_rng(1).normal(size=len(labels))
    fitted = calibrate([two_columns(2 * log_odds + 4), two_columns(noise)], labels)
    assert [*fitted.weights, fitted.bias] == pytest.approx([0.5, 0, -2], abs=0.04)


def test_calibration_never_reverses_a_ranking(truth):
    assert calibrate([two_columns(-truth[0])], truth[1]).weights[0] > 0


def test_the_slope_and_the_ratio_show_miscalibration(truth):
    log_odds, labels = truth
    overconfident = risk_metrics(labels, as_probabilities(expit(2 * log_odds)))
    halved = risk_metrics(labels, as_probabilities(expit(log_odds) / 2))
    assert overconfident["calibration_slope"] == pytest.approx(0.5, abs=0.02)
    assert halved["observed_expected"] == pytest.approx(2, abs=0.05)


def test_what_cannot_be_estimated_is_none():
    metrics = risk_metrics(np.zeros(2, int), as_probabilities([0.1, 0.3]))
    assert metrics["auroc"] is metrics["auprc"] is metrics["calibration_slope"] is None
    assert metrics["brier"] == pytest.approx(0.05)
    assert set(label_metrics(np.zeros(0, int), np.zeros((0, 3))).values()) == {None}


def test_a_label_that_training_never_saw_counts_as_missed():
    metrics = label_metrics(np.array([0, 0, 1, 2]), as_probabilities([0.1, 0.2, 0.9, 0.8]))
    assert metrics["accuracy"] == 0.75
    assert metrics["macro_f1"] == pytest.approx((1 + 2 / 3 + 0) / 3)


def test_folds_keep_groups_together_share_out_cases_and_never_hold_test():
    groups = np.arange(300) // 2
    splits = np.array(["train", "validation", "test"])[groups % 3]
    examples = Examples(groups, (groups < 15).astype(int), pa.array(groups), pa.array(splits))
    folds = make_folds(examples, examples, few=True, seed=0)
    for fold in range(folds.count):
        train, held_out = folds.train(fold), folds.held_out(fold)
        assert not set(train.inputs) & set(held_out.inputs)
        assert len(train) + len(held_out) == 200
        assert held_out.labels.sum() == 4
    single = make_folds(examples, examples, few=False, seed=0)
    assert set(single.train(0).splits.to_pylist()) == {"train"}
    assert set(single.to_calibrate(0).splits.to_pylist()) == {"validation"}


@given(st.lists(st.text("ab咳𠮷 ", min_size=1, max_size=8), min_size=1, max_size=5))
def test_ngram_counts_are_those_of_plain_slicing(texts):
    sliced = [[t[i : i + n] for n in (1, 2, 3) for i in range(len(t) - n + 1)] for t in texts]
    vocabulary = {gram for grams in sliced for gram in grams}
    expected = sorted([grams.count(gram) for grams in sliced] for gram in vocabulary)
    counts = count_ngrams(pa.array(texts), np.unique(ngrams(pa.array(texts))[1]))
    assert sorted(counts.toarray().T.tolist()) == expected
