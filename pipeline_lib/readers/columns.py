"""Matches the columns that a study asks for with the headers that a file has."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from pipeline_lib.errors import InputError
from pipeline_lib.text import plain


@dataclass(frozen=True)
class ColumnSpec:
    """Our name for each column, and its header. A header with `*` or `?` may match several."""

    headers: Mapping[str, str]
    # Optional columns may be absent, but only from a file with no other column that could be them.
    optional: frozenset[str] = field(default_factory=frozenset)
    # Columns that may be absent from any file.
    if_present: frozenset[str] = field(default_factory=frozenset)
    # The same, but with such common names that they say nothing about what a file holds.
    incidental: frozenset[str] = field(default_factory=frozenset)
    # Athena's vocabulary files have tabs between cells, and unpaired quotation marks inside them.
    quoted_tabs: bool = True
    remedy: str = (
        "Map it under `columns` in the study file. If it lies in another table or has to be "
        "worked out, as a birth date from an age, write a `select`, such as "
        "`select: SELECT *, year::int - age::int AS birth_date FROM patients`."
    )
    # A workbook's sheets to read, and the study's other tables, whose sheets it may also hold.
    worksheets: Sequence[str] | None = None
    others: Sequence["ColumnSpec"] = ()
    # For a query: every column is read under its own header, and `headers` only find the line.
    everything: bool = False

    def positions(self, headers: Sequence[str]) -> dict[str, list[int]]:
        have = [plain(header) for header in headers]
        found = {}
        for name, header in self.headers.items():
            want = plain(header)
            exact = [at for at, other in enumerate(have) if other == want]
            like = [at for at, other in enumerate(have) if fnmatchcase(other, want)]
            found[name] = exact or (like if re.search(r"[*?]", want) else [])
        return found

    def count(self, headers: Sequence[str]) -> int:
        """How many of the columns that identify a file are there."""
        found = self.positions(headers)
        return sum(bool(found[name]) for name in found.keys() - self.incidental)

    def has_all(self, headers: Sequence[str]) -> bool:
        return self.count(headers) == len(self.headers.keys() - self.incidental)

    def wants(self, header: str) -> bool:
        return any(self.positions([header]).values())

    def fits(self, headers: Sequence[str]) -> bool:
        """Whether every column that is needed is there."""
        absent = {name for name, found in self.positions(headers).items() if not found}
        return absent <= self.optional | self.if_present | self.incidental

    def locate(self, headers: Sequence[str]) -> dict[str, list[int]]:
        if self.everything:
            named = [header.strip() for header in headers if header.strip()]
            return ColumnSpec({header: header for header in named}).locate(headers)
        found = self.positions(headers)
        claimed = {at for positions in found.values() for at in positions}
        spare = any(header.strip() for at, header in enumerate(headers) if at not in claimed)
        for name, positions in found.items():
            header = self.headers[name]
            if name in self.incidental:
                found[name] = positions if len(positions) == 1 else []
                continue
            if len({plain(headers[at]) for at in positions}) < len(positions):
                raise InputError(f"there are two columns called '{header}'. Rename one.")
            if positions or name in self.if_present or (name in self.optional and not spare):
                continue
            # With no match at all, the line may be a patient's row rather than a header.
            has = ", ".join(headers[:40]) if claimed else "none of those that the study names"
            waive = f" If there is none, map `{name}: null`." if name in self.optional else ""
            raise InputError(
                f"there is no column '{header}'. Its columns: {has}. {self.remedy}{waive}"
            )
        return found
