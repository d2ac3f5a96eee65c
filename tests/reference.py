"""The question language as slow, obvious loops. They share no code with the product.

A question is a study file's keys, with every default written out.
"""

import statistics
from collections import Counter
from dataclasses import dataclass
from datetime import date, timedelta
from typing import NamedTuple

from dateutil.relativedelta import relativedelta

DAY = timedelta(1)


class Event(NamedTuple):
    date: date
    system: str
    code: str
    value: float | None = None
    unit: str | None = None
    setting: str | None = None
    end_date: date | None = None


@dataclass
class Patient:
    id: str
    birth: date | None
    death: date | None
    events: list
    periods: list | None  # of (first day, last day or None)

    @property
    def days(self):
        return sorted({event.date for event in self.events})


def months(day, count):
    return day + relativedelta(months=count)


def window_end(day, question, name, sign=1):
    windows = question["windows"]
    if f"{name}_days" in windows:
        return day + sign * windows[f"{name}_days"] * DAY
    return months(day, sign * windows[f"{name}_months"])


def has_code(event, codes):
    for pattern in codes.get(event.system, []):
        pattern = pattern.replace(".", "")
        if event.system == "ICD10CM" and "-" in pattern:
            low, high = pattern.split("-")
            if low <= event.code[: len(high)] <= high:
                return True
        elif event.code == pattern or (pattern[-1] == "*" and event.code.startswith(pattern[:-1])):
            return True
    return False


def meets(event, criterion):
    if "codes" in criterion and not has_code(event, criterion["codes"]):
        return False
    if "setting" in criterion and event.setting not in criterion["setting"]:
        return False
    if bounds := criterion.get("value"):
        if event.value is None or bounds.get("unit", event.unit) != event.unit:
            return False
        return bounds.get("min", event.value) <= event.value <= bounds.get("max", event.value)
    return True


def branches(question):
    outcome = question["outcome"]
    return [outcome] if outcome == "death" else outcome.get("any", [outcome])


def repeats(question):
    return question["outcome"] != "death" and question["outcome"].get("repeats", False)


def confirm_of(branch):
    once = {"encounters": 1, "within_months": 6}
    return once if branch == "death" else branch.get("confirm", once)


def outcome_days(patient, branch, since=None):
    """With `since`, only what is new from that day on, and not what belongs to an earlier stay."""
    if branch == "death":
        days = [patient.death] if patient.death else []
    else:
        events = [event for event in patient.events if meets(event, branch)]
        if since and "setting" in branch:
            events = [event for event in events if (event.end_date or since) >= since]
        days = [event.date for event in events]
    return sorted({day for day in days if not since or day >= since})


def confirmed_on(days, branch):
    rule = confirm_of(branch)
    in_time = [day for day in days if day < months(days[0], rule["within_months"])]
    return in_time[rule["encounters"] - 1] if len(in_time) >= rule["encounters"] else None


def of_age(patient, index):
    if patient.birth is None:
        return False
    birthday_to_come = (index.month, index.day) < (patient.birth.month, patient.birth.day)
    return 30 <= index.year - patient.birth.year - birthday_to_come <= 80


def enrolled_throughout(patient, start, end):
    days = [start + timedelta(n) for n in range((end - start).days)]
    return all(
        any(first <= day <= (last or date.max) for first, last in patient.periods) for day in days
    )


def has_the_right_history(patient, index, question, gap=None):
    """`gap` gives the day so many months before the end of the history."""
    before = gap or (lambda count: months(index, -count))

    def had(criterion):
        start = before(criterion["lookback_months"]) if "lookback_months" in criterion else date.min
        days = {
            e.date for e in patient.events if meets(e, criterion) and start <= e.date < before(0)
        }
        return len(days) >= criterion.get("min_encounters", 1)

    rules = question["eligibility"]
    return all(map(had, rules.get("require", []))) and not any(map(had, rules.get("exclude", [])))


def eligible(patient, index, question):
    rules = question["eligibility"]
    start = months(index, -question["windows"]["observation_months"])
    recent = [day for day in patient.days if months(index, -rules["within_months"]) <= day < index]
    earlier = [
        day for one in branches(question) for day in outcome_days(patient, one) if day < index
    ]
    return (
        of_age(patient, index)
        and not (patient.death and patient.death < index)
        and len(recent) >= rules["min_encounters"]
        and any(start <= day < index for day in patient.days)
        and (repeats(question) or not earlier)
        and has_the_right_history(patient, index, question)
        and (patient.periods is None or enrolled_throughout(patient, start, index))
    )


def days_after(patient, criterion):
    ends = (max(e.date, e.end_date or e.date) for e in patient.events if meets(e, criterion))
    return sorted({end + DAY for end in ends if end.year < 9999})


def fits(index, question, first_day, last_day):
    rules = [confirm_of(branch) for branch in branches(question)]
    confirming = max(rule["within_months"] * (rule["encounters"] > 1) for rule in rules)
    windows = question["windows"]
    end = months(
        index + windows.get("prediction_days", 0) * DAY,
        windows.get("prediction_months", 0) + confirming,
    )
    return months(index, -windows["observation_months"]) >= first_day and end - DAY <= last_day


