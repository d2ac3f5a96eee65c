"""How well dictionaries segment public medical text: python -m benchmarks.segmentation DATA

DATA holds notes/imcs21_spans, notes/amttl and notes/thuocl. The miner sees only the text of the
training utterances, never their spans.
"""

import gzip
import json
import re
import sys
import tempfile
from itertools import accumulate
from pathlib import Path

import pyarrow as pa
import pyarrow.csv
import rjieba

from pipeline_lib.kinds.stages import builder_for
from pipeline_lib.kinds.studies import study_from_dict
from pipeline_lib.notes.corpus.dictionary import read_terms
from pipeline_lib.notes.corpus.segment import Segmenter
from pipeline_lib.runtime.engines import open_engine
from pipeline_lib.runtime.workspace import Workspace


def lines(path):
    with gzip.open(path, "rt", encoding="utf-8") as stream:
        return [line for line in stream if line.strip()]


def spans(text, tokens):
    found, end = set(), 0
    for token in tokens:
        start = text.index(token, end)
        end = start + len(token)
        found.add((start, end))
    return found


def entities_kept_whole(cut, utterances):
    whole = total = 0
    for utterance in utterances:
        if utterance["spans"]:
            text = utterance["text"].lower()
            tokens = spans(text, cut(text))
            whole += sum((start, end) in tokens for start, end, _ in utterance["spans"])
            total += len(utterance["spans"])
    return whole / total


def word_f1(cut, sentences):
    shared = sizes = 0
    for sentence in sentences:
        # The file has no spaces around punctuation.
        words = re.findall(r"[\w.]+|\S", sentence.lower())
        ends = list(accumulate(map(len, words)))
        text, truth = "".join(words), set(zip([0, *ends], ends, strict=False))
        found = spans(text, cut(text))
        shared, sizes = shared + len(truth & found), sizes + len(truth) + len(found)
    return 2 * shared / sizes


def cutter(terms):
    segmenter = Segmenter(terms)
    return lambda text: segmenter.cut_all(pa.array([text]))[0].as_py()


def mine(texts):
    with (
        tempfile.TemporaryDirectory() as folder,
        open_engine("embedded", Workspace(folder)) as engine,
    ):
        table = pa.table({"id": range(len(texts)), "label": [""] * len(texts), "text": texts})
        pyarrow.csv.write_csv(table, f"{folder}/notes.csv")
        population = {"records": f"{folder}/notes.csv", "sections": "text"}
        study = {
            "name": "spans",
            "kind": "notes",
            "populations": {"development": population | {"role": "development"}},
            "split": {"validation": 0, "test": 0},
            "cross_validation": {},
        }
        tables = builder_for(study_from_dict(study)).build("development", engine, None)
        return tables["dictionary"].read()["term"].to_pylist()


def main(data):
    train, dev = (
        list(map(json.loads, lines(data / f"imcs21_spans/{part}.jsonl.gz")))
        for part in ("train", "dev")
    )
    forum, mined = lines(data / "amttl/forum.txt.gz"), mine([one["text"] for one in train])
    thuocl = read_terms([str(data / "thuocl/THUOCL_medical.txt")])
    for name, cut in {
        "plain jieba": rjieba.cut,
        "no dictionary": cutter([]),
        "THUOCL": cutter(thuocl),
        f"mined ({len(mined):,} terms)": cutter(mined),
        "mined and THUOCL": cutter(sorted({*mined, *thuocl})),
    }.items():
        print(
            f"{name:22} entities {entities_kept_whole(cut, dev):.1%}  F1 {word_f1(cut, forum):.1%}"
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]) / "notes")
