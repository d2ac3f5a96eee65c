"""The two cohort designs, as transforms.

Each gives a row for every candidate. `excluded` holds the first rule that the candidate fails, and
`group` says what a member is; the attrition table counts both.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import reduce
from operator import or_
from typing import Literal

import pyarrow as pa
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from pipeline_lib.onset.cohorts.coverage import Coverage, add_months
from pipeline_lib.onset.cohorts.distinct_days import days_in_word, word_of
from pipeline_lib.onset.study import OnsetStudy
from pipeline_lib.runtime.expressions import tree_reduce
from pipeline_lib.sources.tables.events import CONCEPTS, STANDARD, SUSPECTED
from pipeline_lib.study.onset import Outcome
from pipeline_lib.terminology.codes import CONCEPT_IDS
from pipeline_lib.terminology.patterns import CodeSet

CASE = "cases"
NON_CASE = "non-cases followed to the end"
UNCONFIRMED = "non-cases with an unconfirmed outcome code"
DIED = "non-cases who died"
NOT_SEEN = "non-cases who were not seen again"
LOST = "lost to follow-up"
CONTROL = "controls"
ELIGIBLE = "eligible"
UNDATED = "an outcome code without a usable date"
Rules = dict[str, Column]


@dataclass(frozen=True)
class Records:
    patients: DataFrame
    events: DataFrame
    enrolment: DataFrame | None = None
    # The distinct codings that may be the outcome. Without them, the engine is asked for all.
    codes: pa.Table | None = None
    # Outcome codes without a day: `patient_id`, and `earliest` and `latest` if those are known.
    undated: DataFrame | None = None
    corrections: DataFrame | None = None  # see plausibility.py
    # Whose period of enrolment ends only because it was drawn around their last visit.
    ends_at_visit: Literal["nobody's", "some", "everyone's"] = "nobody's"
    # The last day of the coverage. An enrolment that lasts until then loses nobody.
    last_day: date | None = None

    def where(self, patients: Column) -> "Records":
        frames = {name: one for name, one in vars(self).items() if isinstance(one, DataFrame)}
        return replace(self, **{name: one.where(patients) for name, one in frames.items()})  # type: ignore[arg-type]


@dataclass(frozen=True)
class Candidates:
    frame: DataFrame
    rules: list[str]


def is_outcome(outcome: Outcome, codes: pa.Table) -> Column:
    """The patterns are matched with the distinct `codes` here, and the engine gets lists."""
    patterns, matches = CodeSet(outcome.codes), [F.lit(False)]
    for names in [["system", "code"], STANDARD, *([name] for name in CONCEPTS)]:
        if names[0] not in codes.column_names:
            continue
        found: dict[str, set[str]] = {}
        for *stated, code in zip(
            *codes.select(names).drop_null().to_pydict().values(), strict=True
        ):
            if patterns.matching(system := stated[0] if stated else CONCEPT_IDS, code):
                found.setdefault(system, set()).add(code)
        for system, listed in sorted(found.items()):
            among = F.col(names[-1]).isin(sorted(listed))
            matches.append(among & (F.col(names[0]) == system) if len(names) > 1 else among)
    matched = reduce(or_, matches)
    return matched & ~F.col(SUSPECTED) if SUSPECTED in codes.column_names else matched


def onsets(
    events: DataFrame, outcome: Outcome, codes: pa.Table | None, undated: DataFrame | None = None
) -> DataFrame:
    """A code with only a month or a year counts from its first day, and `onset_by` says by when."""
    if codes is None:
        codes = events.drop("patient_id", "date").distinct().toArrow()
    coded = events.where(is_outcome(outcome, codes)).select("patient_id", "date")
    coded = coded.withColumn("latest", F.col("date"))
    if undated is not None:
        coded = coded.unionByName(undated.withColumnRenamed("earliest", "date"))
    confirm = outcome.confirm
    confirming = F.get("days", confirm.encounters - 1)
    in_time = confirming < F.add_months(F.get("days", 0), confirm.within_months)
    return (
        coded.groupBy("patient_id")
        .agg(
            F.sort_array(F.array_distinct(F.collect_list("date"))).alias("days"),
            F.min("latest").alias("onset_by"),
            (F.count_if(F.col("date").isNull()) > 0).alias("undated"),
        )
        .withColumns({"onset": F.get("days", 0), "confirmed": ~_not(in_time)})
        .withColumn("confirmed_on", confirming)
        .drop("days")
    )


def prospective(
    records: Records, study: OnsetStudy, days: Sequence[date], labelled: bool = True
) -> Candidates:
    """Without `labelled`, nothing from the index date on is looked at: the scoring cohort."""
    each = [_on_one_day(records, study, day, labelled) for day in days]
    return Candidates(
        tree_reduce(DataFrame.unionByName, [one.frame for one in each]), each[0].rules
    )


def _on_one_day(records: Records, study: OnsetStudy, day: date, labelled: bool) -> Candidates:
    def at(months: int) -> Column:
        return F.lit(add_months(day, months))

    windows, eligibility, onset = study.windows, study.eligibility, F.col("onset")
    observed, counted = -windows.observation_months, -eligibility.within_months
    end = at(windows.prediction_months)
    activity = _activity(records.events, at(0), at(counted), at(observed))
    people = _people(records, study.outcome, activity).withColumn("index_date", at(0))
    if records.corrections is not None:
        # Only care before the index date may overturn a death.
        death = F.when(F.col("refuted_on") < at(0), F.col("later_death"))
        people = people.withColumn("death_date", death.otherwise(F.col("death_date")))
    rules = _age_rules(study) | {
        "dead before the index date": F.col("death_date") < at(0),
        f"fewer than {eligibility.min_encounters} encounters in {-counted} months": (
            F.coalesce("encounters", F.lit(0)) < eligibility.min_encounters
        ),
        "no event in the observation window": _not(F.col("observed") > 0),
    }
    if records.corrections is not None:
        rules["dead, with no usable date"] = F.col("undated_death")
    if records.enrolment is not None:
        begun = records.enrolment.where(F.col("start_date") <= at(observed))
        latest = begun.groupBy("patient_id").agg(F.max("end_date").alias("end_date"))
        people = people.join(latest, "patient_id", "left")
        enrolled = F.date_add("end_date", 1) >= at(0)
        if not labelled and records.ends_at_visit == "everyone's":
            enrolled = F.col("end_date").isNotNull()
        elif not labelled and records.ends_at_visit == "some":
            enrolled |= F.col("end_date") == F.col("last_seen")
        rules["not enrolled throughout the observation window"] = _not(enrolled)
    rules["onset before the index date"] = onset < at(0)
    if records.undated is not None:
        straddles = (onset < end) & (F.col("onset_by") >= end) & F.lit(labelled)
        rules[UNDATED] = F.col("undated") | straddles
    if not labelled:
        return _decide(people, rules, None)
    rules["onset in the buffer"] = onset < at(windows.buffer_months)
    return _decide(people, rules, *_result(records, study.outcome, end))


def _result(records: Records, outcome: Outcome, end: Column) -> tuple[Column, Column]:
    """A member's group, and the day before which they were followed: to a result, or a loss."""
    onset, death = F.col("onset"), F.col("death_date")
    is_case = (onset < end) & F.col("confirmed")
    result = F.when(is_case, CASE).when(onset < end, UNCONFIRMED).when(death < end, DIED)
    followed_until = (
        F.when(is_case, F.least(F.date_add("confirmed_on", 1), death))
        .when(onset < end, F.least(F.add_months(onset, outcome.confirm.within_months), death))
        .otherwise(F.least(end, death))
    )
    if records.enrolment is None:
        return result.when(F.col("last_seen") >= end, NON_CASE).otherwise(NOT_SEEN), followed_until
    left_on = F.date_add("end_date", 1)
    is_lost = left_on < followed_until
    if records.last_day:
        is_lost &= F.col("end_date") < F.lit(records.last_day)
    group = F.when(is_lost, LOST).otherwise(result.otherwise(NON_CASE))
    return group, F.when(is_lost, left_on).otherwise(followed_until)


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
    months, vague = (
        eligibility.within_months,
        F.col("undated") | (F.col("onset_by") > F.col("onset")),
    )
    rules = {
        "no events": F.col("index_date").isNull(),
        **({UNDATED: vague} if records.undated is not None else {}),
        "an outcome code that is never confirmed": ~F.col("confirmed"),
        f"never {eligibility.min_encounters} encounters in {months} months": (
            ~is_case & _not(F.col("runs") > 0)
        ),
        **_age_rules(study),
        "observation window starts before the records do": start < F.lit(coverage.start),
        "no event in the observation window": _not(F.col("observed") > 0),
    }
    group = F.when(is_case, CASE).otherwise(CONTROL)
    return _decide(people.join(activity, "patient_id", "left"), rules, group)


