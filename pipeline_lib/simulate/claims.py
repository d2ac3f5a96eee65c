"""What gets recorded of simulated lives: visits and their codes, as the `table` format has them."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline_lib.simulate.catalogue import Concepts, catalogue
from pipeline_lib.simulate.patients import (
    FIRST_MONTH,
    MONTHS,
    RACES,
    Lives,
    Setting,
    simulate_lives,
)

ICD10_FROM = np.datetime64("2015-10-01")
# The chance at a visit of an outcome's code by mistake, or to rule the condition out.
STRAY, RULE_OUT = 0.0002, 0.004


def simulate_population(
    first: int, size: int, setting: Setting, rng: np.random.Generator
) -> dict[str, pa.Table]:
    """The patients, events and enrolment of `size` patients, numbered from `first`."""
    lives = simulate_lives(size, setting, rng)
    numbers = pc.utf8_lpad(pa.array(np.arange(first, first + size)).cast("str"), 8, "0")
    ids = pc.binary_join_element_wise(f"sim-{setting.name}", numbers, "-")
    patients = {
        "patient_id": ids,
        "birth_date": _days(-12 * lives.age),
        "sex": pa.array(["F", "M"]).take(lives.male.astype(int)),
        "race": pa.array(RACES).take(lives.race),
        "death_date": pa.array(_days(lives.death), mask=lives.death >= MONTHS),
    }
    return {
        "patients": pa.table(patients),
        "events": _events(ids, lives, setting, rng),
        "enrolment": _enrolment(ids, lives),
    }


def _days(months: np.ndarray) -> np.ndarray:
    whole = np.floor(months).astype(int)
    first, following = ((FIRST_MONTH + whole + step).astype("datetime64[D]") for step in (0, 1))
    return first + ((months - whole) * (following - first).astype(int)).astype(int)


def _enrolment(ids: pa.Array, lives: Lives) -> pa.Table:
    starts, ends = lives.enrolment.reshape(-1, 2).T
    patient = np.arange(len(ids)).repeat(2)
    first = _days(starts)
    last = np.minimum(_days(ends) - 1, _days(lives.death)[patient])
    periods = {"patient_id": ids.take(patient), "start_date": first, "end_date": last}
    return pa.table(periods).filter(first <= last)


def _visits(
    lives: Lives, setting: Setting, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The patient and the month of each visit. Illness brings more, and a new diagnosis most."""
    size, months = len(lives.age), np.arange(MONTHS)
    load = np.ones((size, MONTHS), np.float32)
    for at, condition in enumerate(catalogue().conditions.values()):
        ill = np.flatnonzero(lives.begins[:, at] < MONTHS)
        load[ill] += 0.15 * (months >= lives.begins[ill, at, None])
        if condition.prodrome:
            since = months + 1 - lives.diagnosed[ill, at, None]
            load[ill] += 4.0 * ((since > 0) & (since < 5))
    habit = rng.gamma(4, 0.25, (size, 1))
    visits = rng.poisson(load * habit * lives.enrolled(months) * setting.visits_a_year / 12)
    patient, month = np.divmod(np.arange(visits.size).repeat(visits.ravel()), MONTHS)
    when = month + rng.random(len(month))
    alive = when < lives.death[patient]
    return patient[alive], when[alive]


def _events(ids: pa.Array, lives: Lives, setting: Setting, rng: np.random.Generator) -> pa.Table:
    book, concepts = catalogue(), Concepts()
    patient, when = _visits(lives, setting, rng)
    every_visit, recorded = np.arange(len(patient)), []
    complaints = {name: concepts.diagnosis(*entry[:2]) for name, entry in book.complaints.items()}

    def record(visits: np.ndarray, chance: float | np.ndarray, concept: int | np.ndarray) -> None:
        happens = rng.random(len(visits), np.float32) < chance
        recorded.append((visits[happens], np.broadcast_to(concept, len(visits))[happens]))

    def record_all(
        visits: np.ndarray, chances: dict[str, float], scale: float | np.ndarray
    ) -> None:
        for name, chance in chances.items():
            concept = complaints[name] if name in complaints else concepts.procedure(name)
            record(visits, chance * scale, concept)

    frequencies = np.array([entry[2] for entry in book.complaints.values()])
    reasons = rng.choice(list(complaints.values()), len(patient), p=frequencies / frequencies.sum())
    record(every_visit, 0.85, reasons)
    record_all(every_visit, book.tests, 1)

    for at, condition in enumerate(book.conditions.values()):
        variants = np.array([concepts.diagnosis(*pair) for pair in condition.codes])
        usual = rng.integers(len(variants), size=len(ids)) * (
            rng.random(len(ids)) > setting.unspecific
        )
        ill = np.flatnonzero(lives.begins[:, at][patient] <= when)
        begins, diagnosed = lives.begins[patient[ill], at], lives.diagnosed[patient[ill], at]
        known = when[ill] >= diagnosed
        fresh = when[ill][known] - diagnosed[known] < 6
        chance = np.minimum(condition.coded * (1 + fresh), 0.95) * setting.thoroughness
        record(ill[known], chance, variants[usual[patient[ill[known]]]])
        record_all(ill[known], condition.tests, 1)
        if condition.prodrome:
            progress = (when[ill] - begins)[~known] / (diagnosed - begins)[~known]
            record_all(
                ill[~known], condition.prodrome, (0.5 + 1.5 * progress) * setting.thoroughness
            )
            record(ill[~known], RULE_OUT, variants[0])
            record(every_visit, STRAY, variants[0])

    visit, concept = map(np.concatenate, zip(*recorded, strict=True))
    days = _days(when)
    order = np.argsort((patient * MONTHS * 32 + days.astype(int))[visit], kind="stable")
    visit, concept = visit[order], concept[order]
    spelling = 2 * concept + (days[visit] >= ICD10_FROM)
    names = [part for concept_codes in concepts.numbers for part in concept_codes]
    return pa.table(
        {
            "patient_id": ids.take(patient[visit]),
            "date": days[visit],
            "system": pa.array(names[0::2]).take(spelling),
            "code": pa.array(names[1::2]).take(spelling),
        }
    )
