"""The events table. A raw row lists its `codings`, and gives an event for each code in them."""

import re
from collections.abc import Mapping
from datetime import date
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline_lib.readers.dates import PLACEHOLDERS_FROM, period_of
from pipeline_lib.readers.reader import LINE
from pipeline_lib.readers.values import as_text, count_rows, encoded_text, map_distinct, to_mask
from pipeline_lib.sources.tables.codings import (
    BLANK_VERSION,
    ERAS,
    ICD9,
    ICD10,
    NO_WAY_TO_TELL,
    Coding,
    read_coding,
    review,
)
from pipeline_lib.sources.tables.details import DETAILS, read_details
from pipeline_lib.sources.validation import HARMLESS, STATIC_FACT, RowValidator, TableSpec, schema

# A raw table has one of these columns if it can tell ICD-9 from ICD-10.
VERSION, ICD10_FROM = "version", "icd10_from"
# CMS writes 0 for ICD-10.
_ERA_OF_VERSION = {"9": ICD9, "09": ICD9, "10": ICD10, "0": ICD10}
CONCEPTS = ["concept_id", "source_concept_id"]
STANDARD = ["standard_system", "standard_code"]
SUSPECTED = "suspected"
NO_CODE = "no code"

# The side outputs. `codes` counts each distinct coding, and `seen` has each patient's last day.
CODES, SEEN = "codes", "seen"
# `undated` has the codes whose row lacks only a day, and `unread` the text of other unusable ones.
UNDATED, UNREAD = "undated", "unread"
# Where a source has a hierarchy: the ancestors of each concept that occurs.
ANCESTORS = "ancestors"
_PERIOD = pa.struct({"earliest": pa.date32(), "latest": pa.date32()})


def _eras(validator: RowValidator, days: pa.Array, rows: np.ndarray) -> np.ndarray | int:
    def era(version: str) -> int | None:
        return _ERA_OF_VERSION.get(re.sub(r"^ICD\W*|\W*(CM|PCS)$|\.0$", "", version.upper()))

    if VERSION in validator.raw.column_names:
        return (
            map_distinct(validator[VERSION], era, pa.int64())
            .fill_null(BLANK_VERSION)
            .to_numpy()[rows]
        )
    if ICD10_FROM in validator.raw.column_names:
        return np.where(to_mask(pc.greater_equal(days, validator[ICD10_FROM])), ICD10, ICD9)[rows]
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
    distinct = [
        read_coding(systems[s], codes[c], int(era)) for era, s, c in zip(*parts, strict=True)
    ]
    return distinct, encoded.indices.to_numpy()


def _events(
    extra: list[str], meanings: Mapping[str, str | None], validator: RowValidator
) -> pa.Table:
    ids = validator.identifier("patient_id")
    identified = validator.kept
    days = validator.date("date")
    dated = validator.kept
    rows = pc.list_parent_indices(validator["codings"]).to_numpy()
    distinct, which = _distinct_codings(
        validator["codings"].flatten(), _eras(validator, days, rows)
    )

    def rows_with(marked: list[bool]) -> np.ndarray:
        found = np.zeros(len(ids), bool)
        found[rows[np.array(marked, bool)[which]]] = True
        return found

    # A row with one bad cell is listed as dropped, and its other codes count all the same.
    for fault in sorted({one.fault for one in distinct if one.fault}):
        validator.drop(rows_with([one.fault == fault for one in distinct]), fault)
    details = read_details(validator, meanings)
    uncoded = ~rows_with([bool(one.codes) for one in distinct])
    if "setting" in details and uncoded.any():
        # A stay or a visit is an event even if nothing was coded in it.
        settings = details["setting"]
        visits = np.flatnonzero(uncoded & to_mask(settings.is_valid()))
        rows, uncoded[visits] = np.append(rows, visits), False
        which = np.append(which, len(distinct) + settings.indices.take(visits).to_numpy())
        distinct += [Coding((("VISIT", name),)) for name in settings.dictionary.to_pylist()]
    validator.drop(uncoded, NO_CODE)
    usable = which if dated.all() else which[dated[rows]]
    for coding, count in zip(distinct, np.bincount(usable).tolist(), strict=False):
        validator.findings[coding] += count
    if not validator.kept.all():
        validator.side_outputs[UNREAD] = _unread(validator, identified, distinct, rows, which)

    rows, system, code = _each_code(distinct, rows, which)
    columns = {"patient_id": ids.take(rows), "date": days.take(rows), "system": system}
    details |= {name: validator[name] for name in extra if name in validator.raw.column_names}
    if SUSPECTED in extra:
        details[SUSPECTED] = pa.array(to_mask(validator[SUSPECTED].cast(pa.bool_())))
    events = pa.table(columns | {"code": code} | {n: own.take(rows) for n, own in details.items()})
    # 9999-12-31 says no more than a blank does.
    timeless = to_mask(pc.equal(validator["problem"], STATIC_FACT))
    undated = (
        timeless
        | (identified & ~dated)
        | (dated & to_mask(pc.greater_equal(days, PLACEHOLDERS_FROM)))
    )
    if undated.any():
        periods = map_distinct(validator["date"].take(rows[undated[rows]]), period_of, _PERIOD)
        doubtful = events.filter(undated[rows]).drop_columns("date")
        for name, bounds in zip(_PERIOD.names, periods.flatten(), strict=True):
            doubtful = doubtful.append_column(name, bounds)
        validator.side_outputs[UNDATED] = doubtful
    if not dated.all():
        events = events.filter(dated[rows])
    validator.side_outputs[CODES] = _count_codings(events)
    validator.side_outputs[SEEN] = last_seen(events)
    return events


