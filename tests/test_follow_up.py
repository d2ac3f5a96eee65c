"""Patients who leave are no non-cases."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline_lib.evaluation.clinical import in_top, net_benefit, risk_scores
from pipeline_lib.onset.cohorts.follow_up import censoring_weights
from tests.helpers import rows, tiny_onset_study
from tests.reference import aalen_johansen


@given(st.lists(st.tuples(st.integers(0, 6), st.sampled_from(["case", "died", "lost"]))))
def test_the_weighted_share_of_cases_is_the_aalen_johansen_estimate(members):
    days, results = map(np.array, zip(*members, (6, "non-case"), strict=True))
    days[(results == "lost") & (days == 6)] = 5
    weights = censoring_weights(days, results == "lost")
    assert weights.sum() == pytest.approx(len(days))
    assert np.average(results == "case", weights=weights) == pytest.approx(
        aalen_johansen(list(days), list(results))
    )


def test_a_weight_counts_as_that_many_rows_in_every_figure():
    rng = np.random.default_rng(0)
    risks, weights = rng.random(500), rng.integers(3, size=500)
    labels, each = (rng.random(500) < risks).astype(int), np.arange(500).repeat(weights)
    weighted, repeated = (
        risk_scores(labels, risks, weights * 1.0),
        risk_scores(labels[each], risks[each]),
    )
    assert weighted.metrics() == pytest.approx(repeated.metrics())
    thresholds = np.array([0.1, 0.5])
    assert net_benefit(weighted, thresholds) == pytest.approx(net_benefit(repeated, thresholds))
    assert in_top(weighted, 1)[1:] == pytest.approx(in_top(repeated, 1)[1:])


def write_population(project, size, leave_by_day):
    """A third have a code that gives a 40% risk within the year, and the rest 10%."""
    rng, ids = np.random.default_rng(0), np.arange(size)
    marked, start = ids % 3 == 0, pd.Timestamp("2017-01-01")
    onsets = np.where(
        rng.random(size) < np.where(marked, 0.4, 0.1), rng.integers(365, size=size), 9999
    )
    stays = rng.integers(leave_by_day, size=size)
    seen = onsets < stays
    before = {"date": "2016-06-01", "code": np.where(marked, "I10", "J06.9")}
    after = {"date": start + pd.to_timedelta(onsets[seen], "D"), "code": "I50.9"}
    events = pd.concat([pd.DataFrame(before, ids), pd.DataFrame(after, ids[seen])])
    events = events.assign(date=pd.to_datetime(events.date), system="ICD10CM")
    enrolment = {"start_date": "2010-01-01", "end_date": start + pd.to_timedelta(stays - 1, "D")}
    for name, table in {
        "events": events,
        "patients": pd.DataFrame({"birth_date": "1960-01-01"}, ids),
        "enrolment": pd.DataFrame(enrolment, ids),
    }.items():
        project.write(f"{name}.csv", table.to_csv(index_label="patient_id"))
    quiet = [f"{year}-{month:02}" for year in (2016, 2017) for month in range(1, 13)]
    return tiny_onset_study(
        enrolment="enrolment.csv", coverage=["2016-01-01", "2017-12-31"], quiet_months=quiet
    ) | {"windows": {"prediction_months": 12, "buffer_months": 0}, "bootstrap": 20}


def test_every_model_gives_the_true_risk_although_half_leave(project):
    models = ["logistic", "lightgbm", {"forest": {"trees": 10}}, {"savehr": {"epochs": 5}}]
    settings = write_population(project, 12_000, 700) | {"models": models, "split": {"folds": 2}}
    cohort = pd.read_parquet(project.build(settings)["p"]["cohort"])
    lost = cohort[cohort.weight == 0]
    assert (set(lost.label), set(lost.group)) == ({0}, {"lost to follow-up"})
    assert cohort.label.mean() < 0.16

    study, out = project.study(settings), project.folder / "out.parquet"
    for metrics in project.json("run", study)["metrics"].values():
        assert metrics["test"]["prevalence"] == pytest.approx(0.2, abs=0.02)
        assert metrics["test"]["observed_expected"] == pytest.approx(1, abs=0.1)
    project.json("score", study, "--population", "p", "--as-of", "2017-01-01", "--out", out)
    scores = pd.read_parquet(out)
    risks = scores.groupby(scores.patient_id.astype(int) % 3 == 0).risk.mean()
    assert risks.tolist() == pytest.approx([0.1, 0.4], abs=0.025)

    project.json("export", study, "--population", "p", "--out", out)
    assert len(rows(out)) == len(cohort) - len(lost)


def test_a_window_that_nobody_is_followed_through_is_refused(project):
    study = project.study(write_population(project, 600, 200))
    assert "Every enrolment ends before the prediction window" in project.refusal("run", study)


def test_an_enrolment_that_ends_with_the_records_loses_nobody(project):
    settings = write_population(project, 60, 9000) | {"design": {"dates": "2017-01-15"}}
    periods = "".join(f"{n},2010-01-01,2017-12-31\n" for n in range(60))
    project.write("enrolment.csv", "patient_id,start_date,end_date\n" + periods)
    assert set(rows(project.build(settings)["p"]["cohort"], "weight")) == {(1,)}
