"""The records of a notes population."""

from functools import partial, reduce

import pyarrow as pa
import pyarrow.compute as pc

from pipeline_lib.errors import InputError
from pipeline_lib.sources.columns import Wanted
from pipeline_lib.sources.record_text import record_text, section_of
from pipeline_lib.sources.sheet import Rows
from pipeline_lib.sources.sieve import Shape, Sieve, schema
from pipeline_lib.sources.source import Source, described_group, sheet_source
from pipeline_lib.sources.values import as_text, flags, map_distinct
from pipeline_lib.study.headings import is_diagnosis
from pipeline_lib.study.labels import first_diagnosis
from pipeline_lib.study.notes import NotesPopulation

MAX_CHARACTERS = 100_000
SCHEMA = schema(id="str", label="str", patient="str", date="date32", text="str")
FIELDS = ["id", "label", "patient", "date"]


def records_source(population: NotesPopulation) -> Source:
    headers = {"id": "id"} | population.model_dump(include=set(FIELDS), exclude_none=True)
    if population.role == "scoring":
        del headers["label"]
    headers |= {f"section{at}": header for at, header in enumerate(population.text_columns)}
    may_be_absent = {
        "id": population.id is None,
        "label": population.record and is_diagnosis(population.label),
    }
    wanted = Wanted(
        headers,
        if_present=frozenset(filter(may_be_absent.get, may_be_absent)),
        remedy="Correct `id`, `label` or `sections` in the study file.",
        worksheets=population.worksheets,
    )
    to_raw = partial(_raw, population)
    group = described_group(
        "records", population.records, population, wanted, to_raw, population.encoding
    )
    shape = Shape("records", SCHEMA, partial(_records, population))
    return sheet_source(
        shape,
        [group],
        population,
        [headers, population.headings, population.worksheets, [file.name for file in group.files]],
    )


def _raw(population: NotesPopulation, rows: Rows) -> pa.Table:
    columns = {name: rows[name] for name in FIELDS}
    for at, header in enumerate(population.text_columns):
        columns[f"section{at}"] = cells = as_text(rows[f"section{at}"])
        if (long := flags(pc.greater(pc.utf8_length(cells), MAX_CHARACTERS))).any():
            raise InputError(
                f"row {rows.numbers[long][0]}: '{header}' is longer than the limit of "
                f"{MAX_CHARACTERS:,} characters. Look for a stray quotation mark."
            )
    if not rows.cells["id"]:
        places = pc.binary_join_element_wise(
            rows.file_name, pa.array(rows.numbers).cast("str"), ":"
        )
        written = [columns[name].is_valid() for name in columns if name.startswith("section")]
        columns["id"] = pc.if_else(reduce(pc.or_, written), places, None)  # a blank row stays blank
    if rows.cells.get("label") == []:
        columns["label"] = section_of(columns["section0"], population.label)
    return rows.table(**columns)


def _records(population: NotesPopulation, sieve: Sieve) -> pa.Table:
    ids = sieve.identifier("id")
    columns = {header: sieve[f"section{at}"] for at, header in enumerate(population.text_columns)}
    text = record_text(columns, population.headings)
    sieve.drop(flags(text.is_null()), "no text")
    return sieve.table(
        id=ids,
        label=map_distinct(sieve["label"], first_diagnosis, pa.string()),
        patient=sieve.identifier("patient", required=False),
        date=sieve.date("date", required=population.date is not None),
        text=text,
    )
