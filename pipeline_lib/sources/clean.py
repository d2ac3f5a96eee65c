"""Turns the raw rows of any source into the shared tables, and says why a row is dropped."""

import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline_lib.errors import InputError
from pipeline_lib.sources.dates import DateReader
from pipeline_lib.sources.values import as_text, flags, map_distinct
from pipeline_lib.study.codes import normalise_code, normalise_system

_SEXES = {
    **dict.fromkeys(["m", "male", "man", "1", "1.0", "男", "男性"], "male"),
    **dict.fromkeys(["f", "female", "woman", "2", "2.0", "女", "女性"], "female"),
}
_UNKNOWN = {"u", "unk", "unknown", "none", "9", "-", "?", "未知", "不详"}
_ROUNDED = r"^[0-9]([.,][0-9]+)?E\+[0-9]+$"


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
        ids = distinct.take(encoded.indices)
        if required:
            self.drop(flags(ids.is_null()), f"no {name}")
        if (broken := pc.match_substring(distinct, "\n")).true_count:
            row = self["row"].filter(broken.take(encoded.indices))[0]
            raise InputError(f"row {row}: the {name} spans lines. Look for a stray quotation mark.")
        rounded = pc.match_substring_regex(distinct, _ROUNDED).take(encoded.indices)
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


def _category(text: str) -> str | None:
    text = unicodedata.normalize("NFKC", text).casefold()
    return None if text in _UNKNOWN - {"9"} else re.sub(r"^(\d+)\.0$", r"\1", text)


def _sex(text: str) -> str | None:
    category = _category(text)
    return None if category is None or category in _UNKNOWN else _SEXES.get(category, category)


def _patients(sieve: Sieve) -> pa.Table:
    return sieve.table(
        patient_id=sieve.identifier("patient_id"),
        birth_date=sieve.date("birth_date", required=False, partial=True),
        sex=map_distinct(sieve["sex"], _sex, pa.string()),
        race=map_distinct(sieve["race"], _category, pa.string()),
        death_date=sieve.date("death_date", required=False),
    )


def _enrolment(sieve: Sieve) -> pa.Table:
    ids, start = sieve.identifier("patient_id"), sieve.date("start_date")
    end = sieve.date("end_date", required=False)
    sieve.drop(flags(pc.less(end, start)), "ends before it starts")
    return sieve.table(patient_id=ids, start_date=start, end_date=end)


def _coding(system: str | None, code: str | None) -> tuple[str | None, str | None, str | None]:
    """The system, the code, and the fault if there is one. A blank cell is no fault."""
    if code is None:
        return None, None, None
    if system is None:
        return None, None, "no code system"
    if "\n" in code:
        raise InputError("a code spans lines. Look for a stray quotation mark.")
    if re.match(_ROUNDED, code):
        return None, None, "code rounded by a spreadsheet"
    system = normalise_system(unicodedata.normalize("NFKC", system))
    code = normalise_code(system, unicodedata.normalize("NFKC", code))
    if system.startswith("ICD") and re.search(r"[,;|\s]", code):
        return None, None, "several codes or free text in one cell"
    return system, code, None


def _events(sieve: Sieve) -> pa.Table:
    """`codings` lists each row's systems and codes. A row gives an event for each."""
    ids, days = sieve.identifier("patient_id"), sieve.date("date")
    rows = pc.list_parent_indices(sieve["codings"]).to_numpy()
    systems, codes = map(pc.dictionary_encode, sieve["codings"].flatten().flatten())
    system_names, code_names = (
        [*as_text(encoded.dictionary).to_pylist(), None] for encoded in (systems, codes)
    )
    pairs = pc.dictionary_encode(
        systems.indices.fill_null(len(system_names) - 1).to_numpy().astype(np.int64)
        * len(code_names)
        + codes.indices.fill_null(len(code_names) - 1).to_numpy()
    )
    distinct = [
        _coding(system_names[pair // len(code_names)], code_names[pair % len(code_names)])
        for pair in pairs.dictionary.to_pylist()
    ]
    system, code, fault = (pa.array([one[at] for one in distinct], pa.string()) for at in range(3))
    which = pairs.indices.to_numpy()

    def rows_with(marked: pa.Array) -> np.ndarray:
        return np.bincount(rows[flags(marked)[which]], minlength=len(ids)) > 0

    for reason in pc.unique(fault.drop_null()).to_pylist():
        sieve.drop(rows_with(pc.equal(fault, reason)), reason)
    sieve.drop(~rows_with(code.is_valid()), "no code")
    events = flags(code.is_valid())[which] & sieve.kept[rows]
    rows, which = rows[events], which[events]
    return pa.table(
        [ids.take(rows), days.take(rows), system.take(which), code.take(which)], EVENTS.schema.names
    )


def schema(**types: str | pa.DataType) -> pa.Schema:
    return pa.schema(list(types.items()))


PATIENTS = Shape(
    "patients",
    schema(patient_id="str", birth_date="date32", sex="str", race="str", death_date="date32"),
    _patients,
)
EVENTS = Shape("events", schema(patient_id="str", date="date32", system="str", code="str"), _events)
ENROLMENT = Shape(
    "enrolment", schema(patient_id="str", start_date="date32", end_date="date32"), _enrolment
)


def codings(*columns: tuple[pa.Array, pa.Array]) -> pa.Array:
    """The `codings` of raw events, from pairs of a system column and a code column."""
    count, width = len(columns[0][1]), len(columns)
    if width == 1:
        systems, codes = columns[0]
    else:
        by_row = np.arange(count * width).reshape(width, count).T.ravel()
        systems, codes = (
            pa.concat_arrays([as_text(cells) for cells in side]).take(by_row)
            for side in zip(*columns, strict=True)
        )
    pairs = pa.StructArray.from_arrays([systems, codes], ["system", "code"])
    return pa.ListArray.from_arrays(np.arange(count + 1, dtype=np.int32) * width, pairs)
