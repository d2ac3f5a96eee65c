"""FHIR R4, as bulk NDJSON or as bundles."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby, islice

import pyarrow as pa
import pyarrow.compute as pc

from pipeline_lib.errors import InputError
from pipeline_lib.readers.files import JSON_LINES, File, suffix_of
from pipeline_lib.readers.formats import reading
from pipeline_lib.readers.json_lines import NOT_JSON
from pipeline_lib.readers.listing import list_files
from pipeline_lib.readers.reader import LINE
from pipeline_lib.runtime.workers import in_runs
from pipeline_lib.sources.formats.fhir_files import Entry, entries
from pipeline_lib.sources.formats.fhir_history import Amendments, amendments_of
from pipeline_lib.sources.formats.fhir_resources import DATES, Row, rows_of
from pipeline_lib.sources.source import Partition, RawBatch, Source
from pipeline_lib.sources.tables.details import DETAILS
from pipeline_lib.sources.tables.events import EVENTS, SUSPECTED, events_spec
from pipeline_lib.sources.tables.people import PATIENTS
from pipeline_lib.sources.validation import TableSpec, conformed, schema
from pipeline_lib.study.coded_records import OnsetPopulation

BATCH_ROWS = 5000
RUNS_OF_BUNDLES = 256
_COLUMNS = {
    PATIENTS.name: PATIENTS.schema.names,
    EVENTS.name: ["patient_id", "date", "codings", SUSPECTED, *DETAILS],
}
# One row for a resource of any kind. For each kind that is not read, one row has a `count`.
RAW = schema(
    **dict.fromkeys(["file", "part", "problem", LINE, "kind", "id", "urn"], "str"),
    **dict.fromkeys(["updated", "version_id", "replaced_by", "encounter", "date"], "str"),
    **dict.fromkeys(["medication", *DETAILS], "str"),
    **dict.fromkeys(PATIENTS.schema.names, "str"),
    **dict.fromkeys(["row", "count", "key"], "int64"),
    **dict.fromkeys(["deleted", SUSPECTED], "bool"),
    replaces=pa.list_(pa.string()),
    codings=pa.list_(pa.struct({"system": pa.string(), "code": pa.string()})),
)


def fhir_sources(population: OnsetPopulation) -> list[Source]:
    listing = list_files([population.path or ""], lambda file: suffix_of(file) in JSON_LINES)
    for file in listing.files:
        if suffix_of(file) not in (".json", *JSON_LINES):
            raise InputError(
                f"{file}: FHIR is read as .ndjson, or as bundles in .json. Convert this file, move "
                "it away, or name the others with a glob such as *.ndjson."
            )

    def source(spec: TableSpec, kinds: list[str]) -> Source:
        read = partial(_read, population.encoding, kinds, population.path or "")
        partitions = [Partition("", partial(read, files)) for files in _in_parts(listing.files)]
        left_out = listing.left_out if spec.name == EVENTS.name else {}
        resolve = partial(_resolve, spec.name)
        return Source(
            spec, listing.files, "fhir", lambda _: partitions, population, left_out, resolve
        )

    events = events_spec(population.settings, **{SUSPECTED: "bool"})
    kinds = [kind for kind in DATES if kind not in (population.leave_out or [])]
    return [source(PATIENTS, ["Patient"]), source(events, ["Patient", "Medication", *kinds])]


def _in_parts(files: Sequence[File]) -> Iterator[Sequence[File]]:
    """Each bulk file alone, and bundles some at a time."""
    for is_bulk, alike in groupby(files, lambda file: suffix_of(file) in JSON_LINES):
        own = list(alike)
        yield from in_runs(own, len(own) if is_bulk else RUNS_OF_BUNDLES)


def _read(
    encoding: str, kinds: list[str], export: str, files: Sequence[File]
) -> Iterator[pa.Table]:
    # A bundle holds too few rows to be judged alone.
    part = str(files[0]) if suffix_of(files[0]) in JSON_LINES else export
    rows = (row for file in files for row in _rows_in(file, encoding, kinds, part))
    while batch := list(islice(rows, BATCH_ROWS)):
        filled = set[str]().union(*batch)
        rows_type = pa.struct([column for column in RAW if column.name in filled])
        with reading(part, encoding):
            table = pa.Table.from_struct_array(pa.array(batch, rows_type))
        yield conformed(table, RAW)


def _rows_in(file: File, encoding: str, kinds: list[str], part: str) -> Iterator[Row]:
    place, others = {"file": str(file), "part": part}, Counter[str]()
    with reading(file, encoding):
        for number, entry in entries(file, encoding, kinds, others):
            for row in (
                rows_of(entry) if isinstance(entry, Entry) else [{"problem": NOT_JSON, LINE: entry}]
            ):
                yield {"row": number, "deleted": False, **place, **row}
    yield from (place | {"kind": kind, "count": count} for kind, count in others.items())
    yield place  # so that a file of no resources has a table too


def _resolve(table: str, batches: Sequence[RawBatch]) -> list[Partition]:
    unread: Counter[str] = Counter()
    parts = defaultdict(list)
    for batch, amendments in zip(batches, amendments_of(batches), strict=True):
        rows = batch(["part", "kind", "count"])
        parts[rows["part"][0].as_py()].append((batch, amendments))
        for row in rows.drop_null().to_pylist():
            unread[row["kind"]] += row["count"]
    left_out = {f"{kind} ({n:,})": "resource types that are not read" for kind, n in unread.items()}
    return [
        Partition("", partial(iter, []), left_out if table == EVENTS.name else {}),
        *(Partition(part, partial(_current_rows, table, own)) for part, own in parts.items()),
    ]


def _current_rows(table: str, batches: list[tuple[RawBatch, Amendments]]) -> Iterator[pa.Table]:
    of_patient = pc.field("kind") == "Patient"
    # A broken line may have been of either table, and is counted once.
    of_event = ~pc.field("kind").isin(["Patient", "Medication"])
    belongs = of_patient if table == PATIENTS.name else of_event
    for batch, amendments in batches:
        rows = amendments.apply(batch(None)).filter(belongs & ~pc.field("deleted"))
        yield rows.select(["file", "row", "problem", LINE, *_COLUMNS[table]])