def _count_codings(events: pa.Table) -> pa.Table:
    others = {"patient_id", "date", "value", "end_date", "description"}
    codings = events.select([name for name in events.column_names if name not in others])
    if "value" in events.column_names:
        codings = codings.append_column("has_value", events["value"].is_valid())
    return count_rows(codings)


def _each_code(
    distinct: list[Coding], rows: np.ndarray, which: np.ndarray
) -> tuple[np.ndarray, pa.Array, pa.Array]:
    """The row, the system and the code of each code in the cells."""
    sizes = np.array([len(one.codes) for one in distinct], np.int32)
    if (sizes != 1).any():
        firsts, each = np.cumsum(sizes) - sizes, sizes[which]
        rows = rows.repeat(each)
        which = (firsts[which] - (np.cumsum(each) - each)).repeat(each) + np.arange(len(rows))
    pairs = [pair for one in distinct for pair in one.codes]
    system, code = (pa.array([pair[at] for pair in pairs], pa.string()) for at in (0, 1))
    return rows, encoded_text(system, which), encoded_text(code, which)


def _unread(
    validator: RowValidator,
    identified: np.ndarray,
    distinct: list[Coding],
    rows: np.ndarray,
    which: np.ndarray,
) -> pa.Table:
    """Whatever might be a code, and was lost for another reason than its date."""
    reasons = np.array([*validator.reasons, ""])[validator.verdicts]
    malformed = to_mask(validator[LINE].is_valid())
    faulty = np.array([bool(one.fault) for one in distinct], bool)[which]
    lost = (faulty | ~identified[rows]) & ~(np.isin(reasons, list(HARMLESS)) | malformed)[rows]
    cells = [distinct[at] for at in which[lost]]
    at = np.append(rows[lost], np.flatnonzero(malformed))
    return pa.table(
        {
            "file": validator["file"].take(at),
            "row": validator["row"].take(at),
            "reason": pa.array(reasons[at], pa.string()),
            "system": [one.stated_system for one in cells] + [None] * malformed.sum(),
            "text": [one.written for one in cells] + validator[LINE].drop_null().to_pylist(),
        }
    )


def last_seen(events: pa.Table) -> pa.Table:
    """Each patient's number of events, and their last day other than a placeholder."""
    ids = pc.dictionary_encode(events["patient_id"].combine_chunks())
    patients, never = ids.indices.to_numpy(), np.iinfo(np.int32).min
    days = events["date"].cast(pa.int32()).to_numpy()
    last = np.full(len(ids.dictionary), never, np.int32)
    np.maximum.at(
        last, patients, np.where(days < (PLACEHOLDERS_FROM - date(1970, 1, 1)).days, days, never)
    )
    counts = np.bincount(patients, minlength=len(last))
    columns = [ids.dictionary, pa.array(last, mask=last == never).cast(pa.date32()), counts]
    return pa.table(columns, ["patient_id", "last_day", "events"]).filter(counts > 0)


def events_spec(meanings: Mapping[str, str | None], **extra: str) -> TableSpec:
    """`meanings` are the population's `settings`, and `extra` the format's own columns."""
    codes = {"system": "str", "code": "str"} | extra
    columns = codes | DETAILS
    return TableSpec(
        "events",
        schema(patient_id="str", date="date32", **columns),
        partial(_events, list(extra), meanings),
        repetitive=("patient_id", *(name for name, kind in columns.items() if kind == "str")),
        side_outputs={
            CODES: schema(**codes, unit="str", setting="str", has_value="bool", rows="int64"),
            SEEN: schema(part="str", patient_id="str", last_day="date32", events="int64"),
            UNDATED: schema(patient_id="str", **columns, earliest="date32", latest="date32"),
            UNREAD: schema(file="str", row="int64", reason="str", system="str", text="str"),
        },
        review=review,
    )


EVENTS = events_spec({})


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
