"""jieba on every core, from Parquet to Parquet: python jieba_pool.py RECORDS TERMS OUT"""

import sys
from multiprocessing import Pool
from pathlib import Path

import jieba
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet as pq


def segment(number: int, batch: pa.RecordBatch, out: str) -> None:
    tokens = [[w for w in jieba.cut(text) if w != " "] for text in batch["text"].to_pylist()]
    table = pa.table(batch).append_column("tokens", pa.array(tokens))
    pq.write_table(table, Path(out, f"{number}.parquet"))


if __name__ == "__main__":
    records, terms, out = sys.argv[1:]
    batches = pyarrow.dataset.dataset(records).to_batches(batch_size=10_000)
    with Pool(initializer=jieba.load_userdict, initargs=[terms]) as pool:
        pool.starmap(segment, [(n, batch, out) for n, batch in enumerate(batches)], chunksize=1)
