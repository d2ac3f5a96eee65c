"""Turns raw rows into one of the shared tables, and says why a row is dropped."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline_lib.errors import InputError
from pipeline_lib.sources.dates import DateReader
from pipeline_lib.sources.values import PACKED, as_text, flags, packed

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
        column = self.raw[name]
        return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()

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
        ids = packed(distinct, encoded.indices)
        if required and ids.null_count:
            self.drop(flags(ids.is_null()), f"no {name}")
        if pc.match_substring_regex(distinct, f"\n|{ROUNDED}").true_count:
            if len(rows := self["row"].filter(pc.match_substring(ids.dictionary_decode(), "\n"))):
                raise InputError(
                    f"row {rows[0]}: the {name} spans lines. Look for a stray quotation mark."
                )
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
    repetitive: tuple[str, ...] = ()
    # From all clean rows to the table, and facts for its summary.
    merge: Callable[[pa.Table], tuple[pa.Table, dict[str, Any]]] | None = None

    @property
    def packed(self) -> pa.Schema:
        """Repetitive columns are dictionaries on their way to the file, and so are hashed once."""
        return pa.schema(
            field.with_type(PACKED) if field.name in self.repetitive else field
            for field in self.schema
        )


def schema(**types: str | pa.DataType) -> pa.Schema:
    return pa.schema(list(types.items()))
