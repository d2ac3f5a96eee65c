"""The rules that decide, from what came before an index date, who may be in a cohort."""

from collections.abc import Mapping

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from pipeline_lib.onset.cohorts.distinct_days import days_in_word, word_of
from pipeline_lib.onset.cohorts.index_dates import KEYS, IndexDates, shifted
from pipeline_lib.onset.cohorts.records import Records
from pipeline_lib.onset.question import exclusion_names
from pipeline_lib.onset.study import OnsetStudy
from pipeline_lib.runtime.expressions import is_not
from pipeline_lib.study.onset import Eligibility
from pipeline_lib.study.spans import Span

# The name of each rule, and the condition under which it excludes. The first that does counts.
Rules = list[tuple[str, Column]]


def age() -> Column:
    def as_number(name: str) -> Column:
        return F.year(name) * 10_000 + F.month(name) * 100 + F.dayofmonth(name)

    return F.floor((as_number("index_date") - as_number("birth_date")) / 10_000).cast("int")


def age_rules(eligibility: Eligibility) -> Rules:
    youngest, oldest = eligibility.min_age, eligibility.max_age
    return [
        ("no birth date", F.col("birth_date").isNull()),
        (f"not aged {youngest}-{oldest}", ~age().between(youngest, oldest)),
    ]


def recent_activity(events: DataFrame, index: IndexDates, study: OnsetStudy) -> DataFrame:
    """In one pass: the last encounter, and those that count for eligibility and for features."""
    return index.aggregate(
        events.select("patient_id", "date"),
        _activity,
        counted_from=-Span(study.eligibility.within_months),
        observed_from=-study.windows.observation,
    )


def _activity(events: DataFrame, keys: list[str], days: Mapping[str, Column]) -> DataFrame:
    day, counted, observed = F.col("date"), days["counted_from"], days["observed_from"]
    recent = (day >= F.least(counted, observed)) & (day < days["index_date"])
    return (
        events.groupBy(*keys, F.when(recent, word_of(day)).alias("word"))
        .agg(
            F.max(day).alias("last_seen"),
            days_in_word(day, recent & (day >= counted)).alias("encounters"),
            days_in_word(day, recent & (day >= observed)).alias("observed"),
        )
        .groupBy(*keys)
        .agg(
            F.max("last_seen").alias("last_seen"),
            F.sum("encounters").alias("encounters"),
            F.sum("observed").alias("observed"),
        )
    )


def with_enrolment(
    people: DataFrame, records: Records, index: IndexDates, study: OnsetStudy, labelled: bool
) -> tuple[DataFrame, Rules]:
    """Adds `enrolled_to`: the end of the period that holds the observation window's start."""
    if records.enrolment is None:
        return people, []
    periods = index.pair(records.enrolment, observed_from=-study.windows.observation)
    begun = periods.where(F.col("start_date") <= F.col("observed_from"))
    latest = begun.groupBy(*KEYS).agg(F.max("end_date").alias("enrolled_to"))
    enrolled = F.date_add("enrolled_to", 1) >= F.col("index_date")
    if not labelled and records.ends_at_visit == "everyone's":
        enrolled = F.col("enrolled_to").isNotNull()
    elif not labelled and records.ends_at_visit == "some":
        enrolled |= F.col("enrolled_to") == F.col("last_seen")
    rule = "not enrolled throughout the observation window"
    return people.join(latest, KEYS, "left"), [(rule, is_not(enrolled))]


def with_prior_events(
    people: DataFrame, records: Records, index: IndexDates, eligibility: Eligibility, gap: Span
) -> tuple[DataFrame, Rules]:
    """For `require` and `exclude`. They look back from `gap` before the index date."""
    if not (criteria := [*eligibility.require, *eligibility.exclude]):
        return people, []
    day, counts, rules = F.col("date"), [], []
    for at, (criterion, name) in enumerate(
        zip(criteria, exclusion_names(eligibility), strict=True)
    ):
        counted = F.col(f"match{at}")
        if criterion.lookback_months:
            counted &= day >= shifted(-(gap + Span(criterion.lookback_months)))
        days = F.array_distinct(F.collect_list(F.when(counted, day)))
        counts.append(F.size(days).alias(f"prior{at}"))
        is_met = F.col(f"prior{at}") >= criterion.min_encounters
        rules.append((name, is_not(is_met) if at < len(eligibility.require) else is_met))
    earlier = index.pair(records.matches(criteria)).where(F.col("latest") < shifted(-gap))
    return people.join(earlier.groupBy(*KEYS).agg(*counts), KEYS, "left"), rules
