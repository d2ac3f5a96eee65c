"""Whether a population's records can answer each of a study's criteria."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import pyarrow.compute as pc

from pipeline_lib.errors import InputError
from pipeline_lib.onset.cohorts.matching import Codings, Matcher
from pipeline_lib.sources.ingest.row_counts import FEW_ROWS, tolerable
from pipeline_lib.sources.tables.details import MISSING_VISIT
from pipeline_lib.study.criteria import Criterion, ValueRange
from pipeline_lib.terminology.codes import CONCEPT_IDS
from pipeline_lib.terminology.units import unit_key

# Of the events with a setting, the share whose visit or whose end may be missing.
TOLERATED = 0.05


@dataclass(frozen=True)
class CriteriaReview:
    criteria: Mapping[str, Criterion]  # by their place in the study file
    codings: Codings
    unread: Mapping[str, Mapping[str, int]]  # the cells that ingest could not read, by column

    def _matchers(self) -> Iterator[tuple[str, Matcher]]:
        return ((place, self.codings.matcher(one)) for place, one in self.criteria.items())

    def _events(self, condition: pc.Expression) -> int:
        return pc.sum(self.codings.table.filter(condition)["rows"]).as_py() or 0

    def problems(self) -> list[str]:
        """Why events would be missed, or picked wrongly."""
        return [*self.ambiguities(), *self._missing_details()]

    def ambiguities(self) -> Iterator[str]:
        """The problems that a few patients' events are enough to show."""
        for place, matcher in self._matchers():
            bounds = matcher.criterion.value
            if bounds and not bounds.unit and len(_by_unit(matcher)) > 1:
                yield (
                    f"The values of `{place}` come in several units: {_listed(matcher.units)}. Say "
                    'which one its limit is in, as in `value: {min: 6.5, unit: "%"}`.'
                )
        unknown = dict(self.unread.get("setting", {}))
        if tolerable(unknown.get(MISSING_VISIT, 0), self._events(_HAS_SETTING), TOLERATED):
            unknown.pop(MISSING_VISIT, None)
        if unknown and any(one.setting for one in self.criteria.values()):
            yield (
                f"Some events have a setting that is not understood: {_listed(unknown)}. Say what "
                f"each means under the population, as in `settings: {{{min(unknown)}: "
                "inpatient}`; null is any other kind of care."
            )

    def _missing_details(self) -> Iterator[str]:
        for place, matcher in self._matchers():
            criterion, coded = matcher.criterion, self._events(matcher.has_code(pc.field))
            if self.codings.ancestors is None and any(c.descendants for c in criterion.concepts):
                yield (
                    f"The concept set of `{place}` takes in descendants, and these records have no "
                    "`concept_ancestor` table. Add it, or list every concept in the set."
                )
            for needed, what, has_it in [
                (criterion.setting, "setting", _HAS_SETTING),
                (criterion.value, "value", pc.field("has_value")),
            ]:
                among = matcher.has_code(pc.field) & has_it if coded > FEW_ROWS else has_it
                if needed and coded and not self._events(among):
                    yield (
                        f"`{place}` needs a {what}, and none of the {coded:,} events that it could "
                        f"pick has one. Map the column `{what}`."
                    )
            if coded and matcher.units and not self._is_compared(matcher):
                yield (
                    f"No value of `{place}` is in its unit. They are in {_listed(matcher.units)}. "
                    "Add a criterion for that unit, or list its spelling under `unit`."
                )
        unread = self.unread.get("end_date", {}).get("unreadable", 0)
        after = self.criteria.get("design.after")
        if after and unread:
            picked = self._events(self.codings.matcher(after).has_code_and_setting(pc.field))
            if not tolerable(unread, picked, TOLERATED):
                yield (
                    f"{unread:,} events have an unreadable end_date, which `design.after` needs. "
                    "State `date_format`, or mend the column."
                )

    def _is_compared(self, matcher: Matcher) -> bool:
        """By this criterion, or by another with the same codes and another unit."""
        if not matcher.criterion.value:
            return True
        return any(
            not bounds.unit or bounds.unit_keys & _by_unit(matcher).keys()
            for bounds in self._limits_on(matcher.criterion)
        )

    def _limits_on(self, criterion: Criterion) -> list[ValueRange]:
        """Of every criterion with these codes."""
        alike = [one for one in self.criteria.values() if one.patterns == criterion.patterns]
        return [one.value for one in alike if one.value]

    def notes(self) -> Iterator[str]:
        """What a criterion passes over, perhaps rightly."""
        for place, matcher in self._matchers():
            criterion, has_code = matcher.criterion, matcher.has_code(pc.field)
            if not self._events(has_code):
                yield f"No event has a code of `{place}`."
                continue
            if self.codings.ancestors is None and criterion.codes.get(CONCEPT_IDS):
                yield (
                    f"`{place}` picks its OMOP concepts without their descendants, since these "
                    "records have no `concept_ancestor` table."
                )
            compared = {key for bounds in self._limits_on(criterion) for key in bounds.unit_keys}
            others = {
                unit: count
                for unit, count in other_units(matcher).items()
                if unit_key(unit or "") not in compared
            }
            if others:
                yield f"`{place}` does not compare the values in other units: {_listed(others)}."
            if criterion.value and (count := self._events(has_code & ~_is_true("has_value"))):
                yield f"{count:,} events with a code of `{place}` have no value that is a number."
            unplaced = self._events(has_code & ~_HAS_SETTING)
            if criterion.setting and criterion.has_codes and unplaced:
                yield f"{unplaced:,} events with a code of `{place}` have no setting."

    def units(self) -> dict[str, str]:
        """For each criterion that names no unit, the one that its values are in."""
        return {
            place: min(units)
            for place, matcher in self._matchers()
            if (bounds := matcher.criterion.value) and not bounds.unit
            if (units := _by_unit(matcher))
        }


_HAS_SETTING = pc.field("setting").is_valid()


def _is_true(name: str) -> pc.Expression:
    return pc.field(name).isin([True])


def other_units(matcher: Matcher) -> dict[str | None, int]:
    bounds = matcher.criterion.value
    if not bounds or not bounds.unit:
        return {}
    units = matcher.units.items()
    return {unit: count for unit, count in units if unit_key(unit or "") not in bounds.unit_keys}


def require_same_units(trained: Mapping[str, str], found: Mapping[str, str], where: str) -> None:
    for place in trained.keys() & found.keys():
        if trained[place] != found[place]:
            raise InputError(
                f"In {where} the values of `{place}` are in {found[place]}, and in training they "
                f"were in {trained[place]}. State its `unit`, with a criterion for each."
            )


def _by_unit(matcher: Matcher) -> Counter[str]:
    found: Counter[str] = Counter()
    for unit, count in matcher.units.items():
        if unit:
            found[unit_key(unit)] += count
    return found


def _listed(counts: Mapping) -> str:
    commonest = Counter(counts).most_common(10)
    return ", ".join(f"{name or 'no unit'} ({count:,})" for name, count in commonest)
