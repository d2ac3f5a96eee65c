"""A whole `build` from the slowest formats, beside a library's bare read of the same files."""

import sys
from collections.abc import Iterator
from functools import partial

import pyarrow.dataset

from benchmarks.bench import Bench
from benchmarks.cohorts import PEERS
from benchmarks.formats import FORMATS, SMALL, cold_build, located, write_pieces
from benchmarks.measure import Comparison, require_agreement, run

BARE_READS = {
    "JSON Lines": ("lines", "DuckDB"),
    "FHIR, bulk": ("bulk", "DuckDB"),
    "FHIR, a bundle for each patient": ("bundles", "DuckDB"),
    "Excel": ("workbooks", "python-calamine"),
}
FEW_FILES, MANY_FILES = 10, 5000


def readers(bench: Bench) -> Iterator[Comparison]:
    data = bench.simulated(bench.sized(SMALL))
    events = pyarrow.dataset.dataset(data / "p1/events").count_rows()

    def in_pieces(files: int) -> tuple:
        write = partial(write_pieces, data / "p1", files=files)
        folder = bench.made(data / f"{files} files", write)
        return cold_build(bench, {"patients": folder / "patients.csv", "events": folder / "events"})

    (few, expected), (many, totals) = in_pieces(FEW_FILES), in_pieces(MANY_FILES)
    require_agreement(totals == expected, "the tables from many files")
    yield Comparison(f"{MANY_FILES:,} CSV files", many, f"The same rows in {FEW_FILES}", few, 1 / 2)
    for name, (form, library) in BARE_READS.items():
        folder = bench.made(data / name, partial(FORMATS[name][0], data / "p1"))
        ours, totals = cold_build(bench, located(name, folder))
        theirs, read = run(sys.executable, PEERS / "bare_read.py", form, folder)
        require_agreement(totals == expected and int(read) == events, f"the rows of {name}")
        yield Comparison(f"{name}: {events:,} events", ours, f"{library}'s read", theirs, 1 / 2)
