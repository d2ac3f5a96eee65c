"""Simulated outpatient visits, and what is coded at them."""

import numpy as np
import pyarrow as pa

from pipeline_lib.simulate.catalogue import Concepts, catalogue
from pipeline_lib.simulate.patients import (
    MONTHS,
    Lives,
    Setting,
    days_of,
)

# The chance at a visit of an outcome's code by mistake, or to rule the condition out.
STRAY, RULE_OUT = 0.0002, 0.004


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
    enrolled = lives.enrolled(np.arange(size)[:, None], months)
    visits = rng.poisson(load * habit * enrolled * setting.visits_a_year / 12)
    patient, month = np.divmod(np.arange(visits.size).repeat(visits.ravel()), MONTHS)
    when = month + rng.random(len(month))
    alive = when < lives.death[patient]
    return patient[alive], when[alive]


def claims(ids: pa.Array, lives: Lives, setting: Setting, rng: np.random.Generator) -> pa.Table:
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
            record(ill[~known], RULE_OUT, int(variants[0]))
            record(every_visit, STRAY, int(variants[0]))

    visit, concept = map(np.concatenate, zip(*recorded, strict=True))
    days = days_of(when)
    order = np.argsort((patient * MONTHS * 32 + days.astype(int))[visit], kind="stable")
    visit, concept = visit[order], concept[order]
    who = {"patient_id": ids.take(patient[visit]), "date": days[visit]}
    return pa.table(who | concepts.coded(concept, days[visit]))
