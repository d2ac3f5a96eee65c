"""The patterns that pick codes: a whole code, a prefix followed by `*`, or a range."""

import re
import unicodedata
from collections.abc import Mapping, Sequence

from pipeline_lib.terminology import icd
from pipeline_lib.terminology.codes import (
    CONCEPT_IDS,
    MIXED,
    extended_codes,
    is_code,
    normalise_code,
    normalise_system,
)

Patterns = Mapping[str, Sequence[str]]
# In other systems a dash may be part of a code, as in LOINC's 4548-4.
_ORDERED = ("ICD9CM", "ICD9Proc", "ICD10CM", "ICD10PCS", "CPT4", "HCPCS")
_ICD_PREFIXES = {"ICD9CM": r"[\dVE]\d{0,4}", "ICD9Proc": r"\d+", "ICD10CM": r"[A-Z](\d[\dA-Z]*)?"}


def normalise_patterns(patterns: Patterns, checked: bool = True) -> dict[str, list[str]]:
    """Those of a stored model go unchecked, since it has to open whatever they are."""
    clean: dict[str, set[str]] = {}
    for written, texts in patterns.items():
        system = normalise_system(written)
        if system in MIXED:
            raise ValueError(f"'{written}' could be either revision; write {MIXED[system][1]}")
        clean.setdefault(system, set())
        for text in texts:
            clean[system].add(pattern := _normalise(system, text))
            if checked and not _is_pattern(system, pattern):
                raise ValueError(
                    f"'{text}' is not one code of {system}, a prefix that ends in *, or a range "
                    "from a lower code to a higher, such as N18.3-N18.5"
                )
    return {system: sorted(found) for system, found in sorted(clean.items())}


def _normalise(system: str, text: str) -> str:
    text = unicodedata.normalize("NFKC", text).strip()
    if system in _ORDERED and (ends := re.fullmatch(r"(.+?)\s*[-–—~]\s*(\w.*)", text)):
        return "-".join(_normalise(system, end).removesuffix("*") for end in ends.groups())
    if system in _ICD_PREFIXES:
        # Papers write I50.x or I50.- for every code of I50.
        text = re.sub(r"(?i)(?<=[\d.])(x+|-)$", "*", text)
    code = normalise_code(system, text.removesuffix("*"))
    return code + "*" * text.endswith("*")


def _range(system: str, pattern: str) -> tuple[str, str] | None:
    low, dash, high = pattern.partition("-")
    return (low, high) if dash and system in _ORDERED else None


def _is_pattern(system: str, pattern: str) -> bool:
    if ends := _range(system, pattern):
        return all(is_code(system, end) for end in ends) and ends[0][: len(ends[1])] <= ends[1]
    if pattern == "*":
        return True
    code = pattern.removesuffix("*")
    if system in _ICD_PREFIXES:
        prefix = code != pattern and re.fullmatch(_ICD_PREFIXES[system], code)
        return bool(prefix) or is_code(system, code)
    if system in (*_ORDERED, "SNOMED", CONCEPT_IDS):
        return code.isascii() and code.isalnum()
    return bool(re.fullmatch(r"[^*?\[\],;\s<>=≤≥]+", code))


class CodeSet:
    """Normalised patterns by system."""

    def __init__(self, patterns: Patterns) -> None:
        self._named = {system: set(found) for system, found in patterns.items()}
        self._ranges = {
            system: {pattern: ends for pattern in found if (ends := _range(system, pattern))}
            for system, found in patterns.items()
        }

    def matching(self, system: str, code: str) -> set[str]:
        """The patterns that pick a normalised code. A range takes in all below its last code."""
        if not (named := self._named.get(system)):
            return set()
        found = named & {code, *(f"{code[:end]}*" for end in range(len(code) + 1))}
        if any(code[:end] in named for end in range(3, len(code))):
            found |= named.intersection(extended_codes(system, code))
        ranges = self._ranges[system].items()
        return found | {p for p, (low, high) in ranges if low <= code and code[: len(high)] <= high}


def share_in_common(ours: Patterns, theirs: Patterns) -> float:
    """Of the codes that either picks in the systems that both list, the share that both pick."""
    if ours == theirs:
        return 1
    systems = [system for system in ours if ours[system] and theirs.get(system)]
    first, second = ({c for s in systems for c in _picked(s, one[s])} for one in (ours, theirs))
    return len(first & second) / max(len(first | second), 1)


def _picked(system: str, patterns: Sequence[str]) -> set[tuple[str, str]]:
    """The official codes that match. A pattern that has none stands for itself."""
    code_set, official = CodeSet({system: patterns}), system in _ICD_PREFIXES
    matches = (
        {c: code_set.matching(system, c) for c in icd.descriptions(system)} if official else {}
    )
    idle = set(patterns).difference(*filter(None, matches.values()))
    return {(system, code) for code in [*filter(matches.__getitem__, matches), *idle]}
