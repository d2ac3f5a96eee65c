"""Cohorts and counts agree with the slow reference, on both engines."""

import random
from datetime import date, timedelta

import pyarrow as pa
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from pyspark.sql import functions as F

from pipeline_lib.kinds.studies import study_from_dict
from pipeline_lib.onset.cohorts import designs
from pipeline_lib.onset.cohorts.coverage import Coverage
from pipeline_lib.onset.cohorts.distinct_days import days_within
from pipeline_lib.onset.features.counts import slice_counts
from pipeline_lib.runtime.engines.sail import SailEngine
from pipeline_lib.sources.tables.events import EVENTS
from pipeline_lib.sources.tables.people import ENROLMENT, PATIENTS
from tests import reference
from tests.helpers import tiny_onset_study
from tests.reference import Patient, months

AWKWARD_DAYS = [date(2016, 2, 29), date(2017, 3, 31), date(2017, 8, 31), date(2017, 4, 1)]
HARMLESS = [code for code, token in reference.CATEGORIES.items() if token != "ICD10CM:I50"]
HARMLESS.remove(("ICD9CM", "4280"))
OUTCOMES = [("ICD10CM", "I509"), ("ICD10CM", "I5022"), ("ICD9CM", "4280")]


@st.composite
def studies(draw):
    slice_months, prediction = draw(st.sampled_from([3, 1, 6])), draw(st.sampled_from([15, 6]))
    return study_from_dict(
        tiny_onset_study()
        | {
            "outcome": {
                "codes": {"ICD10CM": "I50*", "ICD9CM": "428.0"},
                "confirm": {
                    "encounters": draw(st.sampled_from([3, 1, 2])),
                    "within_months": draw(st.sampled_from([6, 1])),
                },
            },
            "windows": {
                "slice_months": slice_months,
                "observation_months": slice_months * draw(st.sampled_from([4, 1, 2])),
                "prediction_months": prediction,
                "buffer_months": draw(st.sampled_from([3, 0])),
            },
            "eligibility": {
                "min_encounters": draw(st.sampled_from([5, 0, 1, 3])),
                "within_months": draw(st.sampled_from([24, 6])),
            },
            "features": {"codes": draw(st.sampled_from(["icd10_category", "category", "full"]))},
        }
    )


def crowd(seed, index, with_enrolment):
    """Patients whose every date lies on a month's boundary or a day from it."""
    rng = random.Random(seed)

    def near(anchor, offsets):
        return months(anchor, rng.choice(offsets)) + timedelta(rng.choice([-1, 0, 0, 1]))

    patients = []
    for number in range(250):
        days = [near(index, [*range(-27, 19, 3), -1, -2, -4]) for _ in range(rng.randrange(24))]
        events = [(day, *rng.choice(HARMLESS)) for day in days + days[:3]]
        if rng.random() < 0.6:
            onset = near(index, [-30, 0, 0, 3, 3, 6, 15, 15])
            later = [near(onset, [1, 1, 6]) for _ in range(rng.randrange(5))]
            events += [(day, *rng.choice(OUTCOMES)) for day in [onset, onset, *later]]
        periods = None
        if with_enrolment:
            lapse = near(index, [-6, -1])
            periods = [
                (near(index, [-40, -40, -40, -12, -6]), lapse),
                (
                    lapse + timedelta(rng.choice([-9, 1, 1, 2])),
                    rng.choice([None, near(index, [0, 3, 4, 9, 15])]),
                ),
                (months(index, -3), months(index, -2)),
            ]
            periods = [(a, b) for a, b in periods if b is None or a <= b] * (rng.random() < 0.95)
        birth = near(index, [-360, -600, -600, -972]) if rng.random() < 0.97 else None
        death = near(index, [0, 4, 15]) if rng.random() < 0.15 else None
        patients.append(Patient(f"{number:03}", birth, death, events, periods))
    return patients


def as_records(engine, patients):
    def frame(spec, rows):
        named = [dict(zip(spec.schema.names, row, strict=True)) for row in rows]
        table = pa.Table.from_pylist(named, spec.schema)
        return engine.spark.createDataFrame(spec.merge(table)[0] if spec.merge else table)

    events = [(p.id, *event) for p in patients for event in p.events]
    periods = [(p.id, *period) for p in patients for period in p.periods or []]
    return designs.Records(
        frame(PATIENTS, [(p.id, p.birth, "male", None, p.death) for p in patients]),
        frame(EVENTS, events),
        frame(ENROLMENT, periods) if periods else None,
    )


