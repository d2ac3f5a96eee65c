"""Writes a simulated population again in each format that Cohortline reads."""

import json
import shutil
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
from deltalake import write_deltalake

from benchmarks.bench import Bench, coded
from benchmarks.measure import Cost, Timing, require_agreement
from pipeline_lib.simulate.exports import FHIR_SYSTEMS


def _shards(data: Path) -> Iterator[tuple[str, pa.Table, pa.Table]]:
    for file in sorted((data / "patients").iterdir()):
        yield file.stem, pq.read_table(file), pq.read_table(data / "events" / file.name)


def numbers(ids: pa.ChunkedArray) -> pa.ChunkedArray:
    """Of simulated ids, for the formats that want integers."""
    return pc.utf8_slice_codeunits(ids, -8).cast(pa.int64())


def write_meds(data: Path, folder: Path, index: date | None = None) -> None:
    """With `index`, everyone also gets an event INDEX on that day."""

    def rows(table: pa.Table, time: Any, code: Any) -> pa.Table:
        time, code = (
            pa.repeat(c, len(table)) if isinstance(c, str | date) else c for c in (time, code)
        )
        columns = [numbers(table["patient_id"]), time.cast(pa.timestamp("us")), code]
        return pa.table(columns, ["subject_id", "time", "code"])

    (folder / "data").mkdir(parents=True)
    for name, patients, events in _shards(data):
        dead, timeless = patients.filter(patients["death_date"].is_valid()), pa.nulls(len(patients))
        undotted = pc.replace_substring(events["code"], ".", "")
        parts = [
            rows(
                patients,
                timeless,
                pc.binary_join_element_wise("GENDER", patients["sex"].fill_null("U"), "//"),
            ),
            rows(patients, patients["birth_date"], "MEDS_BIRTH"),
            rows(dead, dead["death_date"], "MEDS_DEATH"),
            rows(
                events,
                events["date"],
                pc.binary_join_element_wise(events["system"], undotted, "//"),
            ),
            *([rows(patients, index, "INDEX")] if index else []),
        ]
        order = [("subject_id", "ascending"), ("time", "ascending", "at_start")]
        pq.write_table(pa.concat_tables(parts).sort_by(order), folder / f"data/{name}.parquet")


def write_csv(data: Path, folder: Path, suffix: str = ".csv") -> None:
    """One file for each table, as a database exports it."""
    for name in ("patients", "events"):
        with pa.output_stream(folder / f"{name}{suffix}") as stream:
            pyarrow.csv.write_csv(pq.read_table(data / name), stream)


def write_pieces(data: Path, folder: Path, files: int) -> None:
    """The events as so many CSV files, as a daily export leaves them."""
    pyarrow.csv.write_csv(pq.read_table(data / "patients"), folder / "patients.csv")
    events = pq.read_table(data / "events").sort_by("date").combine_chunks()
    (folder / "events").mkdir()
    for number, rows in enumerate(np.array_split(np.arange(len(events)), files)):
        pyarrow.csv.write_csv(events.take(rows), folder / f"events/{number:05}.csv")


def write_duckdb(data: Path, folder: Path) -> None:
    with duckdb.connect(folder / "records.duckdb") as database:
        for name in ("patients", "events"):
            database.from_arrow(pq.read_table(data / name)).create(name)


def write_sqlite(data: Path, folder: Path) -> None:
    with closing(sqlite3.connect(folder / "records.sqlite")) as database:
        for name in ("patients", "events"):
            pq.read_table(data / name).to_pandas().astype("string").to_sql(name, database)


def write_zip(data: Path, folder: Path) -> None:
    for name in ("patients", "events"):
        (inside := folder / name).mkdir()
        pyarrow.csv.write_csv(pq.read_table(data / name), inside / f"{name}.csv")
        shutil.make_archive(str(inside), "zip", inside)
        shutil.rmtree(inside)


def write_delta(data: Path, folder: Path) -> None:
    for name in ("patients", "events"):
        write_deltalake(folder / f"{name}.delta", pq.read_table(data / name))