def _people(records: Records, outcome: Outcome, activity: DataFrame) -> DataFrame:
    """Everyone in either table, so that events with an unknown id are counted and not lost."""
    patients = records.patients.withColumn("listed", F.lit(True))
    if records.corrections is not None:
        patients = patients.join(records.corrections, "patient_id", "left")
        patients = patients.withColumn("birth_date", F.coalesce("earlier_birth", "birth_date"))
    first_codes = onsets(records.events, outcome, records.codes, records.undated)
    return patients.join(activity, "patient_id", "full").join(first_codes, "patient_id", "left")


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


def _decide(
    people: DataFrame, rules: Rules, group: Column | None, followed_until: Column | None = None
) -> Candidates:
    """Without a `group` there are no labels."""
    excluded = F.coalesce(*[F.when(fails, rule) for rule, fails in rules.items()])
    label = F.lit(None) if group is None else group == CASE
    days = F.lit(None) if followed_until is None else F.datediff(followed_until, "index_date")
    frame = people.select(
        "patient_id",
        "index_date",
        label.cast("int").alias("label"),
        _age().alias("age"),
        "sex",
        "race",
        F.col("observed").cast("int").alias("encounters"),
        (F.lit(ELIGIBLE) if group is None else group).alias("group"),
        days.cast("int").alias("follow_up_days"),
        excluded.alias("excluded"),
    )
    return Candidates(frame, list(rules))
