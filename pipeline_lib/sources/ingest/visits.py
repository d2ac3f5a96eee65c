"""Gives raw events the setting and the end of their visits, which lie in another table."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache, partial
from itertools import chain, islice, takewhile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline_lib.readers.values import as_text, rebatched
from pipeline_lib.runtime import workers
from pipeline_lib.runtime.engines import Engine
from pipeline_lib.runtime.shards import Shard, part_name, write_shards
from pipeline_lib.runtime.storage import AnyPath, count_rows_in, parquet_writer
from pipeline_lib.sources.formats.lookup import Lookup, setting_of
from pipeline_lib.sources.ingest.cleaning import raw_tables
from pipeline_lib.sources.source import OWN_END, VISIT, Partition, Source
from pipeline_lib.sources.validation import schema

# A worker holds up to so many. Of more, the engine finds those that each partition needs.
MAX_VISITS = 4_000_000
_KEYS = schema(visit="str", shard="int64")
_VISITS = schema(visit="str", setting="str", end_date="str", place="int64")
Numbered = Sequence[tuple[int, Partition]]


@contextmanager
def with_visits(
    source: Source, partitions: list[Partition], engine: Engine
) -> Iterator[list[Partition]]:
    def write(write_share: Callable, parts: list[Partition], folder: AnyPath) -> None:
        tasks = [
            partial(write_share, share, source.population.encoding, folder / part_name(number))
            for number, share in enumerate(workers.in_runs([*enumerate(parts)], engine.max_tasks))
        ]
        engine.run_tasks(tasks, source.is_python_bound)

    assert source.visits
    with engine.workspace.scratch() as scratch:
        write(_write_visits, source.visits(engine.run_many), visits := scratch / "visits")
        shards = [Shard(visits, _VISITS)] * len(partitions)
        if count_rows_in(visits) > MAX_VISITS:
            write(_write_keys, partitions, keys := scratch / "keys")
            needed = engine.read(keys).distinct().join(engine.read(visits), VISIT, "inner")
            shards = write_shards(engine, needed, scratch / "needed", len(partitions), _VISITS)
        yield [
            _completed(partition, partial(_load, shard))
            for partition, shard in zip(partitions, shards, strict=True)
        ]


def with_visits_of_sample(
    source: Source, partitions: list[Partition], max_rows: int
) -> list[Partition]:
    """For the first `max_rows` of each group of files, with no engine and no workspace."""
    assert source.visits
    encoding = source.population.encoding
    tables = (raw for part in source.visits(workers.in_turn) for raw in raw_tables(part, encoding))
    batches = rebatched(tables, MAX_VISITS)
    if len(held := list(islice(batches, 2))) > 1:
        sampled = pa.chunked_array(_first_keys(partitions, encoding, max_rows), pa.string())
        keys = pc.unique(sampled)
        held = [batch.filter(pc.is_in(batch[VISIT], keys)) for batch in chain(held, batches)]
    lookup = _lookup(pa.concat_tables(held or [_VISITS.empty_table()]))
    return [_completed(partition, lambda: lookup) for partition in partitions]


def _write_visits(share: Numbered, encoding: str, file: AnyPath) -> None:
    with parquet_writer(file, _VISITS) as write:
        for number, partition in share:
            place = number << 32
            for visits in raw_tables(partition, encoding):
                workers.raise_if_cancelled()
                write(visits.append_column("place", [np.arange(len(visits)) + place]))
                place += len(visits)


def _write_keys(share: Numbered, encoding: str, file: AnyPath) -> None:
    with parquet_writer(file, _KEYS) as write:
        for number, partition in share:
            for keys in _keys_in(partition, encoding):
                workers.raise_if_cancelled()
                distinct = pc.unique(keys).drop_null()
                write(pa.table([distinct, pa.repeat(number, len(distinct))], schema=_KEYS))


def _keys_in(partition: Partition, encoding: str) -> Iterator[pa.Array]:
    tables = takewhile(lambda raw: VISIT in raw.column_names, raw_tables(partition, encoding))
    return (raw[VISIT].combine_chunks() for raw in tables)


def _first_keys(partitions: list[Partition], encoding: str, max_rows: int) -> list[pa.Array]:
    found, read = [], Counter[str]()
    for partition in (one for one in partitions if read[one.group] < max_rows):
        for keys in _keys_in(partition, encoding):
            found.append(pc.unique(keys))
            read[partition.group] += len(keys)
            if read[partition.group] >= max_rows:
                break
    return found


@lru_cache(maxsize=1)
def _load(shard: Shard) -> Lookup:
    """Of a visit that is listed twice, the first row counts."""
    return _lookup(shard.read().sort_by("place"))


def _lookup(visits: pa.Table) -> Lookup:
    details = {name: pc.dictionary_encode(visits[name]) for name in ("setting", "end_date")}
    return Lookup.of(visits[VISIT], pa.table(details))


def _completed(partition: Partition, visits: Callable[[], Lookup]) -> Partition:
    return replace(partition, read=partial(_read_completed, partition.read, visits))


def _read_completed(
    read: Callable[[], Iterator[pa.Table]], visits: Callable[[], Lookup]
) -> Iterator[pa.Table]:
    lookup = visits()
    return (_with_details(raw, lookup) if VISIT in raw.column_names else raw for raw in read())


def _with_details(raw: pa.Table, visits: Lookup) -> pa.Table:
    visit = visits.take(keys := raw[VISIT].combine_chunks())
    raw = raw.drop_columns(VISIT).append_column("setting", setting_of(keys, visit))
    if OWN_END not in raw.column_names:
        return raw
    end = pc.coalesce(as_text(visit["end_date"]), as_text(raw[OWN_END].combine_chunks()))
    return raw.drop_columns(OWN_END).append_column("end_date", end)
