"""The cohort rules as slow, obvious loops. They share no code with the product."""

from collections import Counter
from dataclasses import dataclass
from datetime import date, timedelta

from dateutil.relativedelta import relativedelta


@dataclass
class Patient:
    id: str
    birth: date | None
    death: date | None
    events: list  # of (day, system, code)
    periods: list | None  # of (first day, last day or None)

    @property
    def days(self):
        return sorted({day for day, _, _ in self.events})


def months(day, count):
    return day + relativedelta(months=count)


def outcome_days(patient):
    return sorted(
        {
            day
            for day, system, code in patient.events
            if (system == "ICD10CM" and code.startswith("I50"))
            or (system, code) == ("ICD9CM", "4280")
        }
    )


def confirmed(days, study):
    rule = study.outcome.confirm
    return (
        len([day for day in days if day < months(days[0], rule.within_months)]) >= rule.encounters
    )


def of_age(patient, index, study):
    if patient.birth is None:
        return False
    birthday_to_come = (index.month, index.day) < (patient.birth.month, patient.birth.day)
    age = index.year - patient.birth.year - birthday_to_come
    return study.eligibility.min_age <= age <= study.eligibility.max_age


def enrolled_throughout(patient, start, end):
    days = [start + timedelta(n) for n in range((end - start).days)]
    return all(
        any(first <= day <= (last or date.max) for first, last in patient.periods) for day in days
    )


def eligible(patient, index, study):
    rules = study.eligibility
    start = months(index, -study.windows.observation_months)
    recent = [day for day in patient.days if months(index, -rules.within_months) <= day < index]
    return (
        of_age(patient, index, study)
        and not (patient.death and patient.death < index)
        and len(recent) >= rules.min_encounters
        and any(start <= day < index for day in patient.days)
        and not any(day < index for day in outcome_days(patient))
        and (patient.periods is None or enrolled_throughout(patient, start, index))
    )


def prospective_label(patient, index, study):
    """None for someone who is not in the cohort."""
    if not eligible(patient, index, study):
        return None
    days = outcome_days(patient)
    if days and days[0] < months(index, study.windows.buffer_months):
        return None
    return int(follow_up(patient, index, study)[0] == "case")


def follow_up(patient, index, study):
    """Walks from day to day until there is a result, or the patient is lost. Also the days."""
    days, end = outcome_days(patient), months(index, study.windows.prediction_months)
    rule, result = study.outcome.confirm, "non-case"
    if days and days[0] < end:
        end = months(days[0], rule.within_months)
        if confirmed(days, study):
            end, result = days[rule.encounters - 1] + timedelta(1), "case"
    day = index
    while day < end and day != patient.death:
        if patient.periods is not None and not enrolled_throughout(
            patient, day, day + timedelta(1)
        ):
            return "lost", (day - index).days
        day += timedelta(1)
    return result, (day - index).days


def aalen_johansen(days, results):
    """The cumulative incidence of "case". Those lost on a day are still at risk on it."""
    free, incidence = 1, 0
    for day in sorted(set(days)):
        at_risk = sum(other >= day for other in days)
        today = [result for other, result in zip(days, results, strict=True) if other == day]
        incidence += free * today.count("case") / at_risk
        free *= 1 - (len(today) - today.count("lost")) / at_risk
    return incidence


def case_control_entry(patient, first_day, study):
    """The index date and the label, or None."""
    rules, windows = study.eligibility, study.windows
    if days := outcome_days(patient):
        if not confirmed(days, study):
            return None
        index, label = days[0], 1
    else:
        runs = [
            [day for day in patient.days if start <= day < months(start, rules.within_months)]
            for start in patient.days
        ]
        if not any(len(run) >= rules.min_encounters for run in runs):
            return None
        index, label = patient.days[-1], 0
    start = months(index, -windows.prediction_months - windows.observation_months)
    end = months(index, -windows.prediction_months)
    seen = any(start <= day < end for day in patient.days)
    return (index, label) if of_age(patient, index, study) and start >= first_day and seen else None


CATEGORIES = {
    ("ICD10CM", "I509"): "ICD10CM:I50",
    ("ICD10CM", "I5022"): "ICD10CM:I50",
    ("ICD10CM", "E119"): "ICD10CM:E11",
    ("ICD10CM", "E1165"): "ICD10CM:E11",
    ("ICD10CM", "E8801"): "ICD10CM:E88",
    ("ICD9CM", "E8801"): "ICD9CM:E880",
    ("ICD9CM", "4280"): "ICD9CM:428",
    ("ICD9CM", "42801"): "ICD9CM:428",
    ("ICD9CM", "0029"): "ICD9CM:002",
    ("ICD9Proc", "0029"): "ICD9Proc:00",
    ("CPT4", "I5099"): "CPT4:I5099",
}
CARRIED_INTO_ICD10 = {
    "ICD9CM:E880": "ICD10CM:W10",
    "ICD9CM:428": "ICD10CM:I50",
    "ICD9CM:002": "ICD10CM:A01",
}


def token_of(system, code, study):
    if study.features.codes == "full":
        return f"{system}:{code}"
    category = CATEGORIES[system, code]
    return (
        category
        if study.features.codes == "category"
        else CARRIED_INTO_ICD10.get(category, category)
    )


def counts(patient, index, gap, study):
    windows, found = study.windows, set()
    for number in range(windows.observation_months // windows.slice_months):
        offset = -gap - windows.observation_months + number * windows.slice_months
        for day, system, code in patient.events:
            if months(index, offset) <= day < months(index, offset + windows.slice_months):
                found.add((number, token_of(system, code, study), day))
    tally = Counter((number, token) for number, token, _ in found)
    return [(patient.id, index, number, token, n) for (number, token), n in tally.items()]
