"""Holds the patients against their events: unknown ids, late births, and care after a death."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.dataset import Dataset

from pipeline_lib.errors import InputError
from pipeline_lib.readers.dates import REAL_YEARS, has_short_years
from pipeline_lib.readers.values import rebatched, to_mask
from pipeline_lib.sources.ingest.cleaning import DROPPED, KEPT, CleanedSource
from pipeline_lib.sources.ingest.row_counts import FEW_ROWS, tolerable
from pipeline_lib.sources.tables.events import SEEN
from pipeline_lib.sources.tables.merge import real_deaths
from pipeline_lib.sources.validation import schema
from pipeline_lib.study.base import Population
from pipeline_lib.study.spans import add_months

# Care begins before a birth, and results and bills go on for a while after a death.
YEAR = timedelta(days=366)
SETTLING = timedelta(days=60)
DAYS_OF_CARE = 3
# So many events of unknown patients stop the build if they are most of their file.
UNKNOWN_IN_A_SMALL_FILE = 5
# From the day after `refuted_on`, a patient's death date gives way to `later_death`.
CORRECTIONS = schema(
    patient_id="str",
    earlier_birth="date32",
    refuted_on="date32",
    later_death="date32",
    undated_death="bool",
)


@dataclass(frozen=True)
class PatientReview:
    corrections: pa.Table
    counts: dict[str, int]  # of patients, by what is implausible about them


def review_patients(
    people: pa.Table, patients: CleanedSource, events: CleanedSource, population: Population
) -> PatientReview:
    """`people` has a row for each patient, and `patients` the rows that were merged into those."""
    limit = population.max_dropped
    dropped = patients.outputs[DROPPED].to_table(["patient_id", "reason"])
    last_days = _last_days(people, dropped["patient_id"], events.outputs[SEEN], limit)
    unborn = people.filter(_years_after(people["birth_date"], last_days))
    # 11-MAR-25 is 1925 for someone whose records end in 2019.
    births = unborn if has_short_years(population.date_format) else unborn.slice(0, 0)
    late, rows = len(unborn) - len(births), patients.outputs[KEPT].to_table()
    if not tolerable(late, len(people) - late, limit):
        raise InputError(
            f"{late:,} of {len(people):,} patients have a birth_date after all of their records, "
            f"in years up to {pc.max(unborn['birth_date']).as_py().year}. A year of two digits may "
            "have been put in the wrong century. Mend the column, or raise `max_dropped`."
        )
    deaths = refuted_deaths(people, last_days, rows, events.outputs[KEPT])
    if not tolerable(len(deaths), len(people) - len(deaths), limit):
        raise InputError(
            f"{len(deaths):,} of {len(people):,} patients have over a year of care after their "
            "death_date. Check that column, and map `death_date: null` if it holds something else."
        )
    corrections = {row["patient_id"]: row for row in deaths.to_pylist()}
    for row in births.to_pylist():
        earlier = add_months(row["birth_date"], -1200)
        corrections.setdefault(row["patient_id"], row)["earlier_birth"] = earlier
    # The patient's other rows would pass for those of someone alive.
    died = dropped.filter(pc.field("reason") == "unreadable death_date")["patient_id"]
    alive = people.filter(
        pc.field("death_date").is_null() & pc.field("patient_id").isin(died.combine_chunks())
    )
    for row in alive.to_pylist():
        corrections.setdefault(row["patient_id"], row)["undated_death"] = True
    return PatientReview(
        pa.Table.from_pylist(list(corrections.values()), CORRECTIONS),
        {"born after their records": late, "with years of care after a death date": len(deaths)},
    )


def _years_after(later: pa.ChunkedArray, earlier: pa.ChunkedArray) -> np.ndarray:
    return to_mask(pc.greater(pc.days_between(earlier, later), YEAR.days))


def _last_days(people: pa.Table, dropped: pa.ChunkedArray, seen: Dataset, limit: float) -> pa.Array:
    """Of each of the people. On the way, each file's events of unknown patients are counted."""
    known = pa.concat_arrays([people["patient_id"].combine_chunks(), dropped.combine_chunks()])
    never = np.iinfo(np.int32).min
    last = np.full(len(known), never, np.int32)
    events: dict[bool, Counter[str]] = {True: Counter(), False: Counter()}
    # Each look-up hashes all the known ids, so it has to be for more rows than that.
    for rows in rebatched(map(pa.table, seen.to_batches()), 4 * len(known) + 100_000):
        at = pc.index_in(rows["patient_id"], known)
        found = to_mask(at.is_valid())
        days = rows["last_day"].cast(pa.int32()).fill_null(never).to_numpy()
        np.maximum.at(last, at.drop_null().to_numpy(), days[found])
        files = pa.table({"part": rows["part"], "known": found, "events": rows["events"]})
        for row in files.group_by(["part", "known"]).aggregate([("events", "sum")]).to_pylist():
            events[row["known"]][row["part"]] += row["events_sum"]
    for file, unknown in sorted(events[False].items()):
        others = events[True][file]
        many = unknown > FEW_ROWS or (unknown > others and unknown >= UNKNOWN_IN_A_SMALL_FILE)
        if many and unknown > limit * (unknown + others):
            raise InputError(
                f"{file}: {unknown:,} of its {unknown + others:,} events are of ids that are not "
                "among the patients. Look for a missing patients file, or for a patient_id spelt "
                "another way, as with lost zeros. If it is meant, raise `max_dropped`."
            )
    return pa.array(last, mask=last == never).cast(pa.date32())[: len(people)]


