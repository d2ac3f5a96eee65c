"""The data stages of a notes study: ingest, dictionary and corpus."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property, partial
from importlib.metadata import version
from importlib.util import find_spec
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from pipeline_lib.errors import InputError
from pipeline_lib.notes.corpus.contexts import contexts_of
from pipeline_lib.notes.corpus.dictionary import build_dictionary
from pipeline_lib.notes.corpus.segment import segmenter_for
from pipeline_lib.notes.study import NotesStudy
from pipeline_lib.privacy import as_text, masked
from pipeline_lib.runtime.engines import Engine
from pipeline_lib.runtime.shards import part_name
from pipeline_lib.runtime.storage import (
    AnyPath,
    open_dataset,
    open_file,
    parquet_writer,
    row_groups,
    write_parquet,
)
from pipeline_lib.runtime.tables import Summary, Table, Tables, publish_table
from pipeline_lib.runtime.tallies import count_by, tally
from pipeline_lib.runtime.workers import raise_if_cancelled
from pipeline_lib.sources.ingest.stage import ingest
from pipeline_lib.sources.notes.record_text import has_clinical_text
from pipeline_lib.sources.notes.records import records_source
from pipeline_lib.sources.validation import schema
from pipeline_lib.study.base import Split
from pipeline_lib.training.splits import out_of_period, split_of

COLUMNS = ["id", "label", "split", "patient", "text"]
CORPUS = schema(**dict.fromkeys(COLUMNS, "str"), tokens=pa.list_(pa.string()), contexts="str")
BATCH_RECORDS = 16_384
# These are cut in less time than worker processes take to start.
FEW_RECORDS = 50_000


def with_splits(records: DataFrame, split: Split, role: str, by_patient: bool) -> DataFrame:
    """By patient where there is one, otherwise by text.

    Two patients may share a text, such as a bare template. It stays in the first of train,
    validation and test that has it, and its other copies are left out.
    """
    records = records.withColumn("split", split_of(F.coalesce("patient", "text"), split, role))
    records = records.where(~out_of_period(F.col("split"), F.col("date"), split))
    if not by_patient or role != "development":
        return records.select(*COLUMNS, "outline")
    rank = F.when(F.col("split") == "train", 0).when(F.col("split") == "validation", 1).otherwise(2)
    shared = (
        records.groupBy("text")
        .agg(F.min(rank).alias("first"), F.max(rank).alias("last"))
        .where(F.col("first") < F.col("last"))
    )
    return (
        records.join(shared, "text", "left")
        .where(F.col("first").isNull() | (rank == F.col("first")))
        .select(*COLUMNS, "outline")
    )


def write_segmented(
    engine: Engine, records: DataFrame, terms: Sequence[str], library: str, folder: AnyPath
) -> int:
    """In tasks, since the embedded engine would run a Python transform on one core.

    Returns how many records are left out for having no clinical text.
    """
    with engine.workspace.scratch() as scratch:
        engine.write(records, scratch)
        groups = row_groups(scratch)
        tasks = [
            partial(_segment, file, group, tuple(terms), library, folder / part_name(n))
            for n, (file, group, _) in enumerate(groups)
        ]
        blank = engine.run_tasks(tasks, sum(rows for *_, rows in groups) > FEW_RECORDS)
    if not groups:
        write_parquet(folder / "empty.parquet", CORPUS.empty_table())
    return sum(blank)


def _segment(file: AnyPath, group: int, terms: tuple[str, ...], library: str, out: AnyPath) -> int:
    segmenter, blank = segmenter_for(terms, library), 0
    with pq.ParquetFile(open_file(file)) as parquet, parquet_writer(out, CORPUS, 0) as write:
        for batch in parquet.iter_batches(BATCH_RECORDS, [group], use_threads=False):
            raise_if_cancelled()
            kept = batch.filter(has_clinical_text(batch["text"]))
            blank += len(batch) - len(kept)
            added = [segmenter.cut_all(kept["text"]), contexts_of(kept["text"], kept["outline"])]
            write(pa.table([*kept.select(COLUMNS).columns, *added], CORPUS.names).cast(CORPUS))
    return blank


@dataclass(frozen=True)
class _Notes:
    """A population's records as of a date, with their splits."""

    study: NotesStudy
    name: str
    engine: Engine
    as_of: date | None

    @cached_property
    def records(self) -> Table:
        population, several = self.study.populations[self.name], self.study.labels.several
        return ingest(records_source(population, several), self.engine)

    @property
    def hidden(self) -> dict[str, int]:
        days = self.records.summary["days"].items()
        return {day: rows for day, rows in days if self.as_of and day >= str(self.as_of)}

    @property
    def identity(self) -> Any:
        role = self.study.populations[self.name].role
        split = role == "development" and self.study.split.membership
        return [self.records.fingerprint, min(self.hidden, default=None), role, split]

    def frame(self) -> DataFrame:
        population, visible = self.study.populations[self.name], self.engine.read(self.records.path)
        if self.hidden:
            visible = visible.where(F.col("date") < F.lit(self.as_of))
        return with_splits(visible, self.study.split, population.role, bool(population.patient))

    def train(self) -> DataFrame:
        return self.frame().where(F.col("split") == "train")


def build(study: NotesStudy, name: str, engine: Engine, as_of: date | None) -> dict[str, Table]:
    notes = _Notes(study, name, engine, as_of)

    is_mined_elsewhere = study.dictionary.mine and name != study.development
    training = replace(notes, name=study.development) if is_mined_elsewhere else notes
    records, dictionary = notes.records, build_dictionary(study.dictionary, engine, training)
    terms = sorted(dictionary.read(["term"])["term"].to_pylist())
    if not find_spec(study.segmenter):
        raise InputError('`segmenter: jieba` needs that package: pip install ".[jieba]"')

    def write_corpus(folder: AnyPath) -> Summary:
        blank = write_segmented(engine, notes.frame(), terms, study.segmenter, folder)
        corpus = tally(open_dataset(folder), ["split", "label"])
        unlabelled = corpus.filter(corpus["label"].is_null())["rows"]
        hidden = sum(notes.hidden.values())
        others = "same text as a record in another split"
        others += ", or outside its split's period" if study.split.test_from else ""
        days = sorted(records.summary["days"].keys() - notes.hidden.keys())
        return {
            "months": [day[:7] for day in days[:1] + days[-1:]],
            "splits": count_by(corpus, "split"),
            "unlabelled": sum(unlabelled.to_pylist()),
            "excluded": {
                "dated on or after the as-of date": hidden,
                "with no clinical text": blank,
                others: records.rows - hidden - blank - sum(corpus["rows"].to_pylist()),
            },
        }

    inputs = [notes.identity, terms, study.segmenter, version(study.segmenter)]
    corpus = publish_table(engine.workspace, "corpus", inputs, write_corpus)
    if not corpus.rows:
        raise InputError(
            f"No records of '{name}' with clinical text are left. Check `sections`, --as-of and "
            "`split.test_from`."
        )
    return {"records": records, "dictionary": dictionary, "corpus": corpus}


def describe_corpus(tables: Tables) -> str:
    summary = masked(tables["corpus"].summary)
    sizes = ", ".join(f"{as_text(rows)} {split}" for split, rows in summary["splits"].items())
    left_out = [f"left out: {as_text(n)} {why}" for why, n in summary["excluded"].items() if n]
    return "\n".join([f"records: {sizes}; {as_text(summary['unlabelled'])} unlabelled", *left_out])
