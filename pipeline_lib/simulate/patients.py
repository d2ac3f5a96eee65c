"""Simulated lives: who has which condition from when, who dies, and who is enrolled.

Time is in months from the start of the records.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from pipeline_lib.simulate.catalogue import catalogue

FIRST_MONTH = np.datetime64("2013-01")
ONE_DAY, ONE_MONTH = np.timedelta64(1, "D"), np.timedelta64(1, "M")
MONTHS = 72
NEVER = 10_000
RACES = ["white", "black", "asian", "other"]
# Before the records start, conditions build up in steps of three years; after it, of a quarter.
STEPS = [*range(-360, 0, 36), *range(0, MONTHS + 1, 3)]


@dataclass(frozen=True)
class Setting:
    """What sets one population apart."""

    name: str
    mean_age: float
    races: tuple[float, ...]
    visits_a_year: float
    thoroughness: float  # scales the chance that a condition or symptom is coded
    unspecific: float  # the share of codes that take the unspecific form
    si_share: float = 0  # of the patients, those whose laboratory gives HbA1c in mmol/mol


P1 = Setting("p1", 52, (0.68, 0.15, 0.08, 0.09), 4.2, thoroughness=1.0, unspecific=0.4)
P2 = Setting(
    "p2", 59, (0.52, 0.28, 0.05, 0.15), 4.8, thoroughness=0.75, unspecific=0.85, si_share=0.1
)


@dataclass(frozen=True)
class Lives:
    age: np.ndarray  # at month 0
    male: np.ndarray
    race: np.ndarray
    begins: np.ndarray  # [patients, conditions]: when each starts, unnoticed
    diagnosed: np.ndarray  # and when it is first recognised
    death: np.ndarray
    enrolment: np.ndarray  # [patients, 4]: joins, lapses, returns, leaves
    frailty: np.ndarray

    def enrolled(self, patient: np.ndarray, when: np.ndarray) -> np.ndarray:
        joins, lapses, returns, leaves = np.moveaxis(self.enrolment[patient], -1, 0)
        return (when >= joins) & (when < leaves) & ~((when >= lapses) & (when < returns))

    def is_recorded(self, patient: np.ndarray, when: np.ndarray) -> np.ndarray:
        return self.enrolled(patient, when) & (when < self.death[patient])


def days_of(months: np.ndarray) -> np.ndarray:
    whole = np.floor(months).astype(int)
    first, following = (
        (FIRST_MONTH + (whole + step) * ONE_MONTH).astype("M8[D]") for step in (0, 1)
    )
    return first + ((months - whole) * (following - first).astype(int)).astype(int) * ONE_DAY


def simulate_lives(size: int, setting: Setting, rng: np.random.Generator) -> Lives:
    book = catalogue()
    age = 18 + 77 * rng.beta(3.5, 3.5 * (95 - setting.mean_age) / (setting.mean_age - 18), size)
    male = rng.random(size) < 0.47
    frailty = rng.normal(-0.06, 0.35, size)  # never recorded, so no model can be perfect
    single, pairs = book.effects()
    baseline = (
        np.log(book.each("rate")) + np.outer(male - 0.5, book.each("male")) + frailty[:, None]
    )
    baseline = baseline.astype(np.float32)

    begins = np.full(baseline.shape, NEVER, np.float32)
    death = np.full(size, NEVER, np.float32)
    for start, end in pairwise(STEPS):
        has = (begins < start).astype(np.float32)
        decades = ((age + start / 12 - 55) / 10).astype(np.float32)
        log_rate = baseline + np.outer(decades, book.each("age")) + has @ single
        for first, second, condition, ratio in pairs:
            log_rate[:, condition] += ratio * has[:, first] * has[:, second]
        wait = start + 12 * rng.standard_exponential(begins.shape, np.float32) / np.exp(log_rate)
        adult = (decades > -3.7)[:, None]
        begins = np.where(adult & (wait < end) & (begins == NEVER), wait, begins)
        if start >= 0:
            risk = -5.8 + 0.8 * decades + frailty + has @ book.by_condition(book.mortality)
            wait = start + 12 * rng.standard_exponential(size) / np.exp(risk)
            death = np.where((wait < end) & (death == NEVER), wait, death)

    # Conditions with a prodrome take about a year and a half to be recognised; some come at once.
    slow = np.array([bool(condition.prodrome) for condition in book.conditions.values()])
    delay = rng.gamma(3, 6, begins.shape) * (rng.random(begins.shape) > 0.2) * slow
    race = rng.choice(len(RACES), size, p=setting.races)
    return Lives(age, male, race, begins, begins + delay, death, _enrolment(size, rng), frailty)


def _enrolment(size: int, rng: np.random.Generator) -> np.ndarray:
    joins = np.where(rng.random(size) < 0.15, rng.integers(0, MONTHS - 6, size), 0)
    leaves = joins + 1 + rng.exponential(400, size).astype(int)
    leaves = np.minimum(leaves, MONTHS)
    lapses = np.where(rng.random(size) < 0.12, joins + rng.integers(1, MONTHS, size), MONTHS)
    returns = lapses + rng.integers(1, 13, size)
    return np.column_stack([joins, np.minimum(lapses, leaves), np.minimum(returns, leaves), leaves])
