"""Cohorts and counts agree with the slow reference, for any question and on both engines."""

import random
from collections import Counter
from dataclasses import replace
from datetime import date, timedelta

import pyarrow as pa
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from pyspark.sql import functions as F

from pipeline_lib.kinds.studies import parse_study
from pipeline_lib.onset.cohorts import designs, groups
from pipeline_lib.onset.cohorts.coverage import Coverage
from pipeline_lib.onset.cohorts.distinct_days import days_within
from pipeline_lib.onset.cohorts.index_dates import CalendarDates, ListedDates, days_after
from pipeline_lib.onset.cohorts.matching import Codings
from pipeline_lib.onset.cohorts.records import Records
from pipeline_lib.onset.features.counts import slice_counts
from pipeline_lib.onset.features.frames import FeatureFrames
from pipeline_lib.onset.features.tokens import token_table
from pipeline_lib.readers.values import count_rows
from pipeline_lib.runtime.engines.sail import SailEngine
from pipeline_lib.sources.tables.events import EVENTS
from pipeline_lib.sources.tables.people import ENROLMENT, PATIENTS
from pipeline_lib.study.load import as_document
from tests import reference
from tests.helpers import tiny_onset_study
from tests.reference import Event, Patient, months

AWKWARD_DAYS = [date(2016, 2, 29), date(2017, 3, 31), date(2017, 8, 31), date(2017, 4, 1)]
HEART_FAILURE = [("ICD10CM", "I509"), ("ICD10CM", "I5022"), ("ICD9CM", "4280")]
KIDNEY = [("ICD10CM", "N183"), ("ICD10CM", "N1832"), ("ICD10CM", "N186")]
HBA1C = [("LOINC", "4548-4")]
COMMON = [code for code in reference.CATEGORIES if code not in HEART_FAILURE + KIDNEY + HBA1C]
FAILING_HEART = {"codes": {"ICD10CM": ["I50*"], "ICD9CM": ["428.0"]}}
RARE = [
    FAILING_HEART,
    FAILING_HEART | {"setting": ["inpatient"]},
    FAILING_HEART | {"setting": ["emergency", "outpatient"]},
    {"codes": {"ICD10CM": ["N18.3-N18.5"]}},
    {"codes": {"LOINC": ["4548-4"]}, "value": {"min": 6.5, "unit": "%"}},
    {"codes": {"LOINC": ["4548-4"]}, "value": {"min": 6.4, "max": 48}},
    {"codes": {"LOINC": ["4548-4"]}, "value": {"max": 6.5, "unit": "%"}, "setting": ["outpatient"]},
]
FREQUENT = [{"setting": ["inpatient"]}, {"codes": {"ICD10CM": ["E11*"]}}]
one_of = st.sampled_from


def with_keys(criteria, **keys):
    return st.builds(dict.__or__, one_of(criteria), st.fixed_dictionaries({}, optional=keys))


CONFIRM = st.fixed_dictionaries({"encounters": one_of([3, 1, 2]), "within_months": one_of([6, 1])})
FIRST_ONSETS = st.one_of(
    st.builds(lambda criterion, confirm: criterion | {"confirm": confirm}, one_of(RARE), CONFIRM),
    st.fixed_dictionaries(
        {
            "any": st.lists(
                with_keys(RARE, confirm=CONFIRM) | st.just("death"), min_size=2, max_size=3
            )
        }
    ),
    st.just("death"),
)
REPEATING = st.builds(
    lambda outcome: outcome | {"repeats": True},
    one_of(FREQUENT + RARE) | st.just({"any": ["death", {"setting": ["inpatient"]}]}),
)


def prior(criteria):
    keys = {"min_encounters": one_of([2, 1]), "lookback_months": one_of([3, 24])}
    return st.lists(with_keys(criteria, **keys), max_size=2)


@st.composite
def questions(draw, outcomes=FIRST_ONSETS | REPEATING):
    slice_months = draw(one_of([3, 1, 6]))
    ahead = draw(
        one_of(
            [
                {"prediction_months": 15, "buffer_months": 3},
                {"prediction_days": 30, "buffer_days": 0},
                {"prediction_months": 6, "buffer_months": 0},
                {"prediction_days": 182, "buffer_months": 3},
                {"prediction_months": 15, "buffer_days": 1},
            ]
        )
    )
    return {
        "outcome": draw(outcomes),
        "design": {},
        "windows": ahead
        | {
            "slice_months": slice_months,
            "observation_months": slice_months * draw(one_of([4, 1, 2])),
        },
        "eligibility": {
            "min_encounters": draw(one_of([5, 0, 1, 3])),
            "within_months": draw(one_of([24, 6])),
            "require": draw(prior(FREQUENT)),
            "exclude": draw(prior(RARE)),
        },
        "features": {"codes": draw(one_of(["icd10_category", "category", "full"]))},
    }


def study_of(question):
    return parse_study(as_document(tiny_onset_study() | question), None)


