"""Raw rows that are set aside as Parquet, for a format in which one row may change another."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

import pyarrow as pa
import pyarrow.parquet as pq

from pipeline_lib import workers
from pipeline_lib.sources.cleaning import raw_tables
from pipeline_lib.sources.source import Piece, RawBatch
from pipeline_lib.sources.values import gathered
from pipeline_lib.storage import Place, open_file, parquet_files, write_parquet


@dataclass(frozen=True)
class _ParquetBatch:
    stored: Place | pa.Buffer

    def __call__(self, columns: list[str] | None) -> pa.Table:
        source = self.stored if isinstance(self.stored, pa.Buffer) else open_file(self.stored)
        with pq.ParquetFile(source) as file:
            return file.read(columns)


def spool_to_folder(pieces: Sequence[Piece], encoding: str, folder: Place, task: int) -> None:
    for number, table in enumerate(_tables(pieces, encoding)):
        workers.check_in()
        write_parquet(folder / f"{task:05}-{number:06}.parquet", table)


def batches_in(folder: Place) -> list[RawBatch]:
    return [_ParquetBatch(file) for file in parquet_files(folder)]


def spool_in_memory(pieces: Sequence[Piece], encoding: str) -> list[RawBatch]:
    def compressed(table: pa.Table) -> RawBatch:
        pq.write_table(table, stream := pa.BufferOutputStream(), compression="zstd")
        return _ParquetBatch(stream.getvalue())

    return list(map(compressed, _tables(pieces, encoding)))


def _tables(pieces: Sequence[Piece], encoding: str) -> Iterator[pa.Table]:
    """Each holds rows of one `part`."""
    tables = (raw for piece in pieces for raw in raw_tables(piece, encoding))
    for _, of_one_part in groupby(tables, lambda raw: raw["part"][0]):
        yield from gathered(of_one_part, 100_000)
