"""CBOW word2vec, as in the paper."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from gensim.models import Word2Vec

from pipeline_lib.study.notes import Vectors


class _Sentences:
    """Can be read once for each epoch, without holding every token as a Python string."""

    def __init__(self, tokens: pa.Array) -> None:
        self.tokens = tokens

    def __iter__(self) -> Iterator[list[str]]:
        for start in range(0, len(self.tokens), 10_000):
            yield from self.tokens.slice(start, 10_000).to_pylist()


def fit_vectors(
    tokens: pa.Array, settings: Vectors, seed: int, train: bool
) -> tuple[list[str], np.ndarray]:
    """The frequent words and their vectors. Without `train`, the vectors have no columns."""
    # One worker, because several race with each other and give other vectors on every run.
    model = Word2Vec(
        vector_size=settings.size,
        window=settings.window,
        min_count=settings.min_count,
        sg=0,
        seed=seed,
        workers=1,
    )
    sentences = _Sentences(tokens)
    model.build_vocab(sentences)
    words = list(model.wv.index_to_key)
    if not train:
        return words, np.zeros((len(words), 0), np.float32)
    if words:
        model.train(sentences, total_examples=len(tokens), epochs=settings.epochs)
    return words, model.wv.vectors
