"""The user's word lists."""

import re
from collections.abc import Sequence

import pyarrow as pa

from pipeline_lib.errors import InputError
from pipeline_lib.sources.files import list_files
from pipeline_lib.sources.record_text import normalise_text

# What may follow a term: anything after a tab, or jieba's own "count" or "count tag".
_AFTER_TERM = re.compile(r"\t.*|[ ,，]+\d+([ ,]+[a-z]{1,4})?\s*$|(?<=[\u4e00-\u9fff]) +n[a-z]?\s*$")


def read_terms(locations: Sequence[str]) -> list[str]:
    """One term a line, spelt as the notes' text will be. Lines that start with # are comments."""
    lines = []
    for file in list_files(locations):
        try:
            lines += file.read_text("utf-8-sig").splitlines()
        except UnicodeError:
            raise InputError(f"{file} is not UTF-8 text. Save the dictionary as UTF-8.") from None
    terms = [_AFTER_TERM.sub("", line.strip()) for line in lines if not line.startswith("#")]
    return sorted(set(normalise_text(pa.array(terms, pa.string())).drop_null().to_pylist()))
