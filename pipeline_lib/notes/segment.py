"""Chinese word segmentation: jieba's precise mode, with a dictionary."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import pyarrow as pa
import rjieba

from pipeline_lib.sources.record_text import FIELD_WORDS

_HAN = re.compile(r"[\u4e00-\u9fd5]+")
_ALPHANUMERIC = re.compile(r"[a-z0-9]")
# jieba splits at signs and at changes of script before it looks a word up, so these are taken out
# of the text first. The text is in lower case by now. The lists are model-labelled.
_NUMBER = r"[0-9]+(?:\.[0-9]+)?"
_UNIT = r"(?:[mμuk]?(?:g|l|mol|iu)|u|mmhg|[cm]m|cc)(?:/(?:[mμdk]?[lg]|[dh]|min))*(?![a-z])"
_MEASUREMENT = rf"{_NUMBER}(?:[-~/]{_NUMBER})?(?:°c?|摄氏度|度|毫克|微克|毫升|克|单位|%|{_UNIT})"
_LETTER_FIRST = r"[a-zα-ω]{1,3}-?(?:反应蛋白|受体|细胞|球蛋白|射线|超(?!过)|光(?!滑)|线|片|型)"
_MIXED_SCRIPT = (
    rf"(?<![a-z0-9.])(?:{_MEASUREMENT}|{_LETTER_FIRST})|维生素[a-k]{{1,2}}[0-9]*(?![a-z])"
)


class Segmenter:
    """Owns its jieba, so that one study's terms never reach another's."""

    def __init__(self, terms: Sequence[str], library: str = "rjieba") -> None:
        self.jieba = rjieba.Jieba() if library == "rjieba" else _original_jieba()
        for term in filter(_HAN.fullmatch, terms):
            self.jieba.add_word(term, self.jieba.suggest_freq(term), None)
        mixed = sorted((t for t in terms if not _HAN.fullmatch(t)), key=len, reverse=True)
        self.whole = re.compile(f"({'|'.join([*map(_whole, mixed), FIELD_WORDS, _MIXED_SCRIPT])})")

    def cut(self, text: str) -> list[str]:
        tokens: list[str] = []
        for at, part in enumerate(self.whole.split(text)):
            tokens += [part] if at % 2 else self.jieba.cut(part)
        return [token for token in tokens if token != " "]

    def cut_all(self, texts: pa.Array | pa.ChunkedArray) -> pa.Array:
        return pa.array([self.cut(text) for text in texts.to_pylist()], pa.list_(pa.string()))


def _original_jieba() -> Any:
    import jieba

    jieba.setLogLevel("WARNING")
    return jieba.Tokenizer()


def _whole(term: str) -> str:
    """A pattern that finds `ct` in 做ct了 but not in doctor."""
    first, rest = re.escape(term[0]), re.escape(term[1:])
    before = f"(?<![a-z0-9]{first})" if _ALPHANUMERIC.match(term[0]) else ""
    after = "(?![a-z0-9])" if _ALPHANUMERIC.match(term[-1]) else ""
    return first + before + rest + after


@lru_cache(maxsize=2)
def segmenter_for(terms: tuple[str, ...], library: str) -> Segmenter:
    return Segmenter(terms, library)
