"""Chinese word segmentation: jieba's precise mode, with a dictionary."""

import re
from collections.abc import Sequence
from functools import lru_cache

import pyarrow as pa
import rjieba

from pipeline_lib.sources.record_text import FIELD_WORDS

_HAN = re.compile(r"[\u4e00-\u9fd5]+")
_ALPHANUMERIC = re.compile(r"[a-z0-9]")


class Segmenter:
    """Owns its jieba, so that one study's terms never reach another's."""

    def __init__(self, terms: Sequence[str]) -> None:
        self.jieba = rjieba.Jieba()
        for term in filter(_HAN.fullmatch, terms):
            self.jieba.add_word(term, self.jieba.suggest_freq(term), None)
        # jieba splits at signs and foreign letters before it looks a word up, so terms such as
        # β细胞 are taken out of the text first.
        mixed = sorted((t for t in terms if not _HAN.fullmatch(t)), key=len, reverse=True)
        self.mixed = re.compile(f"({'|'.join([*map(_whole, mixed), FIELD_WORDS])})")

    def cut(self, text: str) -> list[str]:
        tokens: list[str] = []
        for at, part in enumerate(self.mixed.split(text)):
            tokens += [part] if at % 2 else self.jieba.cut(part)
        return [token for token in tokens if token != " "]

    def cut_all(self, texts: pa.Array | pa.ChunkedArray) -> pa.Array:
        return pa.array([self.cut(text) for text in texts.to_pylist()], pa.list_(pa.string()))


def _whole(term: str) -> str:
    """A pattern that finds `ct` in 做ct了 but not in doctor."""
    first, rest = re.escape(term[0]), re.escape(term[1:])
    before = f"(?<![a-z0-9]{first})" if _ALPHANUMERIC.match(term[0]) else ""
    after = "(?![a-z0-9])" if _ALPHANUMERIC.match(term[-1]) else ""
    return first + before + rest + after


@lru_cache(maxsize=2)
def segmenter_for(terms: tuple[str, ...]) -> Segmenter:
    return Segmenter(terms)