def write_visits(data: Path, folder: Path) -> None:
    """The patient and the date lie in a table of visits, as in MIMIC."""
    events = pq.read_table(data / "events")
    days = pc.binary_join_element_wise(events["patient_id"], events["date"].cast("str"), "/")
    events = events.append_column("visit", pc.dictionary_encode(days.combine_chunks()).indices)
    visits = events.group_by(["visit", "patient_id", "date"], use_threads=False).aggregate([])
    pyarrow.csv.write_csv(pq.read_table(data / "patients"), folder / "patients.csv")
    pyarrow.csv.write_csv(events.select(["visit", "system", "code"]), folder / "events.csv")
    pyarrow.csv.write_csv(visits, folder / "visits.csv")


def write_shuffled(data: Path, folder: Path) -> None:
    """The worst order: no two rows in a row are one patient's."""
    for name in ("patients", "events"):
        with duckdb.connect(config={"temp_directory": str(folder / "spill")}) as database:
            rows = database.read_parquet(f"{data}/{name}/*.parquet")
            rows.order("hash(*COLUMNS(*))").to_parquet(str(folder / f"{name}.parquet"))


def _write_lines(file: Path, records: Iterable[dict]) -> None:
    with file.open("w") as stream:
        stream.writelines(json.dumps(record, default=str) + "\n" for record in records)


def write_json_lines(data: Path, folder: Path) -> None:
    for name in ("patients", "events"):
        batches = pq.read_table(data / name).to_batches()
        _write_lines(folder / f"{name}.jsonl", (row for b in batches for row in b.to_pylist()))


def write_workbooks(data: Path, folder: Path) -> None:
    for name in ("patients", "events"):
        table, book = pq.read_table(data / name), openpyxl.Workbook(write_only=True)
        for start in range(0, len(table), 1_000_000):
            sheet = book.create_sheet()
            sheet.append(table.column_names)
            for row in table.slice(start, 1_000_000).to_pylist():
                sheet.append(list(row.values()))
        book.save(folder / f"{name}.xlsx")


def write_omop(data: Path, folder: Path) -> None:
    patients, events = (pq.read_table(data / name) for name in ("patients", "events"))
    concepts = events.group_by(["system", "code"]).aggregate([])
    concepts = concepts.append_column("id", pa.array(range(1, len(concepts) + 1)))
    events = events.join(concepts, ["system", "code"]).sort_by("patient_id")
    born, dead = patients["birth_date"], patients.filter(patients["death_date"].is_valid())
    tables = {
        "concept": concepts.rename_columns(["vocabulary_id", "concept_code", "concept_id"]),
        "person": {
            "person_id": numbers(patients["patient_id"]),
            "year_of_birth": pc.year(born),
            "month_of_birth": pc.month(born),
            "day_of_birth": pc.day(born),
            "gender_concept_id": pc.if_else(pc.equal(patients["sex"], "M"), 8507, 8532),
        },
        "death": {"person_id": numbers(dead["patient_id"]), "death_date": dead["death_date"]},
        "condition_occurrence": {
            "person_id": numbers(events["patient_id"]),
            "condition_start_date": events["date"],
            "condition_concept_id": events["id"],
            "condition_source_concept_id": events["id"],
            "condition_source_value": events["code"],
        },
    }
    for name, columns in tables.items():
        pyarrow.csv.write_csv(pa.table(columns), folder / f"{name}.csv")


def _resources(patients: pa.Table, events: pa.Table) -> Iterator[tuple[str, dict]]:
    for row in patients.to_pylist():
        facts = {"birthDate": row["birth_date"], "deceasedDateTime": row["death_date"]}
        yield row["patient_id"], {"resourceType": "Patient", "id": row["patient_id"]} | facts
    for row in (row for batch in events.to_batches(50_000) for row in batch.to_pylist()):
        coding = {"system": FHIR_SYSTEMS.get(row["system"], row["system"]), "code": row["code"]}
        yield (
            row["patient_id"],
            {
                "resourceType": "Condition",
                "subject": {"reference": f"Patient/{row['patient_id']}"},
                "recordedDate": row["date"],
                "code": {"coding": [coding]},
            },
        )


