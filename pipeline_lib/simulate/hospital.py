"""Simulated emergency visits, stays and dialysis.

Acute illness strikes the old, the frail and the chronically ill, and most of all the dying. The
sicker a patient is, the likelier is a stay, the longer it lasts, and the likelier is a relapse.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy.special import expit

from pipeline_lib.simulate.catalogue import Concepts, catalogue
from pipeline_lib.simulate.drugs import every_few_months
from pipeline_lib.simulate.patients import MONTHS, NEVER, ONE_DAY, Lives, days_of

DAY = 1 / 30.44  # in months
CODED = 0.8  # the chance that a stay records a known condition
ON_DIALYSIS = 0.1  # of those with kidney failure, in the end


class Episodes(NamedTuple):
    patient: np.ndarray
    start: np.ndarray
    nights: np.ndarray  # none for an emergency visit


def hospital_care(ids: pa.Array, lives: Lives, rng: np.random.Generator) -> pa.Table:
    book, concepts = catalogue(), Concepts()
    patient, start, nights = _episodes(lives, rng)
    complaints = [concepts.diagnosis(*book.complaints[name][:2]) for name in book.acute.complaints]
    known = (lives.diagnosed[patient] <= start[:, None]) & (nights > 0)[:, None]
    stay, condition = np.nonzero(known & (rng.random(known.shape) < CODED))
    chronic = np.array([concepts.diagnosis(*one.codes[0]) for one in book.conditions.values()])
    episode = np.append(np.arange(len(patient)), stay)
    concept = np.append(rng.choice(complaints, len(patient)), chronic[condition])

    def table(who: np.ndarray, days: np.ndarray, what: np.ndarray, **more: pa.Array) -> pa.Table:
        return pa.table(
            {"patient_id": ids.take(who), "date": days} | concepts.coded(what, days) | more
        )

    days, nights = days_of(start)[episode], nights[episode]
    settings = pa.array(["emergency", "inpatient"]).take((nights > 0).astype(int))
    acute = table(
        patient[episode],
        days,
        concept,
        setting=settings,
        end_date=pa.array(days + nights * ONE_DAY),
    )

    failed = lives.diagnosed[:, list(book.conditions).index("kidney_failure")]
    needed = np.where(
        rng.random(len(ids)) < ON_DIALYSIS, failed + rng.gamma(2, 24, len(ids)), NEVER
    )
    patient, when = every_few_months(lives, needed, np.full(len(ids), NEVER), 1)
    days, code = days_of(when), np.full(len(when), concepts.diagnosis("V45.11", "Z99.2"))
    dialysis = table(
        patient, days, code, setting=pa.repeat("outpatient", len(days)), end_date=pa.array(days)
    )
    order = [("patient_id", "ascending"), ("date", "ascending")]
    return pa.concat_tables([acute, dialysis]).sort_by(order)


def _episodes(lives: Lives, rng: np.random.Generator) -> Episodes:
    book, size = catalogue(), len(lives.age)
    risks, found = book.by_condition(book.acute.risks), []
    # When each patient's last episode ended, and when they will relapse.
    home, relapse = np.full(size, -1.0), np.full(size, float(NEVER))
    for month in range(MONTHS):
        sickness = book.acute.age * (lives.age + month / 12 - 55) / 10 + lives.frailty
        sickness += (lives.begins < month) @ risks + 2 * (lives.death < month + 4)
        wait = rng.exponential(12 / book.acute.rate, size) / np.exp(sickness)
        start = np.minimum(np.maximum(month, home) + wait, np.maximum(relapse, month))
        patient = np.flatnonzero(start < month + 1)
        start, sickness, is_relapse = (
            start[patient],
            sickness[patient],
            relapse[patient] < month + 1,
        )
        admitted = rng.random(len(patient)) < expit(-0.9 + 0.6 * sickness + 1.5 * is_relapse)
        nights = admitted * (1 + rng.poisson(rng.gamma(2, 1 + 0.3 * sickness.clip(0))))
        last_days = days_of(np.minimum(lives.death[patient], MONTHS))
        nights = np.minimum(nights, (last_days - days_of(start)).astype(int)).clip(0)
        home[patient] = start + (nights + 2) * DAY
        relapses = admitted & (rng.random(len(patient)) < expit(-3 + 0.6 * sickness))
        relapse[patient] = np.where(
            relapses, home[patient] + rng.exponential(0.5, len(patient)), NEVER
        )
        # A stay that outlasts the records has not been billed yet.
        kept = lives.is_recorded(patient, start) & (
            days_of(start) + nights * ONE_DAY < days_of(np.array(MONTHS))
        )
        found.append((patient[kept], start[kept], nights[kept]))
    return Episodes(*map(np.concatenate, zip(*found, strict=True)))
