"""Simulated tables, written again as CSV files with a hospital's own headers and dates."""

from collections.abc import Mapping
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

# For each file: the table, and the header of each of its columns.
FILES = {
    "demographics.csv": (
        "patients",
        {"patient_id": "MRN", "birth_date": "DOB", "sex": "Gender", "death_date": "Date of Death"},
    ),
    "billing.csv": (
        "events",
        {"patient_id": "MRN", "date": "Service Date", "system": "Code Type", "code": "Code"},
    ),
    "lab_results.csv": (
        "labs",
        {
            "patient_id": "MRN",
            "date": "Collected",
            "code": "LOINC",
            "value": "Result",
            "unit": "Units",
        },
    ),
    "coverage.csv": (
        "enrolment",
        {"patient_id": "MRN", "start_date": "Effective", "end_date": "Termination"},
    ),
}


def write_hospital_export(tables: Mapping[str, pa.Table], folder: Path) -> None:
    folder.mkdir(parents=True)
    for file, (name, headers) in FILES.items():
        columns = [
            pc.strftime(column, "%m/%d/%Y") if pa.types.is_date(column.type) else column
            for column in tables[name].select(list(headers)).columns
        ]
        pyarrow.csv.write_csv(pa.table(columns, list(headers.values())), folder / file)