def new_event(rng, day, codes):
    system, code = rng.choice(codes)
    result = (None, None)
    if system == "LOINC":
        result = rng.choice(
            [(6.5, "%"), (6.4, "%"), (9, "%"), (48, "mmol/mol"), (7, None), (None, "%")]
        )
    setting = rng.choice(["inpatient", "emergency", "outpatient", "outpatient", None])
    # An end before the date is a code that was recorded after the discharge.
    end = rng.choice([None, date.max, *(day + timedelta(n) for n in (-2, 0, 0, 1, 29, 30))])
    return Event(day, system, code, *result, setting, end)


def crowd(seed, index, with_enrolment):
    """Patients whose every date lies on a month's boundary or a day from it."""
    rng = random.Random(seed)

    def near(anchor, offsets):
        return months(anchor, rng.choice(offsets)) + timedelta(rng.choice([-1, 0, 0, 1]))

    patients = []
    for number in range(250):
        days = [near(index, [*range(-27, 19, 3), -1, -2, -4, 1]) for _ in range(rng.randrange(24))]
        events = [new_event(rng, day, COMMON) for day in days + days[:3]]
        for codes, share in [(HEART_FAILURE, 0.6), (KIDNEY, 0.3), (HBA1C, 0.4)]:
            onset = near(index, [-30, -3, 0, 0, 1, 3, 3, 6, 15, 15])
            later = [near(onset, [1, 1, 6]) for _ in range(rng.randrange(5))]
            if rng.random() < share:
                events += [new_event(rng, day, codes) for day in [onset, onset, *later]]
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
        death = near(index, [0, 1, 4, 15]) if rng.random() < 0.15 else None
        patients.append(Patient(f"{number:03}", birth, death, events, periods))
    return patients


def as_records(engine, patients):
    def table(spec, rows):
        named = [dict(zip(spec.schema.names, row, strict=False)) for row in rows]
        rows = pa.Table.from_pylist(named, spec.schema)
        return spec.merge.apply(rows)[0] if spec.merge else rows

    frame = engine.spark.createDataFrame
    events = table(EVENTS, [(p.id, *event) for p in patients for event in p.events])
    periods = [(p.id, *period) for p in patients for period in p.periods or []]
    return Records(
        frame(table(PATIENTS, [(p.id, p.birth, "male", None, p.death) for p in patients])),
        frame(events),
        Codings(count_rows(events.select(["system", "code", "unit", "setting"]))),
        frame(table(ENROLMENT, periods)) if periods else None,
    )


def listed(engine, rows):
    table = pa.table(list(zip(*rows, strict=True)), ["patient_id", "index_date"])
    return ListedDates(engine.spark.createDataFrame(table))


def members_of(candidates):
    rows = candidates.frame.where(F.col("excluded").isNull()).toArrow().to_pylist()
    members = {(row["patient_id"], row["index_date"]): row for row in rows}
    assert len(members) == len(rows)
    return members


def counts_of(engine, records, members, study):
    if not members:
        return []
    cohort = listed(engine, members).rows
    tokens = engine.frame(token_table(records.codings, study.features))
    counts = slice_counts(cohort, records.events, study.windows, tokens, study.gap)
    return sorted(map(tuple, counts.collect()))


def for_many_crowds(engine, check, questions, share=1):
    index_days = one_of(AWKWARD_DAYS) | st.dates(date(2016, 1, 1), date(2017, 12, 31))
    examples = round(share * (40 if isinstance(engine, SailEngine) else 5))
    with_settings = settings(max_examples=examples, phases=[Phase.generate])
    with_settings(given(questions, index_days, st.integers(), st.booleans())(check))()


def assert_agrees(engine, records, candidates, question, asked):
    """`asked` holds each patient with each of their index dates. Returns the results."""
    expected = {
        (patient.id, day): (result, patient)
        for patient, day in asked
        if (result := reference.member(patient, day, question))
    }
    names, members = {groups.LOST: "lost", groups.CASE: "case"}, members_of(candidates)
    assert {
        key: (names.get(row["group"], "non-case"), row["follow_up_days"])
        for key, row in members.items()
    } == {key: result for key, (result, _) in expected.items()}
    assert all(row["label"] == (row["group"] == groups.CASE) for row in members.values())
    wanted = [
        row for (_, day), (_, p) in expected.items() for row in reference.counts(p, day, question)
    ]
    assert counts_of(engine, records, members, study_of(question)) == sorted(wanted)
    return {result for (result, _), _ in expected.values()}


def test_questions_on_calendar_dates(engine):
    results = set()

    def check(question, index, seed, with_enrolment):
        patients, days = (
            crowd(seed, index, with_enrolment),
            [index, months(index, 3)][: 1 + seed % 2],
        )
        records = as_records(engine, patients)
        candidates = designs.prospective(records, study_of(question), CalendarDates(days))
        asked = [(patient, day) for patient in patients for day in days]
        results.update(assert_agrees(engine, records, candidates, question, asked))

    for_many_crowds(engine, check, questions())
    assert results == {"case", "non-case", "lost"}