def member(patient, index, question):
    """None for someone who is not in the cohort. Else "case", "non-case" or "lost", and the days.

    It walks from day to day until there is a result, or the patient is lost.
    """
    if not eligible(patient, index, question):
        return None
    end, confirmations, deadlines = window_end(index, question, "prediction"), [], []
    for branch in branches(question):
        days = outcome_days(patient, branch, index if repeats(question) else None)
        if days and days[0] < window_end(index, question, "buffer"):
            return None
        if days and days[0] < end:
            confirmations += filter(None, [confirmed_on(days, branch)])
            deadlines.append(months(days[0], confirm_of(branch)["within_months"]))
        else:
            deadlines.append(end)
    known = min(confirmations) + DAY if confirmations else max(deadlines)
    day = index
    while day < known and day != patient.death:
        if patient.periods is not None and not enrolled_throughout(patient, day, day + DAY):
            return "lost", (day - index).days
        day += DAY
    return "case" if confirmations else "non-case", (day - index).days


def aalen_johansen(days, results):
    """The cumulative incidence of "case". Those lost on a day are still at risk on it."""
    free, incidence = 1, 0
    for day in sorted(set(days)):
        at_risk = sum(other >= day for other in days)
        today = [result for other, result in zip(days, results, strict=True) if other == day]
        incidence += free * today.count("case") / at_risk
        free *= 1 - (len(today) - today.count("lost")) / at_risk
    return incidence


def before_the_gap(index, question):
    """For the case-control design: the day so many months before the prediction window."""
    windows = question["windows"]
    start = index - windows.get("prediction_days", 0) * DAY
    return lambda count: months(start, -windows.get("prediction_months", 0) - count)


def case_control_entry(patient, first_day, question):
    """The index date and the label, or None."""
    rules = question["eligibility"]
    onsets = [(days, one) for one in branches(question) if (days := outcome_days(patient, one))]
    if onsets:
        if not any(confirmed_on(*onset) for onset in onsets):
            return None
        index, label = min(days[0] for days, _ in onsets), 1
    else:
        runs = [
            [day for day in patient.days if start <= day < months(start, rules["within_months"])]
            for start in patient.days
        ]
        if not any(len(run) >= rules["min_encounters"] for run in runs):
            return None
        index, label = patient.days[-1], 0
    before = before_the_gap(index, question)
    start = before(question["windows"]["observation_months"])
    seen = any(start <= day < before(0) for day in patient.days)
    is_member = of_age(patient, index) and has_the_right_history(patient, index, question, before)
    return (index, label) if is_member and start >= first_day and seen else None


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
    ("ICD10CM", "N183"): "ICD10CM:N18",
    ("ICD10CM", "N1832"): "ICD10CM:N18",
    ("ICD10CM", "N186"): "ICD10CM:N18",
    ("LOINC", "4548-4"): "LOINC:4548-4",
}
CARRIED_INTO_ICD10 = {
    "ICD9CM:E880": "ICD10CM:W10",
    "ICD9CM:428": "ICD10CM:I50",
    "ICD9CM:002": "ICD10CM:A01",
}


def token_of(event, question):
    level, category = question["features"]["codes"], CATEGORIES[event.system, event.code]
    if level == "full":
        return f"{event.system}:{event.code}"
    return category if level == "category" else CARRIED_INTO_ICD10.get(category, category)


def counts(patient, index, question, gap=None):
    before = gap or (lambda count: months(index, -count))
    length, step = (question["windows"][f"{name}_months"] for name in ("observation", "slice"))
    found = {
        (number, token_of(event, question), event.date)
        for number, back in enumerate(range(length, 0, -step))
        for event in patient.events
        if before(back) <= event.date < before(back - step)
    }
    tally = Counter((number, token) for number, token, _ in found)
    return [(patient.id, index, number, token, n) for (number, token), n in tally.items()]


def other_features(patient, index, question):
    """The rows of `history`, `values` and `settings`, without their keys."""
    windows = question["windows"]
    start = months(index, -windows["observation_months"])
    last_days, readings = {}, {}
    for event in sorted(patient.events, key=lambda event: event.date):
        if event.date < start:
            last_days[token_of(event, question)] = (index - event.date).days
        if event.date < index and event.value is not None:
            key = f"{event.system}:{event.code}", event.unit, (index - event.date).days
            readings.setdefault(key, []).append(event.value)
    settings = Counter()
    for number, back in enumerate(
        range(windows["observation_months"], 0, -windows["slice_months"])
    ):
        first, end = months(index, -back), months(index, windows["slice_months"] - back)
        days = {(e.setting, e.date) for e in patient.events if e.setting and first <= e.date < end}
        settings.update((number, f"setting:{setting}") for setting, _ in days)
    return {
        "history": list(last_days.items()),
        "values": [(*key, statistics.median(values)) for key, values in readings.items()],
        "settings": [(*key, days) for key, days in settings.items()],
    }
