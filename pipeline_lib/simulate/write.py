"""Writes a folder of simulated data, a slice of patients at a time so that memory stays flat."""

import logging
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow.csv
import pyarrow.parquet as pq

from pipeline_lib.errors import InputError
from pipeline_lib.simulate.exports import write_fhir, write_omop
from pipeline_lib.simulate.hospital_export import write_hospital_export
from pipeline_lib.simulate.notes import dictionary_terms, simulate_notes
from pipeline_lib.simulate.patients import P1, P2
from pipeline_lib.simulate.population import simulate_population

log = logging.getLogger(__name__)
PATIENTS_IN_A_FILE = 25_000
NOTICE = "SIMULATED.txt"
PARTS = ("p1", "p2", "notes")


def write_simulation(
    folder: Path, patients: int, notes: int, seed: int, exports: bool = False
) -> dict[str, int]:
    """The second population and the second clinic are a quarter the size of the first.

    With `exports`, the first file of each population is written again: the first's as a hospital's
    CSV files, and the second's as OMOP and as FHIR.
    """
    if not (folder / NOTICE).exists() and any((folder / part).exists() for part in PARTS):
        raise InputError(
            f"{folder} holds other data, which would be overwritten. Name a new folder."
        )
    for part in PARTS:
        shutil.rmtree(folder / part, ignore_errors=True)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / NOTICE).write_text(
        f"Simulated by Cohortline with seed {seed}. No real person is described here.\n"
        "Simulating again replaces the folders p1, p2 and notes.\n"
    )

    rows: Counter[str] = Counter()
    for stream, (setting, total) in enumerate([(P1, patients), (P2, patients // 4)]):
        log.info("Simulating %s patients of %s", f"{total:,}", setting.name)
        for number, first in enumerate(range(0, total, PATIENTS_IN_A_FILE)):
            rng = np.random.default_rng([seed, stream, number])
            size = min(PATIENTS_IN_A_FILE, total - first)
            tables = simulate_population(first, size, setting, rng)
            for name, table in tables.items():
                file = folder / setting.name / name / f"simulated-{number:05}.parquet"
                file.parent.mkdir(parents=True, exist_ok=True)
                pq.write_table(table, file)
                rows[f"{setting.name}/{name}"] += len(table)
            if exports and setting is P1 and not first:
                write_hospital_export(tables, folder / "p1/export")
            if exports and setting is P2 and not first:
                write_omop(tables, folder / "p2/omop")
                write_fhir(tables, folder / "p2/fhir")

    if notes:
        (folder / "notes").mkdir()
        (folder / "notes/dictionary.txt").write_text("\n".join([*dictionary_terms(), ""]), "utf-8")
        rng = np.random.default_rng([seed, len(PARTS)])
        for clinic, size, colloquial in [("clinic", notes, 0.2), ("other", notes // 4, 0.6)]:
            table = simulate_notes(size, clinic, colloquial, rng)
            pyarrow.csv.write_csv(table, folder / f"notes/{clinic}.csv")
            rows[f"notes/{clinic}.csv"] = size
    return dict(rows)