def test_questions_after_events(engine):
    results = set()

    def check(question, index, seed, without_enrolment):
        after = (FREQUENT + RARE)[seed % 4]
        question = question | {"design": {"after": after}}
        patients = crowd(seed, index, not without_enrolment)
        records, study = as_records(engine, patients), study_of(question)
        first, last = months(index, -18), months(index, 24)
        dates = ListedDates(
            engine.spark.createDataFrame(days_after(records, study.design.after).toArrow())
        )
        candidates = designs.prospective(
            records, study, dates, coverage=Coverage(first, last, last, None, 0, None)
        )
        asked = [
            (patient, day)
            for patient in patients
            for day in reference.days_after(patient, after)
            if reference.fits(day, question, first, last)
        ]
        results.update(assert_agrees(engine, records, candidates, question, asked))

    for_many_crowds(engine, check, questions(REPEATING | FIRST_ONSETS), share=0.6)
    assert results == {"case", "non-case", "lost"}


def test_case_control_cohort_and_counts(engine):
    labels = set()

    def check(question, index, seed, _):
        question = question | {"design": {"type": "case_control"}}
        patients, first_day, study = (
            crowd(seed, index, False),
            months(index, -24),
            study_of(question),
        )
        entries = [
            (p, *entry)
            for p in patients
            if (entry := reference.case_control_entry(p, first_day, question))
        ]
        records, far = as_records(engine, patients), date(2030, 1, 1)
        members = members_of(
            designs.case_control(records, study, Coverage(first_day, far, far, None, 0, None))
        )
        assert {key: row["label"] for key, row in members.items()} == {
            (p.id, day): label for p, day, label in entries
        }
        wanted = [
            row
            for patient, day, _ in entries
            for row in reference.counts(
                patient, day, question, reference.before_the_gap(day, question)
            )
        ]
        assert counts_of(engine, records, members, study) == sorted(wanted)
        labels.update(label for _, _, label in entries)

    for_many_crowds(engine, check, questions(FIRST_ONSETS), share=0.6)
    assert labels == {0, 1}


def test_events_from_the_index_date_on_change_no_member_and_no_feature(engine):
    sizes = []

    def check(question, index, seed, with_enrolment):
        patients, rng, study = (
            crowd(seed, index, with_enrolment),
            random.Random(seed),
            study_of(question),
        )
        days = {
            p.id: index if seed % 2 else months(index, rng.choice([-3, 0, 1])) for p in patients
        }
        dates = CalendarDates([index]) if seed % 2 else listed(engine, days.items())

        def with_another_future(patient):
            day = days[patient.id]
            future = [
                new_event(rng, day + timedelta(n), list(reference.CATEGORIES))
                for n in (0, 0, 0, 1, 99)
            ]
            return replace(patient, events=[e for e in patient.events if e.date < day] + future)

        records = as_records(engine, list(map(with_another_future, patients)))
        members = members_of(designs.prospective(records, study, dates, labelled=False))
        eligible = [p for p in patients if reference.eligible(p, days[p.id], question)]
        assert set(members) == {(p.id, days[p.id]) for p in eligible}
        wanted = [row for p in eligible for row in reference.counts(p, days[p.id], question)]
        assert counts_of(engine, records, members, study) == sorted(wanted)
        sizes.append(len(members))
        if members:
            cohort = listed(engine, members).rows
            tokens = engine.frame(token_table(records.codings, study.features))
            frames = FeatureFrames(study, tokens, study.gap, cohort, records.events)
            own = {p.id: reference.other_features(p, days[p.id], question) for p in eligible}
            for name in ("history", "values", "settings"):
                wanted = [(who, days[who], *row) for who in own for row in own[who][name]]
                assert Counter(map(tuple, frames[name].collect())) == Counter(wanted)

    for_many_crowds(engine, check, questions(), share=0.4)
    assert max(sizes) > 30


@given(st.lists(st.tuples(st.sampled_from("abc"), st.integers(-20, 20), st.integers(0, 6))))
def test_merged_enrolment_covers_the_same_days_without_touching(periods):
    def days(table):
        spans = [row.values() for row in table.to_pylist()]
        return [{(who, n) for n in range(a.toordinal(), b.toordinal() + 1)} for who, a, b in spans]

    columns = zip(*[(who, first, first + more) for who, first, more in periods], strict=True)
    table = pa.table(list(columns) or [[]] * 3, schema=ENROLMENT.schema)
    merged = days(ENROLMENT.merge.apply(table)[0])
    covered = set().union(*days(table))
    assert set().union(*merged) == covered
    assert len(merged) == sum((who, day - 1) not in covered for who, day in covered)


def test_days_are_counted_in_a_slice_of_ten_years(engine):
    days = engine.spark.range(7300).selectExpr("date_add(date'1965-01-01', int(id / 2)) day")
    assert days.agg(days_within(F.col("day"), 120)).collect()[0][0] == 3650
