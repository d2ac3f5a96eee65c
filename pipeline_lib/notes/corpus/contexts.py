"""Whether each character of a text is the patient's own finding, a denial, or family history."""

import pyarrow as pa
import pyarrow.compute as pc

from pipeline_lib.sources.notes.record_text import read_outline
from pipeline_lib.terminology.denials import denied_spans
from pipeline_lib.terminology.relatives import (
    family_spans,
    is_family_heading,
)

# A text's contexts are a string as long as it is, of these digits.
OWN, FAMILY, DENIED = "012"


def contexts_of(texts: pa.Array, outlines: pa.Array) -> pa.Array:
    return pa.array(
        map(_contexts, texts.to_pylist(), outlines.to_pylist()), texts.type, size=len(texts)
    )


def denied_share(contexts: pa.ChunkedArray) -> float:
    """Of all the characters."""
    denied, every = pc.count_substring(contexts, DENIED), pc.utf8_length(contexts)
    return pc.sum(denied).as_py() / pc.sum(every).as_py()


def _contexts(text: str, outline: str) -> str:
    start, sections, marks = 0, [], bytearray(OWN * len(text), "ascii")
    for heading, length in read_outline(outline):
        sections.append(text[start : start + length])
        if is_family_heading(heading):
            marks[start : start + length] = FAMILY.encode() * length
        start += length + 1
    lines = "\n".join(sections)
    for context, spans in [(FAMILY, family_spans(lines)), (DENIED, denied_spans(lines))]:
        for start, end in spans:
            marks[start:end] = context.encode() * (end - start)
    return marks.decode()
