"""The two cohort designs, as transforms.

Each gives a row for every candidate. `excluded` holds the first rule that the candidate fails, and
`group` says what a member is; the attrition table counts both.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from functools import reduce
from operator import or_

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from pipeline_lib.onset.calendar import Coverage, add_months
from pipeline_lib.onset.days import days_in_word, word_of
from pipeline_lib.sources.events import CONCEPTS
from pipeline_lib.study.codes import CONCEPT_IDS
from pipeline_lib.study.onset import OnsetStudy, Outcome

CASE = "cases"
NON_CASE = "non-cases followed to the end"
UNCONFIRMED = "non-cases with an unconfirmed outcome code"
DIED = "non-cases who died"
LEFT = "non-cases who left or were not seen again"
CONTROL = "controls"
ELIGIBLE = "eligible"
Rules = dict[str, Column]


@dataclass(frozen=True)
class Records:
    patients: DataFrame
    events: DataFrame
    enrolment: DataFrame | None = None

    def where(self, patients: Column) -> "Records":
        frames = {name: frame for name, frame in vars(self).items() if frame is not None}
        return Records(**{name: frame.where(patients) for name, frame in frames.items()})


@dataclass(frozen=True)
class Candidates:
    frame: DataFrame
    rules: list[str]


def is_outcome(outcome: Outcome, columns: list[str]) -> Column:
    matches = []
    for system, patterns in outcome.codes.items():
        whole = [pattern for pattern in patterns if not pattern.endswith("*")]
        tests = [F.col("code").startswith(p[:-1]) for p in patterns if p.endswith("*")]
        tests += [F.col("code").isin(whole)] if whole else []
        matches.append((F.col("system") == system) & reduce(or_, tests))
        if system == CONCEPT_IDS:
            matches += [F.col(name).isin(whole) for name in CONCEPTS if name in columns]
    return reduce(or_, matches)


def onsets(events: DataFrame, outcome: Outcome) -> DataFrame:
    confirm = outcome.confirm
    confirming = F.get("days", confirm.encounters - 1)
    in_time = confirming < F.add_months(F.get("days", 0), confirm.within_months)
    return (
        events.where(is_outcome(outcome, events.columns))
        .groupBy("patient_id")
        .agg(F.sort_array(F.array_distinct(F.collect_list("date"))).alias("days"))
        .select("patient_id", F.get("days", 0).alias("onset"), (~_not(in_time)).alias("confirmed"))
    )


def prospective(
    records: Records, study: OnsetStudy, days: Sequence[date], labelled: bool = True
) -> Candidates:
    """Without `labelled`, nothing from the index date on is looked at: the scoring cohort."""
    each = [_on_one_day(records, study, day, labelled) for day in days]
    return Candidates(reduce(DataFrame.unionByName, [one.frame for one in each]), each[0].rules)


def _on_one_day(records: Records, study: OnsetStudy, day: date, labelled: bool) -> Candidates:
    def at(months: int) -> Column:
        return F.lit(add_months(day, months))

    windows, eligibility, onset = study.windows, study.eligibility, F.col("onset")
    observed, counted = -windows.observation_months, -eligibility.within_months
    end = at(windows.prediction_months)
    activity = _activity(records.events, at(0), at(counted), at(observed))
    people = _people(records, study.outcome, activity).withColumn("index_date", at(0))
    rules = _age_rules(study) | {
        "dead before the index date": F.col("death_date") < at(0),
        f"fewer than {eligibility.min_encounters} encounters in {-counted} months": (
            F.coalesce("encounters", F.lit(0)) < eligibility.min_encounters
        ),
        "no event in the observation window": _not(F.col("observed") > 0),
    }
    stayed = F.col("last_seen") >= end
    if records.enrolment is not None:
        spanning = records.enrolment.where(
            (F.col("start_date") <= at(observed)) & (F.date_add("end_date", 1) >= at(0))
        )
        people = people.join(spanning, "patient_id", "left")
        rules["not enrolled throughout the observation window"] = F.col("end_date").isNull()
        stayed = F.date_add("end_date", 1) >= end
    rules["onset before the index date"] = onset < at(0)
    if not labelled:
        return _decide(people, rules, F.lit(ELIGIBLE), F.lit(None))
    rules["onset in the buffer"] = onset < at(windows.buffer_months)
    is_case = (onset < end) & F.col("confirmed")
    group = (
        F.when(is_case, CASE)
        .when(onset < end, UNCONFIRMED)
        .when(F.col("death_date") < end, DIED)
        .when(stayed, NON_CASE)
        .otherwise(LEFT)
    )
    return _decide(people, rules, group, F.coalesce(is_case, F.lit(False)))


def _activity(events: DataFrame, end: Column, counted: Column, observed: Column) -> DataFrame:
    """In one pass: the last encounter, and the encounters from each of two days up to `end`."""
    day = F.col("date")
    recent = (day >= F.least(counted, observed)) & (day < end)
    return (
        events.groupBy("patient_id", F.when(recent, word_of(day)).alias("word"))
        .agg(
            F.max(day).alias("last_seen"),
            days_in_word(day, recent & (day >= counted)).alias("encounters"),
            days_in_word(day, recent & (day >= observed)).alias("observed"),
        )
        .groupBy("patient_id")
        .agg(
            F.max("last_seen").alias("last_seen"),
            F.sum("encounters").alias("encounters"),
            F.sum("observed").alias("observed"),
        )
    )


def case_control(records: Records, study: OnsetStudy, coverage: Coverage) -> Candidates:
    windows, eligibility = study.windows, study.eligibility
    plausible = F.col("date") <= F.lit(coverage.last_plausible)
    is_case = F.col("onset").isNotNull()
    last_seen = F.max(F.when(plausible, F.col("date"))).alias("last_seen")
    people = _people(records, study.outcome, records.events.groupBy("patient_id").agg(last_seen))
    people = people.withColumn("index_date", F.coalesce("onset", "last_seen"))

    start = F.add_months("index_date", -windows.prediction_months - windows.observation_months)
    end = F.add_months("index_date", -windows.prediction_months)
    in_order = Window.partitionBy("patient_id").orderBy("date")
    nth_next = F.lead("date", max(eligibility.min_encounters - 1, 0)).over(in_order)
    close = F.col("nth_next") < F.add_months("date", eligibility.within_months)
    activity = (
        records.events.where(plausible)
        .select("patient_id", "date")
        .distinct()
        .withColumn("nth_next", nth_next)
        .join(people.select("patient_id", start.alias("start"), end.alias("end")), "patient_id")
        .groupBy("patient_id")
        .agg(
            F.count_if(close).alias("runs"),
            F.count_if((F.col("date") >= F.col("start")) & (F.col("date") < F.col("end"))).alias(
                "observed"
            ),
        )
    )
    months = eligibility.within_months
    rules = {
        "no events": F.col("index_date").isNull(),
        "an outcome code that is never confirmed": ~F.col("confirmed"),
        f"never {eligibility.min_encounters} encounters in {months} months": (
            ~is_case & _not(F.col("runs") > 0)
        ),
        **_age_rules(study),
        "observation window starts before the records do": start < F.lit(coverage.start),
        "no event in the observation window": _not(F.col("observed") > 0),
    }
    group = F.when(is_case, CASE).otherwise(CONTROL)
    return _decide(people.join(activity, "patient_id", "left"), rules, group, is_case)


def _people(records: Records, outcome: Outcome, activity: DataFrame) -> DataFrame:
    """Everyone in either table, so that events with an unknown id are counted and not lost."""
    return (
        records.patients.withColumn("listed", F.lit(True))
        .join(activity, "patient_id", "full")
        .join(onsets(records.events, outcome), "patient_id", "left")
    )


def _age() -> Column:
    def as_number(name: str) -> Column:
        return F.year(name) * 10_000 + F.month(name) * 100 + F.dayofmonth(name)

    return F.floor((as_number("index_date") - as_number("birth_date")) / 10_000).cast("int")


def _age_rules(study: OnsetStudy) -> Rules:
    youngest, oldest = study.eligibility.min_age, study.eligibility.max_age
    return {
        "has events but is not among the patients": F.col("listed").isNull(),
        "no birth date": F.col("birth_date").isNull(),
        f"not aged {youngest}-{oldest}": ~_age().between(youngest, oldest),
    }


def _not(condition: Column) -> Column:
    """True where the condition is false or, for want of a row to test, null."""
    return ~F.coalesce(condition, F.lit(False))


def _decide(people: DataFrame, rules: Rules, group: Column, label: Column) -> Candidates:
    excluded = F.coalesce(*[F.when(fails, rule) for rule, fails in rules.items()])
    frame = people.select(
        "patient_id",
        "index_date",
        label.cast("int").alias("label"),
        _age().alias("age"),
        "sex",
        "race",
        F.col("observed").cast("int").alias("encounters"),
        group.alias("group"),
        excluded.alias("excluded"),
    )
    return Candidates(frame, list(rules))
