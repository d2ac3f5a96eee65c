"""Looks at a study's sources without an engine and without writing anything."""

from typing import Any

import pyarrow as pa

from pipeline_lib.kind import Kind
from pipeline_lib.sources.source import Source, Tally, cleaned

SAMPLE_ROWS = 4_000_000


def check_population(kind: Kind, name: str) -> dict[str, Any]:
    """Every file's header is checked. Of a large source, only the first rows are read."""
    rows, quality, whole = {}, {}, True
    for source in kind.sources(name):
        table, tally, complete = _sample(source)
        tally.require_usable(source)
        rows[source.shape.name], whole = table, whole and complete
        summary = tally.summary()
        quality[source.shape.name] = {key: summary[key] for key in ("read", "kept", "dropped")}
    return {"sampled": not whole, "sources": quality} | kind.survey(name, rows, whole)


def _sample(source: Source) -> tuple[pa.Table, Tally, bool]:
    tally, batches = Tally(), [source.shape.schema.empty_table()]
    for kept, _ in cleaned(source.shape, source.population, source.pieces(), tally):
        batches.append(kept.cast(source.shape.schema))
        if tally.read >= SAMPLE_ROWS:
            return pa.concat_tables(batches), tally, False
    return pa.concat_tables(batches), tally, True
