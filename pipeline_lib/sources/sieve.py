"""Turns raw rows into one of the shared tables, and says why a row is dropped."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline_lib.errors import InputError
from pipeline_lib.sources.dates import DateReader
from pipeline_lib.sources.values import as_text, flags

# What a spreadsheet makes of a long number. The digits are gone for good.
ROUNDED = r"^[0-9]([.,][0-9]+)?E\+[0-9]+$"


class Sieve:
    """Holds, for each raw row, the first reason to drop it."""

    def __init__(self, raw: pa.Table, dates: DateReader) -> None:
        self.raw = raw
        self.dates = dates
        self.reasons: list[str] = []
        self.verdicts = np.full(len(raw), -1, np.int8)
        for problem in pc.unique(raw["problem"].drop_null()).to_pylist():
            self.drop(flags(pc.equal(self["problem"], problem)), problem)

    def __getitem__(self, name: str) -> pa.Array:
        if name not in self.raw.column_names:
            return pa.nulls(len(self.raw), pa.string())
        return self.raw[name].combine_chunks()

    @property
    def kept(self) -> np.ndarray:
        return self.verdicts < 0

    def drop(self, rows: np.ndarray, reason: str) -> None:
        self.verdicts[rows & self.kept] = len(self.reasons)
        self.reasons.append(reason)

    def identifier(self, name: str, required: bool = True) -> pa.Array:
        encoded = pc.dictionary_encode(self[name])
        distinct = as_text(encoded.dictionary)
        if name.startswith("patient"):
            # pandas saves 12 as 12.0 in a column with gaps, and so in one file but not another.
            distinct = pc.replace_substring_regex(distinct, r"^(-?[0-9]+)\.0$", r"\1")
        ids = distinct.take(encoded.indices)
        if required:
            self.drop(flags(ids.is_null()), f"no {name}")
        if (broken := pc.match_substring(distinct, "\n")).true_count:
            row = self["row"].filter(broken.take(encoded.indices))[0]
            raise InputError(f"row {row}: the {name} spans lines. Look for a stray quotation mark.")
        rounded = pc.match_substring_regex(distinct, ROUNDED).take(encoded.indices)
        self.drop(flags(rounded), f"{name} rounded by a spreadsheet")
        return ids

    def date(self, name: str, required: bool = True, partial: bool = False) -> pa.Array:
        days = self.dates(self[name], partial)
        if days.null_count:
            blank = flags(as_text(self[name]).is_null())
            if required:
                self.drop(blank, f"no {name}")
            self.drop(flags(days.is_null()) & ~blank, f"unreadable {name}")
        return days

    def table(self, **columns: pa.Array) -> pa.Table:
        return pa.table(columns).filter(self.kept)


@dataclass(frozen=True)
class Shape:
    """One of the shared tables."""

    name: str
    schema: pa.Schema
    clean: Callable[[Sieve], pa.Table]


def schema(**types: str | pa.DataType) -> pa.Schema:
    return pa.schema(list(types.items()))
