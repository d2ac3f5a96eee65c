"""Calibration, folds, metrics and n-grams."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.special import expit, softmax
from sklearn import metrics as sklearns

from pipeline_lib.evaluation import clinical
from pipeline_lib.evaluation.abstention import least_confidence, least_confidences
from pipeline_lib.evaluation.bootstrap import resample
from pipeline_lib.evaluation.label_scores import LabelScores, LabelSetScores
from pipeline_lib.evaluation.metrics import RiskScores
from pipeline_lib.evaluation.risk_bands import risk_bands
from pipeline_lib.notes.features.ngram_counts import OPENING, count_ngrams
from pipeline_lib.notes.features.readings import characters_of
from pipeline_lib.notes.models.term_weights import TermEvidence
from pipeline_lib.onset.non_cases import training_chances
from pipeline_lib.serving.predictor import probabilities_of
from pipeline_lib.training.calibration import Calibration, calibrate
from pipeline_lib.training.examples import Examples, make_folds
from pipeline_lib.training.label_sets import given as labels_given
from pipeline_lib.training.label_sets import indicators
from pipeline_lib.training.learner import two_columns
from pipeline_lib.training.sparse_sums import bag_sums


@pytest.fixture
def truth():
    rng = np.random.default_rng(0)
    log_odds = rng.normal(-3, 1.2, 100_000)
    return log_odds, (rng.random(len(log_odds)) < expit(log_odds)).astype(int)


def risk_metrics(labels, probabilities):
    return RiskScores(labels, probabilities).metrics()


def label_metrics(labels, probabilities):
    return LabelScores(labels, probabilities).metrics()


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
    examples = Examples(
        groups, (groups < 15).astype(int), pa.array(groups), pa.array(splits), np.ones(300)
    )
    folds = make_folds(examples, examples, count=5, seed=0)
    for fold in range(folds.count):
        train, held_out = folds.train(fold), folds.held_out(fold)
        assert not set(train.inputs) & set(held_out.inputs)
        assert len(train) + len(held_out) == 200
        assert held_out.labels.sum() == 4
    single = make_folds(examples, examples, count=1, seed=0)
    assert set(single.train(0).splits.to_pylist()) == {"train"}
    assert set(single.to_calibrate(0).splits.to_pylist()) == {"validation"}


@given(st.lists(st.text("ab咳𠮷 ", min_size=1, max_size=8), min_size=1, max_size=5))
def test_ngram_counts_are_those_of_plain_slicing(texts):
    sliced = [[t[i : i + n] for n in (1, 2, 3) for i in range(len(t) - n + 1)] for t in texts]
    vocabulary = {gram for grams in sliced for gram in grams}
    expected = sorted([grams.count(gram) for grams in sliced] for gram in vocabulary)
    counts = count_ngrams([characters_of(pa.array(texts))]).whole
    assert sorted(counts.toarray().T.tolist()) == expected


@given(st.integers(0, 1000))
def test_weighted_metrics_are_scikit_learns(seed):
    rng = np.random.default_rng(seed)
    labels, risks = np.append([0, 1], rng.integers(2, size=30)), rng.integers(1, 8, 32) / 10
    weights = np.append([1, 1], rng.integers(3, size=30)).astype(float)
    ours = clinical.risk_scores(labels, risks).weighted(weights)
    for name, theirs in [("auroc", "roc_auc_score"), ("auprc", "average_precision_score")]:
        assert ours[name] == pytest.approx(
            getattr(sklearns, theirs)(labels, risks, sample_weight=weights)
        )

    labels, probabilities = rng.integers(4, size=32), rng.dirichlet(np.ones(4), 32)
    ours = LabelScores(labels, probabilities).weighted(weights)
    for average in ("macro", "weighted"):
        theirs = sklearns.precision_recall_fscore_support(
            labels,
            probabilities.argmax(axis=1),
            labels=np.unique(labels[weights > 0]),
            average=average,
            sample_weight=weights,
            zero_division=0,
        )
        assert [ours[f"{average}_{n}"] for n in ("precision", "recall", "f1")] == pytest.approx(
            theirs[:3]
        )


def test_intervals_cover_the_truth_and_resample_patients_not_rows(truth):
    def intervals(rows, groups):
        scores = clinical.risk_scores(truth[1][rows], expit(truth[0][rows]))
        draws = resample({"m": scores.weighted}, pa.array(groups), 200, seed=0)
        return [
            draws.interval("m", metric) for metric in ("calibration_slope", "observed_expected")
        ]

    samples = [intervals(rows, rows) for rows in np.arange(100_000).reshape(40, -1)]
    covered = np.mean([[low < 1 < high for low, high in sample] for sample in samples], axis=0)
    assert (covered >= 0.85).all()
    fourfold = np.arange(2500).repeat(4)
    assert np.allclose(intervals(fourfold, fourfold), samples[0])


def test_net_benefit_and_the_top_of_the_list():
    labels, risks = np.array([1, 0, 1, 0, 0]), np.array([0.9, 0.5, 0.5, 0.1, 0.1])
    scores = clinical.risk_scores(labels, risks)
    assert clinical.net_benefit(scores, np.array([0.2])) == pytest.approx((2 - 1 / 4) / 5)
    assert clinical.in_top(scores, 0.4) == (1.5, 0.75, 0.75)


def test_recalibration_repairs_a_shifted_model(truth):
    halves = np.arange(len(truth[1])) % 2 == 0
    line, after = clinical.recalibration(
        clinical.risk_scores(truth[1], expit(truth[0] - 1)), halves
    )
    assert line == pytest.approx([1, 1], abs=0.1)
    assert after.metrics()["observed_expected"] == pytest.approx(1, abs=0.01)


def test_a_leak_is_found_whatever_its_shape():
    days, halves = np.arange(3000), np.arange(3000) % 2 == 0
    assert (
        clinical.auroc_alone((abs(days - 1500) < 400).astype(int), days, np.ones(3000), halves)
        > 0.95
    )
    assert (
        clinical.auroc_alone(
            np.random.default_rng(0).integers(2, size=3000), days, np.ones(3000), halves
        )
        < 0.54
    )


@pytest.mark.parametrize(("size", "least", "most"), [(60, 0, 0.5), (20_000, 0.9, 1.1)])
def test_a_member_earns_its_weight_against_an_anchor_as_cases_grow(size, least, most):
    rng = np.random.default_rng(0)
    parts = rng.normal(size=(2, size))
    labels = (rng.logistic(size=size) < parts.sum(axis=0) - 2).astype(int)
    members = [np.column_stack([0 * part, part]) for part in parts]
    assert calibrate(members, labels).weights[1] > 0.8
    assert least < calibrate(members, labels, anchors=[True, False]).weights[1] < most


@pytest.mark.parametrize("seed", range(30))
def test_an_ensemble_of_like_members_foretells_as_many_cases_as_there_are(seed):
    rng = np.random.default_rng(seed)
    truth = rng.normal(-5.5, 1.5, 20_000)
    labels = (rng.random(len(truth)) < 1 / (1 + np.exp(-truth))).astype(int)
    members = [two_columns(0.9 * truth + rng.normal(at / -5, 0.3, len(truth))) for at in range(3)]
    risks = calibrate(members, labels, anchors=[True, False, False]).probabilities(members)[:, 1]
    assert risks.sum() == pytest.approx(labels.sum(), rel=1e-5)


def test_no_recalibration_is_offered_that_makes_the_risks_worse():
    rng = np.random.default_rng(0)
    risks, halves = rng.beta(1, 9, 4000), np.arange(4000) % 2 == 0
    # One half has too many cases and the other too few, so each misleads the other.
    labels = (rng.random(4000) < risks * np.where(halves, 1.5, 0.5)).astype(int)
    assert clinical.recalibration(clinical.risk_scores(labels, risks), halves) is None


def test_calibration_bands_reach_the_highest_risks_and_their_intervals_hold_the_truth():
    rng, held = np.random.default_rng(0), []
    for _ in range(40):
        risks = rng.beta(0.3, 5, 20_000)
        labels = (rng.random(len(risks)) < risks).astype(int)
        bands = risk_bands(clinical.risk_scores(labels, risks, rng.uniform(1, 3, len(risks))))
        assert bands[0].start == 0 and bands[-1].to >= risks.max() and bands[-1].predicted > 0.5
        held += [band.interval[0] < band.predicted < band.interval[1] for band in bands]
    assert np.mean(held) == pytest.approx(0.95, abs=0.03)


@given(st.integers(0, 1000))
def test_metrics_of_several_labels_are_scikit_learns(seed):
    rng = np.random.default_rng(seed)
    truth, probabilities = rng.random((30, 5)) < 0.4, rng.random((30, 4)) ** 3
    truth[0], weights = True, np.append(1, rng.integers(3, size=29)).astype(float)
    ours = LabelSetScores(np.where(truth, np.arange(5), -1), probabilities).weighted(weights)
    guesses = np.pad(labels_given(probabilities), [(0, 0), (0, 1)])  # the last is never given
    for average in ("micro", "macro", "weighted"):
        theirs = sklearns.f1_score(truth, guesses, average=average, sample_weight=weights)
        assert ours[f"{average}_f1"] == pytest.approx(theirs)
    exact = sklearns.accuracy_score(truth, guesses, sample_weight=weights)
    assert ours["exact_match"] == pytest.approx(exact)


def test_a_threshold_holds_its_precision_on_new_answers():
    rng, reached = np.random.default_rng(0), []
    for _ in range(100):
        confidence = rng.random(1000)
        fitted = least_confidences(confidence, rng.random(1000) < confidence)
        reached.append((1 + least_confidence(fitted, 0.85)) / 2)
    assert np.mean(np.array(reached) >= 0.85) > 0.9 and np.median(reached) < 0.9
    assert least_confidence(least_confidences(np.ones(5), np.ones(5, bool)), 0.9) == np.inf


@pytest.mark.parametrize("place", ["opening", "end", "anywhere"])
def test_the_opening_counts_for_more_only_where_it_tells_more(place):
    rng = np.random.default_rng(0)
    labels, points = rng.integers(2, size=400), rng.integers(0x4E00, 0x4E20, (400, 4 * OPENING))
    telling = {"opening": np.s_[:, 1:OPENING:3], "end": np.s_[:, -OPENING::3]}
    points[telling.get(place, np.s_[:, ::3])] = 0x5000 + labels[:, None]
    texts = characters_of(pa.array(["".join(map(chr, row)) for row in points]))
    _, counts, opening = count_ngrams([texts])
    assert (opening.sum(axis=1) == 3 * OPENING - 3).all()
    found = TermEvidence(counts, indicators(labels, 2).tocsc()).emphasis(opening)
    assert found > 4 if place == "opening" else found == pytest.approx(1, abs=0.1)


def test_the_chance_ngrams_of_long_texts_weigh_far_less_than_telling_ones():
    rng = np.random.default_rng(0)
    labels = rng.integers(10, size=1000)
    truth, noise = indicators(labels, 10).tocsc(), rng.random((1000, 20_000)) < 0.02
    counts = sparse.csr_matrix(np.hstack([truth.toarray(), noise]))
    weights = TermEvidence(counts, truth).weights()
    assert weights[:10].min() > 8 * np.median(weights[10:]) > 0


def test_each_fit_predicts_once_however_many_models_and_folds_share_it():
    rng, calls = np.random.default_rng(0), []
    logits = {fit: rng.normal(size=(5, 3)) for fit in [("big", 0), ("small", 0), ("small", 1)]}

    def model(weights, folds, once=()):
        def learner(*fit):
            return SimpleNamespace(logits=lambda _: calls.append(fit) or logits[fit])

        return SimpleNamespace(
            members=list(weights),
            fitted_once=once,
            calibration=Calibration(list(weights.values())),
            learners=[[learner(m, f * (m not in once)) for m in weights] for f in range(folds)],
        )

    models = {
        "big": model({"big": 1}, 1),
        "small": model({"small": 1}, 2),
        "both": model({"big": 0.7, "small": 0.4}, 2, once=["big"]),
    }
    found = probabilities_of(models, range(5))
    assert sorted(calls) == sorted(logits)
    blends = [0.7 * logits["big", 0] + 0.4 * logits["small", fold] for fold in range(2)]
    np.testing.assert_allclose(found["both"], softmax(blends, axis=2).mean(axis=0))
    np.testing.assert_allclose(found["big"], softmax(logits["big", 0], axis=1))


@given(st.integers(0, 1000))
def test_bag_sums_have_torchs_own_gradient(seed):
    torch.manual_seed(seed)
    table, rows = torch.randn(300, 4, requires_grad=True), torch.randint(300, (40,))
    weights, starts = torch.rand(40), torch.randint(41, (9,)).sort().values
    starts[0], further = 0, torch.randn(9, 4)
    theirs = torch.nn.functional.embedding_bag(
        rows, table, starts, mode="sum", per_sample_weights=weights
    )
    ours = bag_sums(table, rows, weights, starts)
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(
        *(torch.autograd.grad(one, table, further) for one in (ours, theirs))
    )


def test_a_fold_of_a_large_cohort_keeps_its_cases_and_a_fair_sample_of_the_rest():
    class Flat(SimpleNamespace):
        def take(self, rows):
            return Flat(flat=self.flat[rows])

    rng, size = np.random.default_rng(0), 40_000
    severity, weights = rng.normal(size=(size, 1)), rng.choice([1.0, 3.0], size)
    labels = (rng.random(size) < 1 / (1 + np.exp(5.6 - 2 * severity[:, 0]))).astype(int)
    labels[:100] = -1
    groups, splits = pa.array(range(size)), pa.array(["train"] * size)
    examples = Examples(Flat(flat=severity), labels, groups, splits, weights)
    whole = make_folds(examples, examples, 5, 0)
    assert training_chances(whole, size) is None
    rare = examples.where((labels != 1) | (rng.random(size) < 0.2))
    assert training_chances(make_folds(rare, rare, 5, 0), 6000) is None
    folds = replace(whole, chances=training_chances(whole, 6000))
    assert folds.train(0, sampled=False).groups == whole.train(0).groups
    seen = set()
    for fold in range(5):
        sample, everyone = folds.train(fold, True), whole.train(fold, True)
        others, all_others = (one.where(one.labels == 0) for one in (sample, everyone))
        assert 4000 < len(others) < 6300
        assert sample.drawn_share == len(sample) / len(everyone)
        assert (
            sample.where(sample.labels != 0).groups == everyone.where(everyone.labels != 0).groups
        )
        assert set(sample.groups.to_pylist()) <= set(everyone.groups.to_pylist())
        assert others.weights.sum() == pytest.approx(all_others.weights.sum(), rel=0.05)
        means = [np.average(o.inputs.flat[:, 0], weights=o.weights) for o in (others, all_others)]
        assert means[0] == pytest.approx(means[1], abs=0.06)
        assert others.inputs.flat.mean() > means[1] + 0.2  # drawn by risk
        seen |= set(others.groups.to_pylist())
    assert len(seen) > 2 * len(others)
