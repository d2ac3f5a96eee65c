"""Simulated dispensings: every three months from a diagnosis, until the patient gives up."""

import numpy as np
import pyarrow as pa

from pipeline_lib.simulate.catalogue import catalogue
from pipeline_lib.simulate.patients import MONTHS, NEVER, Lives, days_of

MEAN_YEARS_TAKEN = 15


def every_few_months(
    lives: Lives, start: np.ndarray, stop: np.ndarray, step: int
) -> tuple[np.ndarray, np.ndarray]:
    """The patient and the time of each recorded repeat, from each patient's start to their stop."""
    who = np.flatnonzero((start < MONTHS) & (stop > 0))
    times = start[who, None] % step + np.arange(0, MONTHS, step)
    rows, columns = np.nonzero((times >= start[who, None] - 1e-3) & (times < stop[who, None]))
    patient, when = who[rows], times[rows, columns]
    recorded = lives.is_recorded(patient, when)
    return patient[recorded], when[recorded]


def dispensings(ids: pa.Array, lives: Lives, rng: np.random.Generator) -> pa.Table:
    book, size, tables = catalogue(), len(ids), []
    for drug in book.drugs.values():
        given = rng.random(lives.diagnosed.shape) < book.by_condition(drug.given)
        start = np.where(given, lives.diagnosed, NEVER).min(axis=1) + rng.exponential(3, size)
        stop = start + rng.exponential(12 * MEAN_YEARS_TAKEN, size)
        patient, when = every_few_months(lives, start, stop, 3)
        product = rng.integers(len(drug.products), size=size)[patient]
        columns = {
            "patient_id": ids.take(patient),
            "date": days_of(when),
            "system": pa.repeat("RxNorm", len(when)),
            "code": pa.array(drug.products).take(product),
            "description": pa.repeat(drug.name, len(when)),
        }
        tables.append(pa.table(columns))
    return pa.concat_tables(tables).sort_by([("patient_id", "ascending"), ("date", "ascending")])
