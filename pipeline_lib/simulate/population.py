"""Everything that is recorded of some simulated lives, as the `table` format has it."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline_lib.simulate.claims import claims
from pipeline_lib.simulate.drugs import dispensings
from pipeline_lib.simulate.hospital import hospital_care
from pipeline_lib.simulate.labs import lab_results
from pipeline_lib.simulate.patients import (
    MONTHS,
    ONE_DAY,
    RACES,
    Lives,
    Setting,
    days_of,
    simulate_lives,
)

EVENT_TABLES = ["events", "labs", "drugs", "hospital"]


def simulate_population(
    first: int, size: int, setting: Setting, rng: np.random.Generator
) -> dict[str, pa.Table]:
    """The tables of `size` patients, numbered from `first`."""
    lives = simulate_lives(size, setting, rng)
    numbers = pc.utf8_lpad(pa.array(np.arange(first, first + size)).cast("str"), 8, "0")
    ids = pc.binary_join_element_wise(f"sim-{setting.name}", numbers, "-")
    patients = {
        "patient_id": ids,
        "birth_date": days_of(-12 * lives.age),
        "sex": pa.array(["F", "M"]).take(lives.male.astype(int)),
        "race": pa.array(RACES).take(lives.race),
        "death_date": pa.array(days_of(lives.death), mask=lives.death >= MONTHS),
    }
    events = claims(ids, lives, setting, rng)
    return {
        "patients": pa.table(patients),
        "events": events,
        "enrolment": _enrolment(ids, lives),
        "labs": lab_results(ids, lives, events, setting, rng),
        "drugs": dispensings(ids, lives, rng),
        "hospital": hospital_care(ids, lives, rng),
    }


def _enrolment(ids: pa.Array, lives: Lives) -> pa.Table:
    starts, ends = lives.enrolment.reshape(-1, 2).T
    patient = np.arange(len(ids)).repeat(2)
    first = days_of(starts)
    last = np.minimum(days_of(ends) - ONE_DAY, days_of(lives.death)[patient])
    periods = {"patient_id": ids.take(patient), "start_date": first, "end_date": last}
    return pa.table(periods).filter(first <= last)
