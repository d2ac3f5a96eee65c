from datetime import date, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline_lib.kinds.studies import study_from_dict
from pipeline_lib.onset.cohorts.coverage import find_coverage, index_dates
from pipeline_lib.study.spans import add_months
from tests.helpers import tiny_onset_study
from tests.reference import months

DAYS = st.dates(date(1990, 1, 1), date(2100, 1, 1))
STUDY = study_from_dict(tiny_onset_study() | {"design": {}})


def daily(events, every=1):
    return {str(date(2015, 1, 1) + timedelta(n)): events for n in range(0, 1461, every)}


@given(DAYS, st.integers(-60, 60))
def test_months_are_calendar_months(day, count):
    assert add_months(day, count) == months(day, count)


@given(DAYS)
def test_the_default_index_date_is_the_latest_that_fits(end):
    [index] = index_dates(STUDY, find_coverage({str(end): 1}, None, None))
    assert months(index, 21) <= end + timedelta(1) < months(index + timedelta(1), 21)


@pytest.mark.parametrize(
    ("usual", "strays"),
    [
        (daily(1, every=20), {"1900-01-01": 2, "9999-12-31": 3}),
        (daily(5), {"1970-01-01": 9, "2021-06-01": 1, "2099-12-31": 1}),
        (daily(500), {"2014-11-02": 1, "2019-02-10": 2, "2019-03-01": 1, "2019-04-20": 1}),
    ],
)
def test_stray_dates_are_counted_and_move_nothing(usual, strays):
    coverage = find_coverage(usual | strays, None, None)
    assert (coverage.start, coverage.end) == (date(2015, 1, 1), date(2018, 12, 31))
    assert coverage.outlying_events == sum(strays.values())
    assert index_dates(STUDY, coverage) == [date(2017, 4, 1)]


def test_one_crowded_day_does_not_make_strays_of_the_rest():
    coverage = find_coverage(daily(3) | {"2016-05-05": 1_000_000}, None, None)
    assert (coverage.start, coverage.end) == (date(2015, 1, 1), date(2018, 12, 31))


def test_the_as_of_date_ends_a_stated_coverage():
    coverage = find_coverage(daily(1), (date(2015, 6, 1), date(2018, 6, 30)), date(2018, 1, 1))
    assert (coverage.start, coverage.end) == (date(2015, 6, 1), date(2017, 12, 31))
