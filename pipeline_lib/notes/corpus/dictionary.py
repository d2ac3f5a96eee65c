"""The dictionary stage: the user's word lists, merged with terms mined from the training notes."""

import re
from collections.abc import Sequence
from typing import Any, Protocol

import pyarrow as pa
import rjieba
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from pipeline_lib.errors import InputError
from pipeline_lib.notes.corpus import mining
from pipeline_lib.privacy import MIN_PATIENTS
from pipeline_lib.readers.listing import list_files
from pipeline_lib.runtime.arrow_frames import to_arrow
from pipeline_lib.runtime.engines import Engine
from pipeline_lib.runtime.storage import AnyPath, write_parquet
from pipeline_lib.runtime.tables import Summary, Table, publish_table
from pipeline_lib.sources.notes.record_text import FIELD_WORDS, normalise_text
from pipeline_lib.sources.validation import schema
from pipeline_lib.study.notes import Dictionary
from pipeline_lib.training.splits import position_of

TERMS = schema(term="str", count="int64", patients="int64", cohesion="double", entropy="double")
# More text finds few more terms, and each character becomes nine rows.
SAMPLE_CHARACTERS = 3_000_000
# What may follow a term: anything after a tab, figures, or jieba's own part of speech.
_AFTER_TERM = re.compile(
    r"\t.*|([ ,，;]+[\d.]+)+([ ,]+[a-z]{1,4})?[\s,;]*$|(?<=[\u4e00-\u9fff])( +n[a-z]?|[,;]+)\s*$"
)


def read_terms(locations: Sequence[str]) -> list[str]:
    """One term a line, spelt as the notes' text will be. Lines that start with # are comments."""
    lines = []
    for file in list_files(locations).files:
        try:
            lines += file.read_bytes().decode("utf-8-sig").splitlines()
        except UnicodeError:
            raise InputError(f"{file} is not UTF-8 text. Save the dictionary as UTF-8.") from None
    terms = [_AFTER_TERM.sub("", line.strip()) for line in lines if not line.startswith("#")]
    return sorted(set(normalise_text(pa.array(terms, pa.string())).drop_null().to_pylist()))


def for_review(dictionary: Table) -> str:
    """The dictionary as a file that a spreadsheet opens and `read_terms` reads back."""
    mined = dictionary.read().drop_null().to_pylist()
    lines = ["\t".join(map(str, row.values())) for row in mined]
    return "\n".join(["\ufeff# " + "\t".join(TERMS.names), *lines, ""])


def _is_new_word(term: str) -> bool:
    """False for jieba's own words, and for phrases: a function word or a leading verb."""
    if rjieba.has_word(term):
        return False
    parts = rjieba.tag(term, False)
    function_word = any(
        tag[0] in "rupy" or (tag[0] in "dctmqf" and len(word) > 1) for word, tag in parts
    )
    return not function_word and not (parts[0][1] == "v" and len(parts[0][0]) > 1)


def _mine(engine: Engine, train: DataFrame, settings: Dictionary) -> list[dict[str, Any]]:
    patient, text = F.md5(F.coalesce("patient", "text")), F.regexp_replace("text", FIELD_WORDS, " ")
    notes = train.select(patient.alias("patient"), text.alias("text")).distinct()
    characters = notes.agg(F.sum(F.length("text"))).collect()[0][0] or 1
    position = position_of(F.col("patient")) / 2**32
    with engine.workspace.scratch() as scratch:
        engine.write(notes.where(position < SAMPLE_CHARACTERS / characters), scratch / "notes")
        notes = engine.read(scratch / "notes")
        min_patients = max(settings.min_patients, MIN_PATIENTS)
        engine.write(mining.frequent_strings(notes, min_patients), scratch / "frequent")
        scored = mining.scored_terms(notes, engine.read(scratch / "frequent"))
        good = (F.col("cohesion") >= settings.min_cohesion) & (
            F.col("entropy") >= settings.min_entropy
        )
        terms = to_arrow(scored.where(good)).to_pylist()
    terms = [row for row in terms if _is_new_word(row["term"])]
    return sorted(terms, key=lambda row: (-row["count"], row["term"]))[: settings.max_terms]


class TrainingNotes(Protocol):
    @property
    def identity(self) -> Any:
        """All that decides which they are."""

    def train(self) -> DataFrame: ...


def build_dictionary(settings: Dictionary, engine: Engine, notes: TrainingNotes) -> Table:
    """The notes are read only to mine them."""
    listed = read_terms(settings.files or [])

    def write(folder: AnyPath) -> Summary:
        mined = _mine(engine, notes.train(), settings) if settings.mine else []
        others = [{"term": term} for term in sorted(set(listed) - {row["term"] for row in mined})]
        write_parquet(folder / "terms.parquet", pa.Table.from_pylist(mined + others, TERMS))
        return {}

    inputs = [listed, settings.mine and notes.identity, settings.model_dump(exclude={"files"})]
    return publish_table(engine.workspace, "dictionary", inputs, write)
