"""What a cell of codes holds, and the damage that shows only across a whole file."""

import re
import unicodedata
from collections import Counter
from functools import lru_cache
from typing import NamedTuple

from pipeline_lib.errors import InputError
from pipeline_lib.sources.validation import DAMAGED, DAMAGED_CAUSE
from pipeline_lib.terminology import icd
from pipeline_lib.terminology.codes import MIXED, SHAPES, is_code, normalise_code, normalise_system

ICD9, ICD10, BLANK_VERSION, NO_WAY_TO_TELL = ERAS = range(4)
HOW_TO_TELL = (
    "Map the column under `codes` as ICD (or ICDProc), and either map `version` under `columns` or "
    "state the change-over, such as `icd10_from: 2015-10-01`."
)
# Codes that can only belong to the other revision, and that revision.
_FOREIGN = {
    "ICD9CM": (re.compile(r"([A-DF-UW-Z]\d|E[1-7]|E0[4-9])\d|[EV]\d\d\.\w{3}"), "ICD10CM"),
    "ICD10CM": (re.compile(r"\d{3}(\.?\d\d?)?$"), "ICD9CM"),
}
# One short code may be a slip of the pen.
MANY_SHORT_CODES = 5


class Coding(NamedTuple):
    """A cell's codes, each with its system. A blank cell has none, and no fault."""

    codes: tuple[tuple[str, str], ...] = ()
    fault: str | None = None
    stated_system: str | None = None
    written: str = ""


@lru_cache(maxsize=500_000)
def read_coding(system: str | None, cell: str | None, era: int) -> Coding:
    if cell is None:
        return Coding()
    cell = unicodedata.normalize("NFKC", cell)
    if system is None:
        return Coding((), "no code system", None, cell)
    if "\n" in cell and ("," in cell or not _listed(normalise_system(system), cell)):
        raise InputError("a code spans lines. Look for a stray quotation mark.")
    system = normalise_system(system)
    if re.match(DAMAGED, cell):
        if system in SHAPES or system in MIXED:
            raise InputError(f"the code {cell} {DAMAGED_CAUSE}")
        # A local code may be anything, such as a drug's name or a measurement.
        return Coding((), "code rounded by a spreadsheet", system, cell)
    if system.isdigit() or (system in MIXED and era == NO_WAY_TO_TELL):
        raise InputError(f"the system '{system}' does not say which ICD this is. {HOW_TO_TELL}")
    if system in MIXED:
        if era == BLANK_VERSION:
            return Coding((), "no ICD version", None, cell)
        system = MIXED[system][era]
    if system.startswith("ICD9"):
        cell = re.sub(r"^(\d{1,3}),(\d\d?)$", r"\1.\2", cell)
    if codes := _listed(system, cell):
        return Coding(codes, None, system, cell)
    if not re.search(r"\w", cell):
        return Coding()
    if system.startswith("ICD") and re.search(r"[,;|\s]", cell):
        return Coding((), "free text among the codes", system, cell)
    return Coding(((system, normalise_code(system, cell)),), None, system, cell)


def _listed(system: str, cell: str) -> tuple[tuple[str, str], ...]:
    """The cell's one code or several, if it holds nothing else."""
    if system not in SHAPES:
        return ()
    found = []
    for part in filter(None, re.split(r"""[\s,;|/+†、\[\]{}"'=]+""", cell.upper())):
        foreign, other = _FOREIGN.get(system, (None, system))
        own = other if foreign and foreign.match(part) else system
        found.append((own, normalise_code(own, part)))
    return tuple(found) if all(is_code(*one) for one in found) else ()


def review(codings: Counter[Coding]) -> list[tuple[str, str]]:
    """Refuses a file that mixes revisions or has lost zeros. Returns codes that may have."""
    short: list[tuple[str, str]] = []
    for system in ("ICD9CM", "ICD9Proc", "ICD10CM"):
        own = {one: count for one, count in codings.items() if one.stated_system == system}
        _require_one_revision(system, own)
        if system != "ICD10CM":
            short += [(system, code) for code in _short_codes(system, [one.written for one in own])]
    if len(short) >= MANY_SHORT_CODES:
        raise InputError(lost_zeros(*short[0]))
    return short


def _require_one_revision(system: str, codings: dict[Coding, int]) -> None:
    """A few are filed under their own revision. With more, V and E codes would be wrong."""
    foreign = {one: n for one, n in codings.items() if any(s != system for s, _ in one.codes)}
    if sum(foreign.values()) > sum(codings.values()) / 100:
        raise InputError(
            f"codes such as {max(foreign, key=foreign.__getitem__).written} are given as {system}: "
            f"the file mixes ICD-9 and ICD-10, or names the wrong one. {HOW_TO_TELL}"
        )


def _short_codes(system: str, cells: list[str]) -> list[str]:
    """Codes that need zeros to be billable, in a file where no number has kept such a zero."""
    numbers = [cell for cell in cells if re.fullmatch(r"\d+(\.\d+)?", cell)]
    dotted = any("." in number for number in numbers)
    if any(re.match(r"0|\d+\.\d*0$", number) for number in numbers):
        return []
    if not dotted and all(len(number) <= 3 for number in numbers):
        return []  # categories throughout
    codes = sorted({normalise_code(system, number) for number in numbers})
    unbillable = [code for code in codes if not icd.is_billable(system, code)]
    return [code for code in unbillable if with_zeros(system, code, trailing=dotted)]


def with_zeros(system: str, code: str, trailing: bool = True) -> list[str]:
    """The billable codes that a number format would turn into this one."""
    longer = [f"0{code}", f"00{code}", *[f"{code}0", f"{code}00"] * trailing]
    return [one for one in longer if icd.is_billable(system, one)]


def lost_zeros(system: str, code: str) -> str:
    return (
        f"{code} is no billable {system} code, but {with_zeros(system, code)[-1]} is, and no code "
        "here has such a zero. A spreadsheet or R has read the codes as numbers. Export them "
        "again as text."
    )
