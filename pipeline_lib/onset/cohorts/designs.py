"""The cohort designs, as transforms.

Each gives a row for every candidate. `excluded` holds the first rule that the candidate fails, and
`group` says what a member is; the attrition table counts both.
"""

from dataclasses import dataclass
from operator import or_

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from pipeline_lib.onset.cohorts.coverage import DAY, Coverage
from pipeline_lib.onset.cohorts.eligibility import (
    Rules,
    age,
    age_rules,
    recent_activity,
    with_enrolment,
    with_prior_events,
)
from pipeline_lib.onset.cohorts.groups import CASE, CONTROL, ELIGIBLE
from pipeline_lib.onset.cohorts.index_dates import KEYS, IndexDates, ListedDates, shifted
from pipeline_lib.onset.cohorts.onsets import first_onsets, next_onsets, result_of
from pipeline_lib.onset.cohorts.records import Records
from pipeline_lib.onset.study import OnsetStudy
from pipeline_lib.runtime.expressions import is_not, tree_reduce
from pipeline_lib.study.onset import Eligibility
from pipeline_lib.study.spans import Span

UNDATED = "an outcome code without a usable date"
UNKNOWN_PATIENT = "has events but is not among the patients"
UNKNOWN_MEMBER = "not among the patients"
DEAD = "dead before the index date"
EARLIER_ONSET, ONSET_IN_BUFFER = "onset before the index date", "onset in the buffer"


@dataclass(frozen=True)
class Candidates:
    frame: DataFrame
    rules: list[str]


def prospective(
    records: Records,
    study: OnsetStudy,
    index: IndexDates,
    labelled: bool = True,
    coverage: Coverage | None = None,
) -> Candidates:
    """Without `labelled`, nothing from the index date on is looked at: the scoring cohort.

    With a `coverage`, index dates whose windows it does not hold are excluded.
    """
    eligibility, day = study.eligibility, F.col("index_date")
    people = index.candidates(_patients(records), recent_activity(records.events, index, study))
    if records.corrections is not None:
        people = _with_deaths_set_right(people)
    people, enrolment_rules = with_enrolment(people, records, index, study, labelled)
    people, prior_rules = with_prior_events(people, records, index, eligibility, Span())

    rules: Rules = [
        (UNKNOWN_MEMBER if study.design.cohort else UNKNOWN_PATIENT, F.col("listed").isNull()),
        *(_coverage_rules(coverage, study, labelled) if coverage else []),
        *age_rules(eligibility),
        (DEAD, F.col("death_date") < day),
        (
            f"fewer than {_encounters(eligibility)}",
            F.coalesce("encounters", F.lit(0)) < eligibility.min_encounters,
        ),
        ("no event in the observation window", is_not(F.col("observed") > 0)),
    ]
    if records.corrections is not None:
        rules.append(("dead, with no usable date", F.col("undated_death")))
    rules += enrolment_rules + prior_rules
    return _with_outcome(people, rules, records, study, index, labelled)


def followed(records: Records, study: OnsetStudy, scored: ListedDates) -> Candidates:
    """Those who were scored. They were eligible then, so the care before is not looked at again."""
    people = scored.rows.join(_patients(records), "patient_id", "left")
    people = people.withColumns(
        {"last_seen": F.lit(None).cast("date"), "observed": F.lit(None).cast("int")}
    )
    if records.corrections is not None:
        people = _with_deaths_set_right(people)
    people, enrolment_rules = with_enrolment(people, records, scored, study, labelled=True)
    rules: Rules = [
        (UNKNOWN_MEMBER, F.col("listed").isNull()),
        (DEAD, F.col("death_date") < F.col("index_date")),
        *enrolment_rules,
    ]
    return _with_outcome(people, rules, records, study, scored, labelled=True)


def _with_deaths_set_right(people: DataFrame) -> DataFrame:
    """Only care before the index date may overturn a death."""
    death = F.when(F.col("refuted_on") < F.col("index_date"), F.col("later_death"))
    return people.withColumn("death_date", death.otherwise(F.col("death_date")))


def _with_outcome(
    people: DataFrame,
    rules: Rules,
    records: Records,
    study: OnsetStudy,
    index: IndexDates,
    labelled: bool,
) -> Candidates:
    windows, outcome = study.windows, study.outcome
    day, onset, end = F.col("index_date"), F.col("onset"), shifted(windows.prediction)
    if not outcome.repeats:
        people = people.join(first_onsets(records, outcome), "patient_id", "left")
        rules.append((EARLIER_ONSET, onset < day))
    elif labelled:
        people = people.join(next_onsets(records, outcome, index), KEYS, "left")
    if records.undated is not None and (labelled or not outcome.repeats):
        straddles = (onset < day) | ((onset < end) & (F.col("onset_by") >= end) & F.lit(labelled))
        rules.append((UNDATED, F.col("undated") | straddles))
    if not labelled:
        return _decide(people, rules, None)
    rules.append((ONSET_IN_BUFFER, onset < shifted(windows.buffer)))
    return _decide(people, rules, *result_of(records, outcome, end))


