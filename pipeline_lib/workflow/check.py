"""Looks at a study's sources without writing anything."""

from typing import Any

from pyarrow.dataset import dataset

from pipeline_lib.kind import Kind
from pipeline_lib.sources.cleaning import KEPT, Cleaned, cleaned, outputs_of, require_usable
from pipeline_lib.sources.source import Source
from pipeline_lib.sources.spool import spool_in_memory
from pipeline_lib.sources.tally import Tally

SAMPLE_ROWS = 4_000_000


def check_population(kind: Kind, name: str) -> dict[str, Any]:
    """Every file's header is checked. Of a large source, only the first rows are read."""
    sources = {source.shape.name: _sample(source) for source in kind.sources(name)}
    whole = all(source.whole for source in sources.values())
    quality = {
        table: {key: source.summary[key] for key in ("read", "kept", "dropped", "left_out")}
        for table, source in sources.items()
    }
    return {"sampled": not whole, "sources": quality} | kind.survey(name, sources, whole)


def _sample(source: Source) -> Cleaned:
    shape, population, pieces, tally = source.shape, source.population, source.pieces(), Tally()
    if source.resolve:
        pieces = source.resolve(spool_in_memory(pieces, population.encoding))
    schemas = outputs_of(shape) | {KEPT: shape.schema}
    batches = {name: [schema.empty_table()] for name, schema in schemas.items()}
    for name, table in cleaned(shape, population, pieces, tally, SAMPLE_ROWS):
        batches[name].append(table.cast(schemas[name]))
    require_usable(source, tally)
    tally.left_out |= source.left_out
    outputs = {name: dataset(tables) for name, tables in batches.items()}
    return Cleaned(tally.summary(), outputs, whole=tally.read.total() < SAMPLE_ROWS)