def write_fhir(data: Path, folder: Path) -> None:
    for name, *tables in _shards(data):
        _write_lines(folder / f"{name}.ndjson", (one for _, one in _resources(*tables)))


def write_bundles(data: Path, folder: Path) -> None:
    """A file for each patient, as Synthea writes them."""
    for _, *tables in _shards(data):
        entries = defaultdict(list)
        for patient, resource in _resources(*tables):
            entries[patient].append({"resource": resource})
        for patient, own in entries.items():
            _write_lines(folder / f"{patient}.json", [{"resourceType": "Bundle", "entry": own}])


# The writer; the tables' suffix, their database or the format; and whether it is timed when large.
FORMATS = {
    "Parquet, rows shuffled": (write_shuffled, ".parquet", True),
    "CSV": (write_csv, ".csv", True),
    "CSV, gzipped": (partial(write_csv, suffix=".csv.gz"), ".csv.gz", True),
    "CSV, zipped": (write_zip, ".zip", True),
    "CSV, joined by a `select`": (write_visits, ".csv", True),
    "Delta": (write_delta, ".delta", True),
    "DuckDB": (write_duckdb, "records.duckdb", True),
    "MEDS": (write_meds, "meds", True),
    "OMOP, as CSV": (write_omop, "omop", True),
    "SQLite": (write_sqlite, "records.sqlite", False),
    "JSON Lines": (write_json_lines, ".jsonl", False),
    "FHIR, bulk": (write_fhir, "fhir", False),
    "FHIR, a bundle for each patient": (write_bundles, "fhir", False),
    "Excel": (write_workbooks, ".xlsx", False),
}
JOIN = "SELECT patient_id, date, system, code FROM events LEFT JOIN visits USING (visit)"
SMALL, LARGE = 10_000, 240_000


def cold_build(bench: Bench, population: dict) -> tuple[Cost, list]:
    """And some totals of its tables."""
    populations = {"p": {"role": "development"} | population}
    study = bench.study("formats", kind="onset", populations=populations, outcome={"codes": "copd"})
    cost, paths = bench.cold("build", study)
    cohort, counts = (pq.read_table(paths["formats"]["p"][n]) for n in ("cohort", "counts"))
    return cost, [len(cohort), pc.sum(cohort["label"]), len(counts), pc.sum(counts["count"])]


def located(name: str, folder: Path) -> dict:
    """A population's keys for one of the `FORMATS`."""
    write, form, _ = FORMATS[name]
    where = {"format": form, "path": folder}
    if form.startswith("."):
        where = {table: folder / f"{table}{form}" for table in ("patients", "events")}
    if form.startswith("records."):
        where = {table: folder / form / table for table in ("patients", "events")}
    if write is write_visits:
        visits = {"visits": folder / "visits.csv"}
        where["events"] = {"path": where["events"], "tables": visits, "select": JOIN}
    return where


def formats(bench: Bench) -> Iterator[Timing]:
    sizes = {
        f"{bench.sized(n):,} patients": bench.simulated(bench.sized(n)) for n in (SMALL, LARGE)
    }
    expected = {
        size: cold_build(bench, coded(data / "p1", enrolment=False)) for size, data in sizes.items()
    }
    yield Timing("Cold `build` from Parquet", {size: cost for size, (cost, _) in expected.items()})
    for name, (write, _, large) in FORMATS.items():
        costs = dict.fromkeys(sizes)
        for size, data in list(sizes.items())[: 1 + large]:
            folder = bench.made(data / name, partial(write, data / "p1"))
            costs[size], totals = cold_build(bench, located(name, folder))
            require_agreement(totals == expected[size][1], f"the tables from {name}")
        yield Timing(name, costs)
