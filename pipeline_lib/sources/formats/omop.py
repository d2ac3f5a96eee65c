"""OMOP CDM 5.2-5.4: a folder with a file, or a folder of files, for each table."""

import re
from collections.abc import Callable
from functools import lru_cache, partial

import pyarrow as pa
import pyarrow.compute as pc

from pipeline_lib.errors import InputError
from pipeline_lib.readers.columns import ColumnSpec
from pipeline_lib.readers.files import File, stored_files
from pipeline_lib.readers.formats import has_columns, read_columns
from pipeline_lib.readers.listing import entries, export_folder, is_housekeeping, list_files
from pipeline_lib.readers.reader import Rows
from pipeline_lib.readers.values import as_text, encoded_text, map_distinct
from pipeline_lib.runtime.digests import stamp
from pipeline_lib.sources.source import FileGroup, Source, file_source
from pipeline_lib.sources.tables.events import CONCEPTS, OMOP_EVENTS, STANDARD, codings
from pipeline_lib.sources.tables.people import ENROLMENT, PATIENTS
from pipeline_lib.sources.validation import DAMAGED, DAMAGED_CAUSE
from pipeline_lib.study.onset import OnsetPopulation
from pipeline_lib.terminology import icd
from pipeline_lib.terminology.codes import CONCEPT_IDS, normalise_code, normalise_system

REQUIRED = ("person", "condition_occurrence")
SEXES = {"8507": "male", "8532": "female"}
RACES = {"8527": "white", "8516": "black", "8515": "asian", "8657": "native", "8557": "pacific"}
SOURCE_SYSTEMS = {"condition": ["ICD9CM", "ICD10CM"], "procedure": ["ICD9Proc", "ICD10PCS"]}
FIRST_LOCAL_CONCEPT = 2_000_000_000
REMEDY = "Cohortline reads OMOP CDM 5.2 to 5.4."
CONCEPT_COLUMNS = ColumnSpec(
    {"id": "concept_id", "system": "vocabulary_id", "code": "concept_code"},
    remedy=REMEDY,
    quoted_tabs=False,
)


class _Export:
    """Hands out the files of each table, and remembers the rest."""

    def __init__(self, population: OnsetPopulation) -> None:
        self.folder = export_folder(population.path or "")
        self.encoding = population.encoding
        self.unclaimed = list(entries(self.folder))
        self.left_out: dict[str, str] = {}

    def claim(self, table: str, column_spec: ColumnSpec) -> list[File]:
        """A table's own name with part numbers, or any other that holds it and has its columns."""
        own = re.compile(rf"{table}([._-](part)?[._-]?\d+)*(\.\w+)*", re.IGNORECASE)
        held = re.compile(rf"(?<![a-z]){table.replace('_', '[_ -]?')}(?![a-z])", re.IGNORECASE)
        found = [
            entry
            for entry in self.unclaimed
            if not is_housekeeping(entry)
            and (
                own.fullmatch(entry.name)
                or (held.search(entry.name) and self._fits(entry, column_spec))
            )
        ]
        if not found and table in REQUIRED:
            raise InputError(f"{self.folder} has no {table} table, such as {table}.csv. {REMEDY}")
        self.unclaimed = [entry for entry in self.unclaimed if entry not in found]
        listing = list_files(found, partial(has_columns, column_spec, self.encoding))
        self.left_out |= listing.left_out
        return listing.files

    def _fits(self, entry: File, column_spec: ColumnSpec) -> bool:
        try:
            return has_columns(column_spec, self.encoding, list_files([entry]).files[0])
        except InputError:
            return False


def omop_sources(population: OnsetPopulation) -> list[Source]:
    export = _Export(population)

    def group(table: str, to_raw: Callable, optional: str = "", **headers: str) -> FileGroup:
        column_spec = ColumnSpec(
            {"patient_id": "person_id"} | headers,
            if_present=frozenset(optional.split()),
            remedy=REMEDY,
        )
        return FileGroup(export.claim(table, column_spec), column_spec, to_raw)

    concepts = export.claim("concept", CONCEPT_COLUMNS)
    stamps = tuple(stamp(stored) for file in concepts for stored in stored_files(file))

    def coded(domain: str, day: str) -> FileGroup:
        return group(
            f"{domain}_occurrence",
            partial(_coded_events, domain, tuple(concepts), stamps, population.encoding),
            optional="source_concept value",
            date=day,
            concept=f"{domain}_concept_id",
            source_concept=f"{domain}_source_concept_id",
            value=f"{domain}_source_value",
        )

    person = group(
        "person",
        _person,
        optional="month day birth sex_value race",
        year="year_of_birth",
        month="month_of_birth",
        day="day_of_birth",
        birth="birth_datetime",
        sex="gender_concept_id",
        sex_value="gender_source_value",
        race="race_concept_id",
    )
    death = group("death", _death, optional="time", date="death_date", time="death_datetime")
    events = [
        coded("condition", "condition_start_date"),
        coded("procedure", "procedure_date"),
        group("visit_occurrence", _visits, date="visit_start_date", concept="visit_concept_id"),
    ]
    periods = group(
        "observation_period",
        lambda rows: rows.table(**{name: rows[name] for name in ENROLMENT.schema.names}),
        start_date="observation_period_start_date",
        end_date="observation_period_end_date",
    )
    left_out = export.left_out | dict.fromkeys(
        map(str, export.unclaimed), "not a table that is read"
    )
    sources = [
        file_source(PATIENTS, [person, death], population),
        file_source(OMOP_EVENTS, events, population, also_reads=concepts, left_out=left_out),
    ]
    return sources + ([file_source(ENROLMENT, [periods], population)] if periods.files else [])


