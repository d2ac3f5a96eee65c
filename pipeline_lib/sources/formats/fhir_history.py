"""What FHIR's resources say of each other: versions, deletions, merges and references.

Only the rows that bear on another are held together, so that a large export needs little memory.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import groupby
from operator import itemgetter
from typing import Any
from zlib import crc32

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline_lib.readers.values import to_mask
from pipeline_lib.sources.formats.lookup import Lookup, setting_of, visit_keys
from pipeline_lib.sources.source import RawBatch
from pipeline_lib.sources.validation import DELETED, MERGED, RETRACTED, SUPERSEDED

_NEVER, _LAST = datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC)
_IDENTITY = ["kind", "id", "patient_id", "deleted", "problem"]
_IS_CURRENT = ~pc.field("deleted") & ~pc.field("problem").isin([SUPERSEDED, DELETED])
Row = dict[str, Any]


def key_of(kind: str, id_: str | None) -> int | None:
    """The same for all versions of a resource, and for few others."""
    return None if id_ is None else crc32(f"{kind}/{id_}".encode(errors="replace"))


@dataclass(frozen=True)
class Amendments:
    """What the whole export says of the rows of one batch."""

    superseded: np.ndarray
    deleted: np.ndarray
    deleted_patients: pa.Array
    survivors: pa.Table | None = None  # the `old` and the `new` id of each merged patient
    encounters: Lookup | None = None
    medications: Lookup | None = None

    def apply(self, rows: pa.Table) -> pa.Table:
        """Gives a problem to each row that no longer counts, and completes the others."""
        deleted = self.deleted | to_mask(pc.is_in(rows["patient_id"], self.deleted_patients))
        problem = pc.if_else(self.superseded, SUPERSEDED, rows["problem"])
        rows = _replaced(rows, "problem", pc.if_else(deleted, DELETED, problem))
        if self.survivors:
            rows = _with_merged_patients(rows, self.survivors)
        if self.encounters:
            rows = _with_encounters(rows, self.encounters)
        if self.medications:
            rows = _with_medications(rows, self.medications)
        return rows


def amendments_of(batches: Sequence[RawBatch]) -> list[Amendments]:
    def gather(columns: list[str], condition: pc.Expression) -> list[pa.Table]:
        """Of each batch, with what is known so far."""
        return [
            known.apply(batch([*_IDENTITY, *columns])).filter(condition)
            for batch, known in zip(batches, amendments, strict=True)
        ]

    amendments = _outdated(batches)
    patients = gather(["replaced_by", "replaces"], (pc.field("kind") == "Patient") & _IS_CURRENT)
    survivors = _survivors(pa.concat_tables(patients))
    amendments = [replace(known, survivors=survivors) for known in amendments]

    def current(kind: str, columns: list[str]) -> pa.Table:
        return pa.concat_tables(gather(columns, (pc.field("kind") == kind) & _IS_CURRENT))

    of_visit, of_drug = ["date", "setting", "end_date"], ["codings", "description"]
    visits, drugs = current("Encounter", of_visit), current("Medication", of_drug)
    encounters = Lookup.of(visit_keys(visits["patient_id"], visits["id"]), visits.select(of_visit))
    medications = Lookup.of(drugs["id"], drugs.select(of_drug)) if len(drugs) else None
    return [replace(one, encounters=encounters, medications=medications) for one in amendments]


def _replaced(rows: pa.Table, name: str, column: pa.Array) -> pa.Table:
    return rows.set_column(rows.schema.get_field_index(name), name, column)


def _outdated(batches: Sequence[RawBatch]) -> list[Amendments]:
    """Which rows have a newer version, and which rows and patients are deleted."""
    keys = [batch(["key"])["key"].fill_null(-1).to_numpy() for batch in batches]
    superseded, deleted = ([np.zeros(len(own), bool) for own in keys] for _ in range(2))
    deleted_patients = set()
    for history in _histories(batches, keys):
        deletions = [_time(row["updated"]) or _LAST for row in history if row["deleted"]]
        versions = defaultdict(list)
        for row in (row for row in history if not row["deleted"]):
            # Bundles may each number their own resources from 1.
            unversioned = not (row["updated"] or row["version_id"])
            versions[row["urn"], unversioned and row["patient_id"]].append(row)
        _join_unversioned(versions)
        for copies in versions.values():
            ranks = _ranks(copies)
            newest, latest = max(ranks), max(_time(copy["updated"]) or _NEVER for copy in copies)
            is_deleted = bool(deletions) and max(deletions) >= latest
            for copy, rank in zip(copies, ranks, strict=True):
                superseded[copy["batch"]][copy["at"]] = rank < newest
                deleted[copy["batch"]][copy["at"]] = is_deleted
            if is_deleted and copies[0]["kind"] == "Patient":
                deleted_patients.add(copies[0]["id"])
    patients = pa.array(deleted_patients, pa.string())
    return [Amendments(*masks, patients) for masks in zip(superseded, deleted, strict=True)]


def _histories(batches: Sequence[RawBatch], keys: list[np.ndarray]) -> Iterator[list[Row]]:
    """The rows of each resource that may have several."""
    distinct, counts = np.unique(np.concatenate(keys), return_counts=True)
    is_repeated = (counts > 1) & (distinct >= 0)
    found = []
    for number, (batch, own) in enumerate(zip(batches, keys, strict=True)):
        if len(at := np.flatnonzero(is_repeated[np.searchsorted(distinct, own)])):
            rows = batch([*_IDENTITY, "urn", "updated", "version_id"]).take(at)
            found.append(
                rows.append_column("at", [at]).append_column("batch", [[number] * len(at)])
            )
    if found:
        in_order = pa.concat_tables(found).sort_by([("kind", "ascending"), ("id", "ascending")])
        each = (row for part in in_order.to_batches(10_000) for row in part.to_pylist())
        yield from (list(history) for _, history in groupby(each, itemgetter("kind", "id")))


def _join_unversioned(versions: dict[tuple, list[Row]]) -> None:
    """A copy without `meta` is an earlier version of one with it, if the patient is the same."""
    for urn, patient in [key for key in versions if key[1] is not False]:
        if any(copy["patient_id"] == patient for copy in versions.get((urn, False), [])):
            versions[urn, False] += versions.pop((urn, patient))


def _ranks(copies: list[Row]) -> list[tuple]:
    """By number if all have one, and then by time. Of two that tie, a retraction is the later."""
    numbered = all((copy["version_id"] or "").isdecimal() for copy in copies)
    return [
        (
            numbered and int(copy["version_id"]),
            _time(copy["updated"]) or _NEVER,
            bool(copy["version_id"]),
            copy["problem"] == RETRACTED,
        )
        for copy in copies
    ]


def _time(instant: str | None) -> datetime | None:
    try:
        time = datetime.fromisoformat(instant or "")
    except ValueError:
        return None
    return time if time.tzinfo else time.replace(tzinfo=UTC)


def _survivors(patients: pa.Table) -> pa.Table:
    """The records of a patient that is `replaced-by` another belong to that other."""
    known = set(patients["patient_id"].to_pylist())
    successor: dict[str, str] = {}
    linked = patients.filter(pc.field("replaced_by").is_valid() | pc.field("replaces").is_valid())
    for row in linked.select(["patient_id", "replaced_by", "replaces"]).to_pylist():
        successor |= dict.fromkeys(row["replaces"] or [], row["patient_id"])
        successor |= {row["patient_id"]: row["replaced_by"]} if row["replaced_by"] in known else {}

    def survivor(patient: str) -> str:
        path = [patient]
        while (patient := successor.get(patient, patient)) not in path:
            path.append(patient)
        return min(path[path.index(patient) :])  # the end of the chain, or the same one of a loop

    merged = {old: new for old in successor if (new := survivor(old)) != old}
    return pa.table({"old": list(merged), "new": list(merged.values())})


def _with_merged_patients(rows: pa.Table, survivors: pa.Table) -> pa.Table:
    new_ids = survivors["new"].take(pc.index_in(rows["patient_id"], survivors["old"]))
    rows = _replaced(rows, "patient_id", pc.coalesce(new_ids, rows["patient_id"]))
    if "death_date" not in rows.column_names:  # only the ids were read
        return rows
    # Of the old record, only a death still counts.
    old = to_mask(new_ids.is_valid()) & to_mask(pc.equal(rows["kind"], "Patient"))
    for name in ("birth_date", "sex", "race"):
        rows = _replaced(rows, name, pc.if_else(old, None, rows[name]))
    idle = old & to_mask(rows["death_date"].is_null()) & to_mask(rows["problem"].is_null())
    return _replaced(rows, "problem", pc.if_else(idle, MERGED, rows["problem"]))


def _with_encounters(rows: pa.Table, encounters: Lookup) -> pa.Table:
    """An event has its encounter's setting and end, and its date for want of another."""
    keys = visit_keys(rows["patient_id"], rows["encounter"])
    visit = encounters.take(keys)
    rows = _replaced(rows, "date", pc.coalesce(rows["date"], visit["date"]))
    rows = _replaced(rows, "setting", pc.coalesce(rows["setting"], setting_of(keys, visit)))
    return _replaced(rows, "end_date", pc.coalesce(visit["end_date"], rows["end_date"]))


def _with_medications(rows: pa.Table, medications: Lookup) -> pa.Table:
    drug = medications.take(rows["medication"])
    for name in ("codings", "description"):
        rows = _replaced(rows, name, pc.if_else(drug["found"], drug[name], rows[name]))
    return rows