def refuted_deaths(
    people: pa.Table, last_days: pa.Array, rows: pa.Table, events: Dataset
) -> pa.Table:
    """Corrections for those with years of care after their death date. `rows` may have others."""
    suspects = people.filter(_years_after(last_days, people["death_date"]))["patient_id"]
    if not len(suspects):
        return CORRECTIONS.empty_table()
    theirs = pc.field("patient_id").isin(suspects.combine_chunks())
    rows = rows.filter(theirs)
    deaths = _days_of(rows["patient_id"], real_deaths(rows))
    care = events.to_table(["patient_id", "date"], theirs).group_by(["patient_id", "date"])
    found = []
    for patient, days in _days_of(*care.aggregate([]).columns).items():
        if refuted_on := _refuted_on(deaths[patient][0], days):
            standing = (death for death in deaths[patient] if not _refuted_on(death, days))
            later = next(standing, None)
            found.append({"patient_id": patient, "refuted_on": refuted_on, "later_death": later})
    return pa.Table.from_pylist(found, CORRECTIONS)


def _days_of(patients: pa.ChunkedArray, days: pa.ChunkedArray) -> dict[str, list[date]]:
    found: dict[str, list[date]] = defaultdict(list)
    for patient, day in zip(patients.to_pylist(), days.to_pylist(), strict=True):
        found[patient] += [day] if day and day.year < REAL_YEARS.stop else []
    return {patient: sorted(own) for patient, own in found.items()}


def _refuted_on(death: date, care: Iterable[date]) -> date | None:
    """The day by which there has been care on several days, and for over a year."""
    later = [day for day in care if day - death > SETTLING]
    return next((day for day in later[DAYS_OF_CARE - 1 :] if day - death > YEAR), None)


def periods_end_at_visits(enrolment: pa.Table) -> bool:
    """Most of those enrolled in the last year stay to one last day. Last visits are scattered."""
    ends = enrolment.group_by("patient_id").aggregate([("end_date", "max")])["end_date_max"]
    days = ends.cast(pa.int32()).to_numpy()
    # Not the very last, which may be an outlier.
    recent = days[days > np.quantile(days, 0.95, method="lower") - YEAR.days]
    return bool(np.unique(recent, return_counts=True)[1].max() < len(recent) / 2)
