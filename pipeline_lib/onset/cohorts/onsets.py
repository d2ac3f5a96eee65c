"""When each patient has the outcome, and what follows from that for a member of a cohort."""

from operator import or_

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from pipeline_lib.onset.cohorts.groups import CASE, DIED, LOST, NON_CASE, NOT_SEEN, UNCONFIRMED
from pipeline_lib.onset.cohorts.index_dates import KEYS, IndexDates
from pipeline_lib.onset.cohorts.records import Records
from pipeline_lib.runtime.expressions import greatest, least, tree_reduce
from pipeline_lib.study.onset import Branch, Outcome


def first_onsets(records: Records, outcome: Outcome) -> DataFrame:
    """A row for each patient who has ever had the outcome."""
    return _onsets(_matches(records, outcome), outcome, ["patient_id"])


def next_onsets(records: Records, outcome: Outcome, index: IndexDates) -> DataFrame:
    """For an outcome that repeats: a row for each index date from which on there is a match."""
    day = F.col("index_date")
    later = index.pair(_matches(records, outcome)).where(F.coalesce("latest", day) >= day)
    # What is coded after a discharge still belongs to that stay, and is no new one.
    new_visits = {
        f"match{at}": F.col(f"match{at}") & (F.coalesce("end_date", day) >= day)
        for at, branch in enumerate(_branches(outcome))
        if branch.setting
    }
    return _onsets(later.withColumns(new_visits) if new_visits else later, outcome, KEYS)


def _branches(outcome: Outcome) -> list[Branch]:
    """Those of events, and then death."""
    deaths = [branch for branch in outcome.branches if branch.death]
    return [branch for branch in outcome.branches if not branch.death] + deaths[:1]


def _matches(records: Records, outcome: Outcome) -> DataFrame:
    branches = _branches(outcome)
    coded = [branch for branch in branches if not branch.death]
    if coded == branches:
        return records.matches(coded)
    patients, death = records.patients, F.col("death_date")
    if records.corrections is not None:
        patients = patients.join(records.corrections, "patient_id", "left")
        death = F.when(F.col("refuted_on").isNull(), death).otherwise(F.col("later_death"))
    deaths = patients.where(death.isNotNull()).select(
        "patient_id",
        *(death.alias(name) for name in ("date", "latest", "end_date")),
        *(F.lit(branch.death).alias(f"match{at}") for at, branch in enumerate(branches)),
    )
    if not coded:
        return deaths
    return records.matches(coded).withColumn(f"match{len(coded)}", F.lit(False)).unionByName(deaths)


def _onsets(matches: DataFrame, outcome: Outcome, keys: list[str]) -> DataFrame:
    """Each branch's `onset<n>` and, if it is confirmed, `confirmed_on<n>`. `onset` is the earliest.

    A code with only a month or a year counts from its first day, and `onset_by` says by when.
    """
    flags, days, columns = [], [], dict[str, Column]()
    for at, branch in enumerate(_branches(outcome)):
        flags.append(flag := F.col(f"match{at}"))
        matched = F.collect_list(F.when(flag, F.col("date")))
        days.append(F.sort_array(F.array_distinct(matched)).alias(f"days{at}"))
        onset, confirming = (F.get(f"days{at}", n) for n in (0, branch.confirm.encounters - 1))
        in_time = confirming < F.add_months(onset, branch.confirm.within_months)
        columns |= {f"onset{at}": onset, f"confirmed_on{at}": F.when(in_time, confirming)}
    numbers = range(len(flags))
    return (
        matches.where(tree_reduce(or_, flags))
        .groupBy(*keys)
        .agg(
            *days,
            F.min("latest").alias("onset_by"),
            (F.count_if(F.col("date").isNull()) > 0).alias("undated"),
        )
        .withColumns(columns)
        .withColumn("onset", least([F.col(f"onset{at}") for at in numbers]))
        .withColumn("confirmed", least([F.col(f"confirmed_on{at}") for at in numbers]).isNotNull())
        .drop(*(f"days{at}" for at in numbers))
    )


def result_of(records: Records, outcome: Outcome, end: Column) -> tuple[Column, Column]:
    """A member's group, and the day before which they were followed: to a result, or a loss."""
    confirmations, deadlines, death = [], [], F.col("death_date")
    for at, branch in enumerate(_branches(outcome)):
        onset = F.col(f"onset{at}")
        confirmations.append(F.when(onset < end, F.col(f"confirmed_on{at}")))
        deadline = F.add_months(onset, branch.confirm.within_months)
        deadlines.append(F.when(onset < end, deadline).otherwise(end))
    confirmed_on = least(confirmations)
    result = F.when(confirmed_on.isNotNull(), CASE)
    result = result.when(F.col("onset") < end, UNCONFIRMED).when(death < end, DIED)
    followed_until = F.least(F.coalesce(F.date_add(confirmed_on, 1), greatest(deadlines)), death)
    if records.enrolment is None:
        return result.when(F.col("last_seen") >= end, NON_CASE).otherwise(NOT_SEEN), followed_until
    left_on = F.date_add("enrolled_to", 1)
    is_lost = left_on < followed_until
    if records.last_day:
        is_lost &= F.col("enrolled_to") < F.lit(records.last_day)
    group = F.when(is_lost, LOST).otherwise(result.otherwise(NON_CASE))
    return group, F.when(is_lost, left_on).otherwise(followed_until)
