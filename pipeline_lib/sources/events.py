"""The events table. A raw row lists its `codings`, and gives an event for each."""

import re
import unicodedata
from dataclasses import replace
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline_lib.errors import InputError
from pipeline_lib.sources.sieve import ROUNDED, Shape, Sieve, schema
from pipeline_lib.sources.values import as_text, flags, map_distinct, packed
from pipeline_lib.study.codes import MIXED, normalise_code, normalise_system

# A raw table has one of these columns if it can tell ICD-9 from ICD-10.
VERSION, ICD10_FROM = "version", "icd10_from"
ICD9, ICD10, BLANK_VERSION, NO_WAY_TO_TELL = ERAS = range(4)
# CMS writes 0 for ICD-10.
_ERA_OF_VERSION = {"9": ICD9, "09": ICD9, "10": ICD10, "0": ICD10}
HOW_TO_TELL = (
    "Map the column under `codes` as ICD (or ICDProc), and either map `version` under `columns` or "
    "state the change-over, such as `icd10_from: 2015-10-01`."
)
Coding = tuple[str | None, str | None, str | None]


@lru_cache(maxsize=500_000)
def _coding(system: str | None, code: str | None, era: int) -> Coding:
    """The system, the code, and the fault if there is one. A blank cell is no fault."""
    if code is None:
        return None, None, None
    if system is None:
        return None, None, "no code system"
    if "\n" in code:
        raise InputError("a code spans lines. Look for a stray quotation mark.")
    if re.match(ROUNDED, code):
        return None, None, "code rounded by a spreadsheet"
    system = normalise_system(unicodedata.normalize("NFKC", system))
    if system.isdigit() or (system in MIXED and era == NO_WAY_TO_TELL):
        raise InputError(f"the system '{system}' does not say which ICD this is. {HOW_TO_TELL}")
    if system in MIXED:
        if era == BLANK_VERSION:
            return None, None, "no ICD version"
        system = MIXED[system][era]
    code = normalise_code(system, unicodedata.normalize("NFKC", code))
    if system.startswith("ICD") and re.search(r"[,;|\s]", code):
        return None, None, "several codes or free text in one cell"
    return system, code, None


def _eras(sieve: Sieve, days: pa.Array, rows: np.ndarray) -> np.ndarray | int:
    def era(version: str) -> int | None:
        return _ERA_OF_VERSION.get(re.sub(r"^ICD\W*|\W*(CM|PCS)$|\.0$", "", version.upper()))

    if VERSION in sieve.raw.column_names:
        return (
            map_distinct(sieve[VERSION], era, pa.int64()).fill_null(BLANK_VERSION).to_numpy()[rows]
        )
    if ICD10_FROM in sieve.raw.column_names:
        return np.where(flags(pc.greater_equal(days, sieve[ICD10_FROM])), ICD10, ICD9)[rows]
    return NO_WAY_TO_TELL


def _distinct_codings(cells: pa.Array, eras: np.ndarray | int) -> tuple[list[Coding], np.ndarray]:
    """Each distinct coding, cleaned once, and which of them each cell holds."""
    keys, spellings = eras, []
    for column in map(pc.dictionary_encode, cells.flatten()):
        spellings.append([*as_text(column.dictionary).to_pylist(), None])
        numbers = column.indices.cast(pa.int64()).fill_null(len(spellings[-1]) - 1)
        keys = keys * len(spellings[-1]) + numbers.to_numpy()
    encoded = pc.dictionary_encode(keys)
    systems, codes = spellings
    parts = np.unravel_index(encoded.dictionary.to_numpy(), (len(ERAS), len(systems), len(codes)))
    distinct = [_coding(systems[s], codes[c], int(era)) for era, s, c in zip(*parts, strict=True)]
    return distinct, encoded.indices.to_numpy()


def _events(sieve: Sieve) -> pa.Table:
    ids, days = sieve.identifier("patient_id"), sieve.date("date")
    rows = pc.list_parent_indices(sieve["codings"]).to_numpy()
    distinct, which = _distinct_codings(sieve["codings"].flatten(), _eras(sieve, days, rows))
    system, code, fault = (pa.array([one[at] for one in distinct], pa.string()) for at in range(3))

    def rows_with(marked: pa.Array) -> np.ndarray:
        found = np.zeros(len(ids), bool)
        found[rows[flags(marked).take(which)]] = True
        return found

    for reason in pc.unique(fault.drop_null()).to_pylist():
        sieve.drop(rows_with(pc.equal(fault, reason)), reason)
    sieve.drop(~rows_with(code.is_valid()), "no code")
    if code.null_count or not sieve.kept.all():
        events = flags(code.is_valid()).take(which) & sieve.kept[rows]
        rows, which = rows[events], which[events]
    columns = [ids.take(rows), days.take(rows), packed(system, which), packed(code, which)]
    concepts = {name: sieve[name].take(rows) for name in CONCEPTS if name in sieve.raw.column_names}
    return pa.table(dict(zip(EVENTS.schema.names, columns, strict=True)) | concepts)


CONCEPTS = ["concept_id", "source_concept_id"]
EVENTS = Shape(
    "events",
    schema(patient_id="str", date="date32", system="str", code="str"),
    _events,
    repetitive=("patient_id", "system", "code", *CONCEPTS),
)
OMOP_EVENTS = replace(EVENTS, schema=pa.schema([*EVENTS.schema, *((n, "str") for n in CONCEPTS)]))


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
