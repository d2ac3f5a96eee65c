"""Raw rows that are set aside as Parquet, for a format in which one row may change another."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

import pyarrow as pa
import pyarrow.parquet as pq

from pipeline_lib.readers.values import rebatched
from pipeline_lib.runtime import workers
from pipeline_lib.runtime.storage import AnyPath, open_file, parquet_files, write_parquet
from pipeline_lib.sources.ingest.cleaning import raw_tables
from pipeline_lib.sources.source import Partition, RawBatch


@dataclass(frozen=True)
class _ParquetBatch:
    stored: AnyPath | pa.Buffer

    def __call__(self, columns: list[str] | None) -> pa.Table:
        source = self.stored if isinstance(self.stored, pa.Buffer) else open_file(self.stored)
        with pq.ParquetFile(source) as file:
            return file.read(columns)


def stage_in_folder(
    partitions: Sequence[Partition], encoding: str, folder: AnyPath, task: int
) -> None:
    for number, table in enumerate(_tables(partitions, encoding)):
        workers.raise_if_cancelled()
        write_parquet(folder / f"{task:05}-{number:06}.parquet", table)


def batches_in(folder: AnyPath) -> list[RawBatch]:
    return [_ParquetBatch(file) for file in parquet_files(folder)]


def stage_in_memory(partitions: Sequence[Partition], encoding: str) -> list[RawBatch]:
    def compressed(table: pa.Table) -> RawBatch:
        pq.write_table(table, stream := pa.BufferOutputStream(), compression="zstd")
        return _ParquetBatch(stream.getvalue())

    return list(map(compressed, _tables(partitions, encoding)))


def _tables(partitions: Sequence[Partition], encoding: str) -> Iterator[pa.Table]:
    """Each holds rows of one `part`."""
    tables = (raw for partition in partitions for raw in raw_tables(partition, encoding))
    for _, of_one_part in groupby(tables, lambda raw: raw["part"][0]):
        yield from rebatched(of_one_part, 100_000)
