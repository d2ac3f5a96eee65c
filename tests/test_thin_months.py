"""Holes and tapers are refused, and seasons and growth are not."""

import shutil
from datetime import date

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline_lib.onset.cohorts.coverage import find_coverage
from tests.helpers import Project, onset_study

DAYS = pd.date_range("2014-01-01", "2018-12-31")
SPAN = (date(2014, 1, 1), date(2018, 12, 31))
LAG = {"2018-09": 0.8, "2018-10": 0.6, "2018-11": 0.4, "2018-12": 0.15}
HOLE = {f"2018-{month:02}": 0 for month in range(3, 9)}


def coverage(shares, stated=None, as_of=None, season=0, phase=0, growth=1, seed=0, beside=0):
    """Of 3,000 diagnoses a month at first, and `beside` them so many that are never missing."""
    years, months = np.arange(len(DAYS)) / 365.25, DAYS.strftime("%Y-%m")
    rates = 100 * (1 + season * np.cos(2 * np.pi * (years + phase))) * growth**years
    rates *= np.where(DAYS.day_of_week < 5, 1.3, 0.25) * [shares.get(month, 1) for month in months]
    diagnoses = pd.Series(np.random.default_rng(seed).poisson(rates), DAYS.strftime("%Y-%m-%d"))
    systems = {"ICD10CM": diagnoses, "LOINC": diagnoses * 0 + beside // 30}
    by_month = {name: counts.groupby(months).sum().to_dict() for name, counts in systems.items()}
    days = {day: count for day, count in sum(systems.values()).items() if count}
    return find_coverage(days, stated, as_of, by_month)


def thin(*arguments, **options):
    return [f"{month:%Y-%m}" for month in coverage(*arguments, **options).thin]


populations = given(st.floats(0, 0.7), st.floats(0, 1), st.floats(0.8, 2), st.integers(0, 99))


@settings(max_examples=40)
@populations
def test_seasons_and_growth_pass_and_a_missing_month_among_them_does_not(
    season, phase, growth, seed
):
    options = {"season": season, "phase": phase, "growth": growth, "seed": seed}
    assert thin({}, **options) == []
    assert thin({"2017-05": 0}, **options) == ["2017-05"]


@pytest.mark.parametrize(
    "shares",
    [
        HOLE,
        LAG,
        {"2016-05": 0.4},
        dict.fromkeys(["2018-02", "2018-04", "2018-06", "2018-08"], 0),
        {f"{year}-{month:02}": 0 for year in (2016, 2017) for month in range(1, 13)},
        {f"2018-{month:02}": 0 for month in range(3, 13)},
        {f"2014-{month:02}": 0 for month in range(1, 7)},
    ],
)
def test_exactly_the_thin_months_are_found(shares):
    assert thin(shares, SPAN) == list(shares)


def test_missing_diagnoses_are_found_among_other_events():
    assert thin(HOLE, beside=30_000) == list(HOLE)


def test_a_month_that_is_quiet_every_year_and_a_lasting_step_pass():
    assert thin({f"{year}-08": 0.1 for year in range(2014, 2019)}) == []
    assert thin({f"2018-{month:02}": 0.5 for month in range(1, 13)}) == []
    assert thin({f"2014-{month:02}": 0.2 for month in range(1, 13)}) == []


def test_the_default_coverage_ends_where_the_records_stop_being_complete():
    assert coverage(LAG).end == date(2018, 8, 31)
    assert coverage(LAG, SPAN).end == SPAN[1]
    assert coverage(HOLE).end == SPAN[1]
    assert coverage(HOLE, as_of=date(2018, 7, 1)).end <= date(2018, 2, 28)


@pytest.fixture(scope="module")
def trained(tmp_path_factory, simulated):
    project = Project(tmp_path_factory.mktemp("thin"))
    project.events = pd.read_parquet(simulated / "p2/events")
    project.settings = onset_study(shutil.copytree(simulated, project.folder / "data"))
    project.json("run", project.study(project.settings))
    return project


def thinned(project, shares, **population):
    events = project.events
    chance = events.date.astype(str).str[:7].map(shares).fillna(1)
    events[np.random.default_rng(0).random(len(events)) < chance].to_parquet(
        project.folder / "e.pq"
    )
    settings = project.settings
    p2 = settings["populations"]["p2"] | {"events": "e.pq"} | population
    return project.study(settings | {"populations": settings["populations"] | {"p2": p2}}, "t.yaml")


def scoring(project, study, *options):
    return ["score", study, "--population", "p2", "--out", project.folder / "s.csv", *options]


def test_a_hole_is_refused_by_run_and_score_and_build_warns(trained):
    study, months = thinned(trained, HOLE), ", ".join(HOLE)
    assert months in trained.refusal("run", study)
    assert months in trained.refusal(*scoring(trained, study))
    built = trained.call("build", study)
    assert (built.status, "warning: The index date" in built.err) == (0, True)
    assert "is valid" not in trained.call("check", study).out
    assert trained.json(*scoring(trained, study, "--as-of", "2018-01-01"))["scored"] > 500
    quiet = thinned(trained, HOLE, quiet_months=list(HOLE))
    assert trained.json(*scoring(trained, quiet))["scored"] > 500


def test_scoring_stops_short_of_a_taper_and_refuses_to_be_sent_into_it(trained):
    study = thinned(trained, LAG)
    assert trained.json(*scoring(trained, study))["as_of"] == "2018-09-01"
    assert ", ".join(LAG) in trained.refusal(*scoring(trained, study, "--as-of", "2019-01-01"))
    stated = thinned(trained, LAG, coverage=["2014-01-01", "2018-12-31"])
    assert ", ".join(LAG) in trained.refusal(*scoring(trained, stated))