def _coverage_rules(coverage: Coverage, study: OnsetStudy, labelled: bool) -> Rules:
    start = shifted(-study.windows.observation)
    end = shifted(study.follow_up if labelled else Span())
    outside = start < F.lit(coverage.start)
    if labelled:  # scoring checks its own day
        outside |= end > F.lit(coverage.end + DAY)
    thin = [(start < F.lit(after)) & (end > F.lit(first)) for first, after in coverage.thin_spans]
    return [
        ("windows reach outside the coverage", outside),
        *([("windows hold a month with too few events", tree_reduce(or_, thin))] if thin else []),
    ]


def case_control(records: Records, study: OnsetStudy, coverage: Coverage) -> Candidates:
    """A case is indexed at the onset, and a control at the last encounter."""
    windows, eligibility, day = study.windows, study.eligibility, F.col("date")
    plausible = day <= F.lit(coverage.last_plausible)
    is_case = F.col("onset").isNotNull()
    last_seen = records.events.groupBy("patient_id").agg(
        F.max(F.when(plausible, day)).alias("last_seen")
    )
    people = (
        _patients(records)
        .join(last_seen, "patient_id", "full")
        .join(first_onsets(records, study.outcome), "patient_id", "left")
        .withColumn("index_date", F.coalesce("onset", "last_seen"))
    )
    index = ListedDates(people.select(*KEYS))

    in_order = Window.partitionBy("patient_id").orderBy("date")
    nth_next = F.lead("date", max(eligibility.min_encounters - 1, 0)).over(in_order)
    encounters = records.events.where(plausible).select("patient_id", "date").distinct()
    start = -(windows.prediction + windows.observation)
    activity = (
        index.pair(
            encounters.withColumn("nth_next", nth_next), start=start, end=-windows.prediction
        )
        .groupBy("patient_id")
        .agg(
            F.count_if(F.col("nth_next") < F.add_months(day, eligibility.within_months)).alias(
                "runs"
            ),
            F.count_if((day >= F.col("start")) & (day < F.col("end"))).alias("observed"),
        )
    )
    people, prior_rules = with_prior_events(people, records, index, eligibility, windows.prediction)
    is_vague = F.col("undated") | (F.col("onset_by") > F.col("onset"))
    rules: Rules = [
        ("no events", F.col("index_date").isNull()),
        *([(UNDATED, is_vague)] if records.undated is not None else []),
        ("an outcome code that is never confirmed", ~F.col("confirmed")),
        (
            f"never {_encounters(eligibility)}",
            ~is_case & is_not(F.col("runs") > 0),
        ),
        (UNKNOWN_PATIENT, F.col("listed").isNull()),
        *age_rules(eligibility),
        ("observation window starts before the records do", shifted(start) < F.lit(coverage.start)),
        ("no event in the observation window", is_not(F.col("observed") > 0)),
        *prior_rules,
    ]
    group = F.when(is_case, CASE).otherwise(CONTROL)
    return _decide(people.join(activity, "patient_id", "left"), rules, group)


def _encounters(eligibility: Eligibility) -> str:
    return f"{eligibility.min_encounters} encounters in {eligibility.within_months} months"


def _patients(records: Records) -> DataFrame:
    patients = records.patients.withColumn("listed", F.lit(True))
    if records.corrections is None:
        return patients
    patients = patients.join(records.corrections, "patient_id", "left")
    return patients.withColumn("birth_date", F.coalesce("earlier_birth", "birth_date"))


def _decide(
    people: DataFrame, rules: Rules, group: Column | None, followed_until: Column | None = None
) -> Candidates:
    """Without a `group` there are no labels."""
    excluded = F.coalesce(*[F.when(fails, rule) for rule, fails in rules])
    label = F.lit(None) if group is None else group == CASE
    days = F.lit(None) if followed_until is None else F.datediff(followed_until, "index_date")
    frame = people.select(
        "patient_id",
        "index_date",
        label.cast("int").alias("label"),
        age().alias("age"),
        "sex",
        "race",
        F.col("observed").cast("int").alias("encounters"),
        (F.lit(ELIGIBLE) if group is None else group).alias("group"),
        days.cast("int").alias("follow_up_days"),
        excluded.alias("excluded"),
    )
    return Candidates(frame, list(dict(rules)))
