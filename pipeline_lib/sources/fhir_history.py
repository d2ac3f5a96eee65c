"""What FHIR's resources say of each other: versions, deletions, merges and encounters' dates."""

from collections import defaultdict
from datetime import UTC, datetime
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline_lib.sources.sieve import DELETED, MERGED, RETRACTED, SUPERSEDED
from pipeline_lib.sources.values import flags

_NEVER, _LAST = datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC)


def current(rows: pa.Table) -> pa.Table:
    """Gives a problem to each row that no longer counts, and completes the others."""
    rows = _with_problem(rows, *_outdated(rows))
    rows = _with_merged_patients(rows)
    return _with_encounter_dates(rows).filter(~pc.field("deleted"))


def _replaced(rows: pa.Table, name: str, column: pa.Array) -> pa.Table:
    return rows.set_column(rows.schema.get_field_index(name), name, column)


def _with_problem(rows: pa.Table, superseded: np.ndarray, deleted: np.ndarray) -> pa.Table:
    problem = pc.if_else(deleted, DELETED, pc.if_else(superseded, SUPERSEDED, rows["problem"]))
    return _replaced(rows, "problem", problem)


def _outdated(rows: pa.Table) -> tuple[np.ndarray, np.ndarray]:
    """Which rows have a newer version, and which are deleted or are of a deleted patient."""
    keys = pc.binary_join_element_wise(rows["kind"], rows["id"], "/")
    names, counts = pc.value_counts(keys.drop_null()).flatten()
    repeated = np.flatnonzero(flags(pc.is_in(keys, names.filter(pc.greater(counts, 1)))))
    columns = ["kind", "id", "urn", "patient_id", "updated", "version_id", "deleted", "problem"]
    histories = defaultdict(list)
    for at, row in zip(repeated, rows.select(columns).take(repeated).to_pylist(), strict=True):
        histories[row["kind"], row["id"]].append(row | {"at": at})

    superseded, deleted = np.zeros((2, len(rows)), bool)
    gone = set()
    for (kind, identity), history in histories.items():
        deletions = [_time(row["updated"]) or _LAST for row in history if row["deleted"]]
        versions = defaultdict(list)
        for row in (row for row in history if not row["deleted"]):
            # Bundles may each number their own resources from 1.
            unversioned = not (row["updated"] or row["version_id"])
            versions[row["urn"], unversioned and row["patient_id"]].append(row)
        _join_unversioned(versions)
        for copies in versions.values():
            ranks = _ranks(copies)
            newest = max(ranks)
            superseded[
                [c["at"] for c, rank in zip(copies, ranks, strict=True) if rank < newest]
            ] = 1
            if deletions and max(deletions) >= max(_time(c["updated"]) or _NEVER for c in copies):
                deleted[[copy["at"] for copy in copies]] = True
                gone |= {identity} if kind == "Patient" else set()
    theirs = flags(pc.is_in(rows["patient_id"], pa.array(gone, pa.string())))
    return superseded, deleted | theirs


def _join_unversioned(versions: dict[tuple, list[dict[str, Any]]]) -> None:
    """A copy without `meta` is an earlier version of one with it, if the patient is the same."""
    for urn, patient in [key for key in versions if key[1] is not False]:
        if any(copy["patient_id"] == patient for copy in versions.get((urn, False), [])):
            versions[urn, False] += versions.pop((urn, patient))


def _ranks(copies: list[dict[str, Any]]) -> list[tuple]:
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


def _with_merged_patients(rows: pa.Table) -> pa.Table:
    """The records of a patient that is `replaced-by` another belong to that other."""
    patients = rows.filter((pc.field("kind") == "Patient") & ~pc.field("deleted"))
    patients = patients.filter(~pc.field("problem").isin([SUPERSEDED, DELETED]))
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
    if not merged:
        return rows
    new_ids = pa.array(merged.values()).take(pc.index_in(rows["patient_id"], pa.array(merged)))
    rows = _replaced(rows, "patient_id", pc.coalesce(new_ids, rows["patient_id"]))
    # Of the old record, only a death still counts.
    old = flags(new_ids.is_valid()) & flags(pc.equal(rows["kind"], "Patient"))
    for name in ("birth_date", "sex", "race"):
        rows = _replaced(rows, name, pc.if_else(old, None, rows[name]))
    idle = old & flags(rows["death_date"].is_null()) & flags(rows["problem"].is_null())
    return _replaced(rows, "problem", pc.if_else(idle, MERGED, rows["problem"]))


def _with_encounter_dates(rows: pa.Table) -> pa.Table:
    if not len(rows.select(["encounter"]).drop_null()):
        return rows
    visits = rows.select(["kind", "problem", "patient_id", "id", "date"]).filter(
        (pc.field("kind") == "Encounter") & ~pc.field("problem").isin([SUPERSEDED, DELETED])
    )
    known = pc.binary_join_element_wise(visits["patient_id"], visits["id"], "/").combine_chunks()
    wanted = pc.binary_join_element_wise(rows["patient_id"], rows["encounter"], "/")
    theirs = visits["date"].take(pc.index_in(wanted, known, skip_nulls=True))
    return _replaced(rows, "date", pc.coalesce(rows["date"], theirs))
