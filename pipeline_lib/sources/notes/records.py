"""The records of a notes population."""

from functools import partial, reduce

import pyarrow as pa
import pyarrow.compute as pc

from pipeline_lib.errors import RowError
from pipeline_lib.readers.columns import ColumnSpec
from pipeline_lib.readers.reader import Rows
from pipeline_lib.readers.values import as_text, map_distinct, to_mask
from pipeline_lib.sources.notes.record_text import section_of, text_and_outline
from pipeline_lib.sources.source import Source, file_source, listed_files
from pipeline_lib.sources.validation import RowValidator, TableSpec, schema
from pipeline_lib.study.notes import NotesPopulation
from pipeline_lib.terminology.headings import is_diagnosis
from pipeline_lib.terminology.labels import all_diagnoses, first_diagnosis

MAX_CHARACTERS = 100_000
SCHEMA = schema(id="str", label="str", patient="str", date="date32", text="str", outline="str")
FIELDS = ["id", "label", "patient", "date"]


def records_source(population: NotesPopulation, several: bool) -> Source:
    """With `several`, `label` holds all of a record's diagnoses."""
    headers = {"id": "id"} | population.model_dump(include=set(FIELDS), exclude_none=True)
    if population.role == "scoring":
        del headers["label"]
    headers |= {f"section{at}": header for at, header in enumerate(population.text_columns)}
    may_be_absent = {
        "id": population.id is None,
        "label": population.record and is_diagnosis(population.label),
    }
    column_spec = ColumnSpec(
        headers,
        if_present=frozenset(filter(may_be_absent.get, may_be_absent)),
        remedy="Correct `id`, `label` or `sections` in the study file.",
        worksheets=population.worksheets,
    )
    to_raw = partial(_raw, population)
    group = listed_files(
        "records", population.records, population, column_spec, to_raw, population.encoding
    )
    spec = TableSpec("records", SCHEMA, partial(_records, population, several))
    names = [file.name for file in group.files]
    return file_source(
        spec,
        [group],
        population,
        [headers, population.headings, population.worksheets, names, several],
    )


def _raw(population: NotesPopulation, rows: Rows) -> pa.Table:
    columns = {name: rows[name] for name in FIELDS}
    for at, header in enumerate(population.text_columns):
        columns[f"section{at}"] = cells = as_text(rows[f"section{at}"])
        if (long := to_mask(pc.greater(pc.utf8_length(cells), MAX_CHARACTERS))).any():
            raise RowError(
                f"row {rows.numbers[long][0]}: '{header}' is longer than the limit of "
                f"{MAX_CHARACTERS:,} characters. Look for a stray quotation mark."
            )
    if not rows.cells["id"]:
        places = pc.binary_join_element_wise(
            rows.file.name, pa.array(rows.numbers).cast("str"), ":"
        )
        written = [columns[name].is_valid() for name in columns if name.startswith("section")]
        columns["id"] = pc.if_else(reduce(pc.or_, written), places, None)  # a blank row stays blank
    if rows.cells.get("label") == []:
        columns["label"] = section_of(columns["section0"], population.label)
    return rows.table(**columns)


def _records(population: NotesPopulation, several: bool, validator: RowValidator) -> pa.Table:
    ids = validator.identifier("id")
    columns = {
        header: validator[f"section{at}"] for at, header in enumerate(population.text_columns)
    }
    text, outline = text_and_outline(columns, population.headings)
    validator.drop(to_mask(text.is_null()), "no text")
    return validator.table(
        id=ids,
        label=map_distinct(
            validator["label"], all_diagnoses if several else first_diagnosis, pa.string()
        ),
        patient=validator.identifier("patient", required=False),
        date=validator.date("date", required=population.date is not None),
        text=text,
        outline=outline,
    )
