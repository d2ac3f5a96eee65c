"""OMOP CDM 5.2-5.4: a folder with a file, or a folder of files, for each table."""

import re
from collections.abc import Callable
from functools import lru_cache, partial

import pyarrow as pa
import pyarrow.compute as pc

from pipeline_lib import icd
from pipeline_lib.errors import InputError
from pipeline_lib.sources.columns import Wanted
from pipeline_lib.sources.digests import stamp
from pipeline_lib.sources.events import OMOP_EVENTS, codings
from pipeline_lib.sources.files import list_files
from pipeline_lib.sources.people import ENROLMENT, PATIENTS
from pipeline_lib.sources.sheet import Rows
from pipeline_lib.sources.source import SheetGroup, Source, sheet_source
from pipeline_lib.sources.tabular import read_columns
from pipeline_lib.sources.values import as_text, map_distinct
from pipeline_lib.storage import Place, children, place
from pipeline_lib.study.codes import CONCEPT_IDS
from pipeline_lib.study.onset import OnsetPopulation

REQUIRED = ("person", "condition_occurrence")
SEXES = {"8507": "male", "8532": "female"}
RACES = {"8527": "white", "8516": "black", "8515": "asian", "8657": "native", "8557": "pacific"}
SOURCE_SYSTEMS = {"condition": ["ICD9CM", "ICD10CM"], "procedure": ["ICD9Proc", "ICD10PCS"]}
FIRST_LOCAL_CONCEPT = 2_000_000_000
REMEDY = "Cohortline reads OMOP CDM 5.2 to 5.4."


def _files_of(table: str, population: OnsetPopulation) -> list[Place]:
    folder = place(population.path or "")
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Relative paths start at the study file.")
    pattern = re.compile(rf"{table}([._-](part)?[._-]?\d+)*(\.\w+)*", re.IGNORECASE)
    found = [str(path) for path in children(folder) if pattern.fullmatch(path.name)]
    if not found and table in REQUIRED:
        raise InputError(f"{folder} has no {table} table, such as {table}.csv. {REMEDY}")
    return list_files(found)


def omop_sources(population: OnsetPopulation) -> list[Source]:
    def group(table: str, to_raw: Callable, optional: str = "", **headers: str) -> SheetGroup:
        wanted = Wanted(
            {"patient_id": "person_id"} | headers,
            if_present=frozenset(optional.split()),
            remedy=REMEDY,
        )
        return SheetGroup(_files_of(table, population), wanted, to_raw)

    concepts = _files_of("concept", population)
    stamps = tuple(map(stamp, concepts))

    def coded(domain: str, day: str) -> SheetGroup:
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
    sources = [
        sheet_source(PATIENTS, [person, death], population),
        sheet_source(OMOP_EVENTS, events, population, also_reads=concepts),
    ]
    return sources + ([sheet_source(ENROLMENT, [periods], population)] if periods.files else [])


def _concept_ids(cells: pa.Array) -> pa.Array:
    """Concept 0 means that there is none."""
    return map_distinct(
        cells, lambda text: text.removesuffix(".0").lstrip("0") or None, pa.string()
    )


def _person(rows: Rows) -> pa.Table:
    year, month, day = (_concept_ids(rows[name]) for name in ("year", "month", "day"))
    birth = pc.coalesce(
        pc.binary_join_element_wise(year, month, day, "-"),
        as_text(rows["birth"]),
        pc.binary_join_element_wise(year, month, "-"),
        year,
    )
    sex = map_distinct(_concept_ids(rows["sex"]), SEXES.get, pa.string())
    return rows.table(
        patient_id=rows["patient_id"],
        birth_date=birth,
        sex=pc.coalesce(sex, as_text(rows["sex_value"])),
        race=map_distinct(
            _concept_ids(rows["race"]), lambda c: RACES.get(c, f"concept {c}"), "str"
        ),
    )


def _death(rows: Rows) -> pa.Table:
    day = pc.coalesce(as_text(rows["date"]), as_text(rows["time"]))
    # Left blank, a dead patient would pass for a living one.
    return rows.table(patient_id=rows["patient_id"], death_date=day.fill_null("unknown"))


def _visits(rows: Rows) -> pa.Table:
    concept = _concept_ids(rows["concept"])
    coding = codings((pa.repeat("VISIT", len(rows)), concept.fill_null("0")))
    return _event_rows(rows, coding, concept, _concept_ids(rows["source_concept"]))


def _event_rows(rows: Rows, coding: pa.Array, concept: pa.Array, source: pa.Array) -> pa.Table:
    named = {name: rows[name] for name in ("patient_id", "date")}
    return rows.table(**named, codings=coding, concept_id=concept, source_concept_id=source)


@lru_cache(maxsize=1)
def _concept_table(files: tuple[Place, ...], stamps: tuple, encoding: str) -> pa.Table:
    """Loaded once in each worker. `stamps` tells a changed file from the one that was loaded."""
    headers = {"id": "concept_id", "system": "vocabulary_id", "code": "concept_code"}
    return read_columns(files, Wanted(headers, remedy=REMEDY, quoted_tabs=False), encoding)


def _coded_events(
    domain: str, files: tuple[Place, ...], stamps: tuple, encoding: str, rows: Rows
) -> pa.Table:
    concept, source = _concept_ids(rows["concept"]), _concept_ids(rows["source_concept"])
    keys = pc.binary_join_element_wise(
        concept, source, as_text(rows["value"]), "\t", null_handling="replace"
    )
    table = _concept_table(files, stamps, encoding)
    used = table.filter(pc.is_in(table["id"], pc.unique(pa.concat_arrays([concept, source]))))
    known = {row["id"]: (row["system"], row["code"]) for row in used.to_pylist()}
    encoded = pc.dictionary_encode(keys)
    found = [_coding(domain, known, *key.split("\t", 2)) for key in encoded.dictionary.to_pylist()]
    systems, codes = (pa.array([pair[at] for pair in found], pa.string()) for at in (0, 1))
    coding = codings((systems.take(encoded.indices), codes.take(encoded.indices)))
    return _event_rows(rows, coding, concept, source)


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
    return icd.system_of(value.upper().replace(".", ""), candidates)
