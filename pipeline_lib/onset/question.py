"""A study's question in plain sentences, for `check`, the report and the attrition."""

from collections.abc import Iterator, Sequence

from pipeline_lib.study.criteria import Criterion, ValueRange
from pipeline_lib.study.features import Features
from pipeline_lib.study.onset import Branch, Design, Eligibility, Outcome, PriorEvents, Windows
from pipeline_lib.terminology.codes import with_dot

MAX_CODES = 3  # of one system


def question_in_words(
    outcome: Outcome, design: Design, windows: Windows, eligibility: Eligibility, features: Features
) -> Iterator[str]:
    if design.after:
        yield f"An index date is the day after the end of each {event_in_words(design.after)}."
    elif design.cohort:
        yield "The patients and their index dates come from a table that was made elsewhere."
    yield (
        f"On the index date a patient is alive and aged {eligibility.min_age}-"
        f"{eligibility.max_age}, with {eligibility.min_encounters} or more encounters in the "
        f"{eligibility.within_months} months before."
    )
    for verb, criteria in [
        ("have had", eligibility.require),
        ("have not had", eligibility.exclude),
    ]:
        yield from (f"They {verb} {_prior_in_words(one)}." for one in criteria)

    if not outcome.repeats and not all(branch.death for branch in outcome.branches):
        yield "They have never had the outcome, confirmed or not."
    yield asked_in_words(outcome, windows)
    if windows.buffer:
        yield f"Those who have it in the first {windows.buffer} are left out."
    yield from _features_in_words(features, windows)


def asked_in_words(outcome: Outcome, windows: Windows) -> str:
    when = f"{window_in_words(windows)} after the index date"
    if all(branch.death for branch in outcome.branches):
        return f"Who will die {when}?"
    first = "" if outcome.repeats else " for the first time"
    ways = "; or ".join(map(_branch_in_words, outcome.branches))
    return f"Who will have the outcome{first} {when}? The outcome is {ways}."


def _features_in_words(features: Features, windows: Windows) -> Iterator[str]:
    seen = [name for name in ("sex", "race", "age") if features.uses(name)]
    codes = "codes and care settings" if features.uses("settings") else "codes"
    seen.append(f"the {codes} of the {windows.observation} before the index date")
    seen += ["which codes came before those"] * features.uses("history")
    seen += ["measured values"] * features.uses("values") + features.columns
    yield f"The model sees {', '.join(seen[:-1])}{' and ' * (len(seen) > 1)}{seen[-1]}."
    if left_out := features.codes_left_out:
        named = (f"{system} {_some(system, some)}" for system, some in left_out.items())
        yield f"It does not see {'; '.join(named)}."


def window_in_words(windows: Windows) -> str:
    buffer, prediction = windows.buffer, windows.prediction
    if not buffer:
        return f"0 to {prediction}"
    same_unit = bool(buffer.days) == bool(prediction.days)
    return f"{buffer.days or buffer.months if same_unit else buffer} to {prediction}"


def outcome_in_brief(outcome: Outcome) -> str:
    ways = " or ".join("death" if one.death else event_in_words(one) for one in outcome.branches)
    return ways + (", repeating" if outcome.repeats else "")


def event_in_words(criterion: Criterion) -> str:
    """Such as: event coded LOINC 4548-4 with a value of 6.5 % or more."""
    words = [" or ".join(criterion.setting or []), "event"]
    if criterion.has_codes:
        words.append(f"coded {_codes_in_words(criterion)}")
    if criterion.value:
        words.append(f"with a value of {_range_in_words(criterion.value)}")
    return " ".join(filter(None, words))


def exclusion_names(eligibility: Eligibility) -> list[str]:
    """The attrition's line for each criterion that is required, and then each that excludes."""
    required = [
        f"not {one.name}" if one.name else f"without {_prior_in_words(one)}"
        for one in eligibility.require
    ]
    return required + [one.name or f"with {_prior_in_words(one)}" for one in eligibility.exclude]


def _one(criterion: Criterion) -> str:
    name = f" ({criterion.name})" if criterion.name else ""
    return f"an {event_in_words(criterion)}{name}"  # every setting begins with a vowel


def _prior_in_words(criterion: PriorEvents) -> str:
    days = f" on {criterion.min_encounters} or more days" if criterion.min_encounters > 1 else ""
    months = criterion.lookback_months
    return _one(criterion) + days + (f" in the {months} months before" if months else " before")


def _branch_in_words(branch: Branch) -> str:
    if branch.death:
        return "death"
    if (confirm := branch.confirm).encounters == 1:
        return _one(branch)
    return (
        f"{_one(branch)}, on {confirm.encounters} days within {confirm.within_months} months of "
        "the first"
    )


def _codes_in_words(criterion: Criterion) -> str:
    if criterion.code_set:
        return f"as {criterion.code_set.replace('_', ' ')}"
    parts = [
        f"{system} {_some(system, codes)}" for system, codes in criterion.codes.items() if codes
    ]
    if criterion.concepts:
        parts.append(f"in a set of {len(criterion.concepts)} concept(s)")
    return " or ".join(parts)


def _some(system: str, patterns: Sequence[str]) -> str:
    shown = [pattern_in_words(system, pattern) for pattern in patterns[:MAX_CODES]]
    more = f" and {len(patterns) - MAX_CODES} more" if len(patterns) > MAX_CODES else ""
    return ", ".join(shown) + more


def pattern_in_words(system: str, pattern: str) -> str:
    ends = pattern.removesuffix("*").split("-")
    return "-".join(with_dot(system, end) for end in ends) + "*" * pattern.endswith("*")


def _range_in_words(bounds: ValueRange) -> str:
    unit = f" {bounds.unit[0]}" if bounds.unit else ""
    if bounds.max is None:
        return f"{bounds.min:g}{unit} or more"
    if bounds.min is None:
        return f"{bounds.max:g}{unit} or less"
    return f"{bounds.min:g} to {bounds.max:g}{unit}"