def assert_agrees(engine, records, candidates, study, expected, gap):
    """`expected` holds a patient, an index date and a label for each member."""
    members = candidates.frame.where(F.col("excluded").isNull())
    cohort = members.select("patient_id", "index_date", "label").toArrow()
    found = [tuple(row.values()) for row in cohort.to_pylist()]
    assert sorted(found) == sorted((patient.id, index, label) for patient, index, label in expected)

    members = engine.spark.createDataFrame(cohort)
    counts = slice_counts(members, records.events, study.windows, study.features, gap).collect()
    wanted = [row for p, index, _ in expected for row in reference.counts(p, index, gap, study)]
    assert sorted(map(tuple, counts)) == sorted(wanted)


def for_many_crowds(engine, check):
    index_days = st.sampled_from(AWKWARD_DAYS) | st.dates(date(2016, 1, 1), date(2017, 12, 31))
    examples = 40 if isinstance(engine, SailEngine) else 6
    with_settings = settings(max_examples=examples, phases=[Phase.generate])
    with_settings(given(studies(), index_days, st.integers(), st.booleans())(check))()


def test_prospective_cohort_and_counts(engine):
    labels = set()

    def check(study, index, seed, with_enrolment):
        patients, days = (
            crowd(seed, index, with_enrolment),
            [index, months(index, 3)][: 1 + seed % 2],
        )
        expected = [
            (patient, day, label)
            for patient in patients
            for day in days
            if (label := reference.prospective_label(patient, day, study)) is not None
        ]
        records = as_records(engine, patients)
        candidates = designs.prospective(records, study, days)
        assert_agrees(engine, records, candidates, study, expected, 0)
        members = candidates.frame.where(F.col("excluded").isNull()).collect()
        results = {designs.LOST: "lost", designs.CASE: "case"}
        assert {
            (m.patient_id, m.index_date): (results.get(m.group, "non-case"), m.follow_up_days)
            for m in members
        } == {(p.id, day): reference.follow_up(p, day, study) for p, day, _ in expected}
        labels.update(label for _, _, label in expected)

    for_many_crowds(engine, check)
    assert labels == {0, 1}


def test_case_control_cohort_and_counts(engine):
    labels = set()

    def check(study, index, seed, _):
        patients, first_day = crowd(seed, index, False), months(index, -24)
        expected = [
            (patient, *entry)
            for patient in patients
            if (entry := reference.case_control_entry(patient, first_day, study))
        ]
        records, far = as_records(engine, patients), date(2030, 1, 1)
        candidates = designs.case_control(
            records, study, Coverage(first_day, far, far, None, 0, None)
        )
        assert_agrees(engine, records, candidates, study, expected, study.windows.prediction_months)
        labels.update(label for _, _, label in expected)

    for_many_crowds(engine, check)
    assert labels == {0, 1}


@given(st.lists(st.tuples(st.sampled_from("abc"), st.integers(-20, 20), st.integers(0, 6))))
def test_merged_enrolment_covers_the_same_days_without_touching(periods):
    def days(table):
        spans = [row.values() for row in table.to_pylist()]
        return [{(who, n) for n in range(a.toordinal(), b.toordinal() + 1)} for who, a, b in spans]

    columns = zip(*[(who, first, first + more) for who, first, more in periods], strict=True)
    table = pa.table(list(columns) or [[]] * 3, schema=ENROLMENT.schema)
    merged = days(ENROLMENT.merge(table)[0])
    covered = set().union(*days(table))
    assert set().union(*merged) == covered
    assert len(merged) == sum((who, day - 1) not in covered for who, day in covered)


def test_days_are_counted_in_a_slice_of_ten_years(engine):
    days = engine.spark.range(7300).selectExpr("date_add(date'1965-01-01', int(id / 2)) day")
    assert days.agg(days_within(F.col("day"), 120)).collect()[0][0] == 3650


def test_the_scoring_cohort_owes_nothing_to_the_future(engine):
    study, index = study_from_dict(tiny_onset_study()), date(2017, 3, 31)
    patients = crowd(0, index, with_enrolment=False)
    for patient in patients:
        patient.events = [event for event in patient.events if event[1] != "ICD9CM"]
    records = as_records(engine, patients)
    for patient in patients:
        patient.events = [event for event in patient.events if event[0] < index]
    expected = [(p, index, None) for p in patients if reference.eligible(p, index, study)]
    assert len(expected) > 30
    candidates = designs.prospective(records, study, [index], labelled=False)
    assert_agrees(engine, records, candidates, study, expected, 0)