def _whole_numbers(cells: pa.Array) -> pa.Array:
    """Concept ids and parts of a date, in which 0 means that there is none."""

    def digits(text: str) -> str | None:
        if re.match(DAMAGED, text):
            raise InputError(f"the number {text} {DAMAGED_CAUSE}")
        return text.removesuffix(".0").lstrip("0") or None

    return map_distinct(cells, digits, pa.string())


def _person(rows: Rows) -> pa.Table:
    year, month, day = (_whole_numbers(rows[name]) for name in ("year", "month", "day"))
    birth = pc.coalesce(
        pc.binary_join_element_wise(year, month, day, "-"),
        as_text(rows["birth"]),
        pc.binary_join_element_wise(year, month, "-"),
        year,
    )
    sex = map_distinct(_whole_numbers(rows["sex"]), SEXES.get, pa.string())
    return rows.table(
        patient_id=rows["patient_id"],
        birth_date=birth,
        sex=pc.coalesce(sex, as_text(rows["sex_value"])),
        race=map_distinct(
            _whole_numbers(rows["race"]), lambda c: RACES.get(c, f"concept {c}"), "str"
        ),
    )


def _death(rows: Rows) -> pa.Table:
    day = pc.coalesce(as_text(rows["date"]), as_text(rows["time"]))
    # Left blank, a dead patient would pass for a living one.
    return rows.table(patient_id=rows["patient_id"], death_date=day.fill_null("unknown"))


def _visits(rows: Rows) -> pa.Table:
    concept = _whole_numbers(rows["concept"])
    coding = codings((pa.repeat("VISIT", len(rows)), concept.fill_null("0")))
    none = pa.nulls(len(rows), pa.string())
    return _event_rows(rows, coding, [concept, none, none, none])


def _event_rows(rows: Rows, coding: pa.Array, concepts: list[pa.Array]) -> pa.Table:
    named = dict(zip([*CONCEPTS, *STANDARD], concepts, strict=True))
    return rows.table(patient_id=rows["patient_id"], date=rows["date"], codings=coding, **named)


@lru_cache(maxsize=1)
def _concept_table(files: tuple[File, ...], stamps: tuple, encoding: str) -> pa.Table:
    """Loaded once in each worker. `stamps` tells a changed file from the one that was loaded."""
    table = read_columns(files, CONCEPT_COLUMNS, encoding)
    return table.set_column(0, "id", pc.replace_substring_regex(table["id"], r"\.0$", ""))


def _coded_events(
    domain: str, files: tuple[File, ...], stamps: tuple, encoding: str, rows: Rows
) -> pa.Table:
    concept, source = _whole_numbers(rows["concept"]), _whole_numbers(rows["source_concept"])
    keys = pc.binary_join_element_wise(
        concept, source, as_text(rows["value"]), "\t", null_handling="replace"
    )
    table = _concept_table(files, stamps, encoding)
    used = table.filter(pc.is_in(table["id"], pc.unique(pa.concat_arrays([concept, source]))))
    listed = {row["id"]: (row["system"], row["code"]) for row in used.drop_null().to_pylist()}
    # A concept whose code a spreadsheet has rounded still has its id.
    known = {number: pair for number, pair in listed.items() if not re.match(DAMAGED, pair[1])}
    encoded = pc.dictionary_encode(keys)
    found = [
        (*_coding(domain, known, *parts), *_normalised(listed.get(parts[0])))
        for parts in (key.split("\t", 2) for key in encoded.dictionary.to_pylist())
    ]
    system, code, *standard = (
        encoded_text(pa.array([one[at] for one in found], pa.string()), encoded.indices)
        for at in range(4)
    )
    return _event_rows(rows, codings((system, code)), [concept, source, *standard])


def _normalised(pair: tuple[str, str] | None) -> tuple[str | None, str | None]:
    if pair is None:
        return None, None
    system = normalise_system(pair[0])
    return system, normalise_code(system, pair[1])


def _coding(
    domain: str, known: dict[str, tuple[str, str]], concept: str, source: str, value: str
) -> tuple[str, str]:
    """The code as the hospital wrote it if its system is certain, or else the standard concept."""
    is_local = source.isdigit() and int(source) >= FIRST_LOCAL_CONCEPT
    if source in known and not (is_local and concept):
        return known[source]
    # The export matched this value to a public vocabulary, but came without that concept.
    if source and not is_local and (system := _system_of(value, domain)):
        return system, value
    if concept or source:
        return known.get(concept, (CONCEPT_IDS, concept or source))
    system = _system_of(value, domain) if "." in value else None
    return system or "UNMAPPED", value


def _system_of(value: str, domain: str) -> str | None:
    if domain == "procedure" and re.fullmatch(r"\d{4}[\dFTU]", value):
        return "CPT4"
    if domain == "procedure" and re.fullmatch(r"[A-U]\d{4}", value):
        return "HCPCS"
    candidates = SOURCE_SYSTEMS[domain]
    if dotted := re.match(r"E(\d+)\.", value):
        return candidates[len(dotted[1]) == 2]
    if system := icd.system_of(value.upper().replace(".", ""), candidates):
        return system
    # No other list has a dotted code like this, so it is of another edition of ICD-10.
    national = domain == "condition" and re.fullmatch(r"[A-UW-Z]\d\d\.[\dxX]+", value)
    return "ICD10CM" if national else None
