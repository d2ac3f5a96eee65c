"""The data stages of a notes study: ingest, dictionary and corpus."""

from collections.abc import Iterator, Sequence
from datetime import date
from importlib.metadata import version
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from pipeline_lib.engine import Engine
from pipeline_lib.errors import InputError
from pipeline_lib.notes.dictionary import read_terms
from pipeline_lib.notes.segment import segmenter_for
from pipeline_lib.sources.ingest import ingest
from pipeline_lib.sources.records import records_source
from pipeline_lib.sources.source import value_counts
from pipeline_lib.splits import split_of
from pipeline_lib.study.base import Split
from pipeline_lib.study.notes import NotesStudy
from pipeline_lib.workspace import Summary, Table

COLUMNS = ["id", "label", "split", "patient", "text"]


def with_splits(records: DataFrame, split: Split, role: str, by_patient: bool) -> DataFrame:
    """By patient where there is one, otherwise by text.

    Two patients may share a text, such as a bare template. It stays in the first of train,
    validation and test that has it, and its other copies are left out.
    """
    records = records.withColumn("split", split_of(F.coalesce("patient", "text"), split, role))
    if not by_patient or role != "development":
        return records.select(*COLUMNS)
    rank = F.when(F.col("split") == "train", 0).when(F.col("split") == "validation", 1).otherwise(2)
    copies = Window.partitionBy("text").rowsBetween(
        Window.unboundedPreceding, Window.unboundedFollowing
    )
    return (
        records.withColumn("first", F.min(rank).over(copies))
        .where(rank == F.col("first"))
        .select(*COLUMNS)
    )


def segmented(records: DataFrame, terms: Sequence[str]) -> DataFrame:
    dictionary = tuple(terms)

    def segment(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        segmenter = segmenter_for(dictionary)
        for batch in batches:
            columns = {name: batch[name].cast(pa.string()) for name in COLUMNS}
            yield pa.record_batch(columns | {"tokens": segmenter.cut_all(batch["text"])})

    schema = ", ".join([*(f"{name} string" for name in COLUMNS), "tokens array<string>"])
    return records.select(*COLUMNS).mapInArrow(segment, schema)


def build(study: NotesStudy, name: str, engine: Engine, as_of: date | None) -> dict[str, Table]:
    population, workspace = study.populations[name], engine.workspace
    terms = read_terms(study.dictionary or [])
    records = ingest(records_source(population), engine)

    def write_dictionary(folder: Path) -> Summary:
        folder.mkdir()
        pq.write_table(pa.table({"term": pa.array(terms, pa.string())}), folder / "terms.parquet")
        return {}

    dictionary = workspace.stage("dictionary", terms, [], write_dictionary)
    later = {day: n for day, n in records.summary["days"].items() if as_of and day >= str(as_of)}

    def write_corpus(folder: Path) -> Summary:
        visible = engine.read(records.path)
        if later:
            visible = visible.where(F.col("date") < F.lit(as_of))
        rows = with_splits(visible, study.split, population.role, population.patient is not None)
        engine.write(segmented(rows, terms), folder)
        corpus = pq.read_table(folder, columns=["split", "label"], partitioning=None)
        hidden = sum(later.values())
        return {
            "splits": dict(sorted(value_counts(corpus["split"]).items())),
            "unlabelled": corpus["label"].null_count,
            "excluded": {
                "dated on or after the as-of date": hidden,
                "same text as a record in another split": records.rows - hidden - len(corpus),
            },
        }

    inputs = [
        [records.fingerprint, dictionary.fingerprint, version("rjieba"), min(later, default=None)],
        [population.role, population.role == "development" and study.split],
    ]
    logic = ["notes/stages.py", "notes/segment.py", "splits.py"]
    corpus = workspace.stage("corpus", inputs, logic, write_corpus)
    if not corpus.rows:
        raise InputError(f"Population '{name}' has no records before the as-of date {as_of}.")
    return {"records": records, "dictionary": dictionary, "corpus": corpus}
