"""The account of a source: rows read equal rows kept plus rows dropped, in each of its files."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pipeline_lib.errors import InputError
from pipeline_lib.readers.dates import STATE_THE_ORDER
from pipeline_lib.readers.values import count_rows, value_counts
from pipeline_lib.runtime.storage import AnyPath
from pipeline_lib.sources.validation import HARMLESS

FEW_ROWS = 20
# The keys of a summary that name files, days or cells, and so stay in the workspace.
PRIVATE = ("days", "months", "left_out", "suspect_codes", "unread", "notes", "units")
_HINTS = {
    "unreadable": "state `date_format` (such as %d.%m.%y, excel or epoch_seconds), ",
    "free text": "take the codes out of it with a `select`, ",
}


def tolerable(bad: int, good: int, limit: float) -> bool:
    """A few are tolerated whatever the limit, unless it is 0 or they are the greater part."""
    return bad <= limit * (bad + good) or bad <= min(FEW_ROWS, good) * (limit > 0)


class RowCounts:
    def __init__(self) -> None:
        self.read: Counter[str] = Counter()
        self.dropped: dict[str, Counter[str]] = defaultdict(Counter)
        self.first_dropped: dict[str, dict[str, str]] = defaultdict(dict)
        self.days: Counter[str] = Counter()
        self.months: dict[str, Counter[str]] = defaultdict(Counter)  # of each code system
        self.unread: dict[str, Counter[str]] = defaultdict(Counter)  # cells, by column
        self.left_out: dict[str, str] = {}
        self.suspect_codes: list[tuple[str, str, str]] = []  # file, system and code
        self.date_orders: set[tuple[str, bool]] = set()  # a file, and whether days come first
        self.is_sample = False

    def count(self, part: str, read: int, kept: pa.Table, dropped: pa.Table) -> None:
        self.read[part] += read
        for reason, rows in value_counts(dropped["reason"]).items():
            self.dropped[part][reason] += rows
            first = pc.index(dropped["reason"], reason).as_py()
            place = f"{dropped['file'][first]}, row {dropped['row'][first]}"
            self.first_dropped[part].setdefault(reason, place)
        if "system" in kept.column_names:
            counts = count_rows(kept.select(["system", "date"]))
            columns = [counts[name].cast(pa.string()).to_pylist() for name in ("system", "date")]
            for system, day, rows in zip(*columns, counts["rows"].to_pylist(), strict=True):
                self.days[day] += rows
                self.months[system][day[:7]] += rows
        elif "date" in kept.column_names:
            self.days.update(value_counts(kept["date"]))

    def count_unread(self, unread: Mapping[str, Mapping[str, int]]) -> None:
        for column, cells in unread.items():
            self.unread[column].update(cells)

    def add(self, other: "RowCounts") -> None:
        self.read.update(other.read)
        self.days.update(other.days)
        self.left_out |= other.left_out
        self.suspect_codes += other.suspect_codes
        self.date_orders |= other.date_orders
        self.count_unread(other.unread)
        for ours, theirs in [(self.dropped, other.dropped), (self.months, other.months)]:
            for key, counts in theirs.items():
                ours[key].update(counts)
        for part, places in other.first_dropped.items():
            self.first_dropped[part] = places | self.first_dropped[part]

    def summary(self) -> dict[str, Any]:
        dropped: Counter[str] = sum(self.dropped.values(), Counter())
        return {
            "read": self.read.total(),
            "kept": self.read.total() - dropped.total(),
            "dropped": dict(dropped.most_common()),
            "days": dict(sorted(self.days.items())),
            "months": self.months,
            "unread": self.unread,
            "left_out": self.left_out,
            "suspect_codes": self.suspect_codes,
        }

    def require_usable(self, table: str, limit: float, dropped_rows: AnyPath | None = None) -> None:
        """Each file is judged alone, since a good one would hide a bad one, and then all as one."""
        for file, day_first in sorted(self.date_orders):
            if (file, not day_first) in self.date_orders:  # in two parts of a large file
                raise InputError(f"{file}: its dates come in both orders. {STATE_THE_ORDER}")
        for parts in [*([part] for part in self.dropped), list(self.read)]:
            dropped: Counter[str] = sum((self.dropped.get(p, Counter()) for p in parts), Counter())
            kept = sum(self.read[part] for part in parts) - dropped.total()
            faults = Counter({why: rows for why, rows in dropped.items() if why not in HARMLESS})
            if tolerable(lost := faults.total(), kept, limit):
                continue
            reason, rows = faults.most_common(1)[0]
            first = next(filter(None, (self.first_dropped[part].get(reason) for part in parts)))
            hint = "".join(hint for start, hint in _HINTS.items() if reason.startswith(start))
            if reason.startswith("no ") and "`select`" in first:
                hint += "look at the keys of its joins (as text, 500.0 is not 500), "
            raise InputError(
                f"{first}: {reason}, as in {rows:,} rows. {lost:,} of the {kept + lost:,} rows of "
                f"{table}{' there' * (len(parts) == 1)} are unusable, and the limit is "
                f"{limit:.0%}. Fix the files or the column mapping, {hint}or raise `max_dropped`."
                + (f" The rows are in {dropped_rows}." if dropped_rows else "")
            )
