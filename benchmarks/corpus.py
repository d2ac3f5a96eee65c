"""The corpus stage beside jieba."""

import shutil
import sys
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks.bench import Bench, clinic
from benchmarks.measure import ROOT, Comparison, Cost, in_turns, require_agreement, run

NOTES = 1_000_000


def _word_ends(tokens: pa.ChunkedArray) -> np.ndarray:
    return np.cumsum(pc.utf8_length(pc.list_flatten(tokens)))


def segmentation(bench: Bench) -> Iterator[Comparison]:
    """The records are ingested beforehand. Both read them, cut them and write the tokens."""
    data = bench.simulated(notes=bench.sized(NOTES)) / "notes"
    settings = {
        "populations": {"p": clinic(data / "clinic.csv")},
        "dictionary": {"files": data / "dictionary.txt", "mine": False},
    }
    study = bench.study("corpus", kind="notes", **settings)
    paths = bench.cold("build", study)[1]["corpus"]["p"]

    def stage() -> Cost:
        shutil.rmtree(bench.workspace / "tables/corpus")
        cost, built = bench.call("build", study)
        paths.update(built["corpus"]["p"])
        return cost

    script, out = ROOT / "benchmarks/peers/jieba_pool.py", bench.empty("jieba")
    theirs, _ = run(sys.executable, script, paths["records"], data / "dictionary.txt", out)
    [ours] = in_turns(stage, rounds=bench.rounds)

    corpus = pq.read_table(paths["corpus"], columns=["id", "tokens"]).sort_by("id")
    plain = pq.read_table(out, columns=["id", "tokens"], filters=pc.field("id").isin(corpus["id"]))
    ends, plain_ends = _word_ends(corpus["tokens"]), _word_ends(plain.sort_by("id")["tokens"])
    # Not all of jieba's cuts are ours, since we keep measurements, ages and sexes whole.
    shared = np.isin(ends, plain_ends).mean()
    require_agreement(
        ends[-1] == plain_ends[-1] and shared > 0.99, f"{shared:.1%} of cuts are jieba's"
    )
    yield Comparison("Segmentation stage", ours, "jieba on the same cores", theirs, 8)
