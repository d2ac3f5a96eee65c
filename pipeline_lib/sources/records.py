"""The records of a notes population."""

import re
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from pipeline_lib.sources.clean import Shape, Sieve, schema
from pipeline_lib.sources.columns import Wanted
from pipeline_lib.sources.files import list_files
from pipeline_lib.sources.sheet import Rows
from pipeline_lib.sources.source import Source, sheet_pieces
from pipeline_lib.sources.values import as_text, flags
from pipeline_lib.study.notes import NotesPopulation


def normalise_text(cells: pa.Array) -> pa.Array:
    """Half-width forms, lower case and single spaces; null if nothing is left."""
    text = pc.utf8_lower(pc.utf8_normalize(as_text(cells), "NFKC"))
    # _x000d_ is how spreadsheets escape a carriage return.
    text = pc.replace_substring_regex(text, r"(_x000[9ad]_|[\s\p{Z}\p{Cc}])+", " ")
    text = pc.utf8_trim_whitespace(pc.replace_substring_regex(text, r"\p{Cf}", ""))
    return pc.if_else(pc.equal(text, ""), None, text)


def join_sections(sections: list[pa.Array]) -> pa.Array:
    """The one text that models see, at training and at scoring alike."""
    parts = [as_text(section).fill_null("") for section in sections]
    return normalise_text(pc.binary_join_element_wise(*parts, " "))


def _records(dated: bool, sieve: Sieve) -> pa.Table:
    ids = sieve.identifier("id")
    text = join_sections([sieve[n] for n in sieve.raw.column_names if re.match(r"section\d", n)])
    sieve.drop(flags(text.is_null()), "no text")
    return sieve.table(
        id=ids,
        label=sieve.identifier("label", required=False),
        patient=sieve.identifier("patient", required=False),
        date=sieve.date("date", required=dated),
        text=text,
    )


SCHEMA = schema(id="str", label="str", patient="str", date="date32", text="str")


def records_source(population: NotesPopulation) -> Source:
    named = population.model_dump(include={"id", "label", "patient", "date"}, exclude_none=True)
    if population.role == "scoring":
        del named["label"]
    named |= {f"section{at}": header for at, header in enumerate(population.sections)}
    wanted = Wanted(named, remedy="Correct `id`, `label` or `sections` in the study file.")
    files = list_files(population.records)
    shape = Shape("records", SCHEMA, partial(_records, population.date is not None))
    pieces = partial(sheet_pieces, files, wanted, population.encoding, _raw)
    return Source(shape, files, named, pieces, population)


def _raw(rows: Rows) -> pa.Table:
    sections = [name for name in rows.cells if name.startswith("section")]
    return rows.table(
        **{name: rows[name] for name in ["id", "label", "patient", "date", *sections]}
    )
