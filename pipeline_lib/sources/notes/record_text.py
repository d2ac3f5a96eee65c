"""From a record's sections to the one text that models see, in training and in scoring alike."""

import re
import unicodedata
from collections.abc import Mapping
from html import unescape

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline_lib.readers.values import as_text, map_distinct, to_mask
from pipeline_lib.sources.notes.markup import without_markup
from pipeline_lib.sources.tables.people import read_sex
from pipeline_lib.terminology.headings import HEADING, gives_away_label, is_diagnosis
from pipeline_lib.terminology.traditional import simplified
from pipeline_lib.text import plain

_SEXES = {"male": "性别男", "female": "性别女"}
_AGE_BOUNDS = [1, 3, 6, 10, 14, 20, 30, 40, 50, 60, 70, 80, 120]
_YEARS_IN = {
    "分|min": 1 / 365 / 24 / 60,
    "小[时時]|[时時]|h": 1 / 365 / 24,
    "[天日d]": 1 / 365,
    "[周週](?![岁歲])|星期|w": 1 / 52,
    "[月m]": 1 / 12,
}
# Only a cell that has one of these signs can have headings or markup.
_SIGNS = "[:：︰﹕∶】〕\\]\n<&]|_x000|[诊診]"
_CRITERION = re.compile(r"\s*(符合|满足|参照|参考|根据|依据|按|采用)")
_SECTIONS = pa.schema({"row": "int64", "heading": "str", "text": "str"})
_NEXT_SECTION = "\x1e"
# The words below, for the segmenter to keep whole.
FIELD_WORDS = r"年龄(?:[0-9]+至[0-9]+岁|新生儿)|性别[男女]"

# What forms hold where nothing was written. Model-labelled.
_BLANKS = (
    "[暂暫]?(?:[无無]|缺)(?:特殊|内容|记录|数据|描述|资料)?|没有|不[详詳]|未(?:填写?|知|提供|记录|录入)"
    "|待(?:补充?|查|填写?)|[同见][上前]|略|空白?|测试|男|女|n/?a|null|none|nan|nil|test|x+"
)
_NO_CLINICAL_TEXT = rf"^(?:{FIELD_WORDS}|{_BLANKS}|(?:主诉|[现既][病往]史) ?:|\PL)*$"


def has_clinical_text(texts: pa.Array) -> pa.Array:
    """False if there is only age, sex, figures, signs, or words such as 暂无 and 不详."""
    return pc.invert(pc.match_substring_regex(texts, _NO_CLINICAL_TEXT)).fill_null(False)


def normalise_text(cells: pa.Array) -> pa.Array:
    """Half-width forms, lower case and single spaces; null if nothing is left."""
    text = pc.utf8_lower(pc.utf8_normalize(as_text(cells), "NFKC"))
    # _x000d_ is how spreadsheets escape a carriage return.
    text = pc.replace_substring_regex(text, r"\p{Cf}", "")
    text = pc.replace_substring_regex(text, r"(_x000[9ad]_|[\s\p{Z}\p{Cc}])+", " ")
    text = pc.utf8_trim_whitespace(text)
    return pc.if_else(pc.equal(text, ""), None, text)


def age_word(text: str) -> str | None:
    """`3岁5个月` and `4` both give 年龄3至5岁. A bare number would read as a dose or a duration."""
    age = unicodedata.normalize("NFKC", text).lower()
    match = re.match(r"(?:出?生[后後])?(\d+(?:\.\d+)?|半(?=[个個]?小))\s*[个個]?(.*)", age, re.S)
    if not match:
        return None if text.startswith("-") else text
    unit = next((years for form, years in _YEARS_IN.items() if re.match(form, match[2])), 1)
    years = float(match[1].replace("半", "0.5")) * unit
    if years < 28 / 365 and (years or unit < 1 / 12):
        return "年龄新生儿"
    for low, high in zip([0, *_AGE_BOUNDS], _AGE_BOUNDS, strict=False):
        if years < high:
            return f"年龄{low}至{high - 1}岁"
    return None


def _as_words(name: str, text: str) -> str | None:
    name = simplified(plain(name))
    if name in ("age", "年龄"):
        return age_word(text)
    if name in ("sex", "gender", "性别"):
        return _SEXES.get(read_sex(text) or "")
    return text


def split_sections(cell: str) -> list[tuple[str, str]]:
    """The heading and the text of each section. Text above the first heading has the heading ''."""
    cell = without_markup(re.sub("(?i)_x000[ad]_", "\n", cell))
    unescaped = unescape(cell)
    headings = list(HEADING.finditer(simplified(unescaped)))
    names = ["".join(heading[heading.lastgroup or 0].split()) for heading in headings]
    if len(names) < 2 and not any(map(gives_away_label, names)):
        return [("", cell)]  # one lone heading is more often prose
    cell = unescaped
    if len(names) == 1 and not re.search(r"[^\W\d]", cell[: headings[0].start()]):
        # With no other heading to end it, a diagnosis that opens the cell is one sentence.
        if not (rest := cell[headings[0].end() :]).strip() or _CRITERION.match(rest):
            return [("", cell)]  # "诊断：符合…" opens a line of inclusion criteria
        diagnosis, *others = re.split(r"[。\n](?!\s*[(（]?\d[.、．)）])", rest.strip(), maxsplit=1)
        return [(names[0], diagnosis), ("", "".join(others))]
    starts, ends = [0, *(h.end() for h in headings)], [*(h.start() for h in headings), len(cell)]
    texts = [cell[start:end].strip() for start, end in zip(starts, ends, strict=True)]
    return list(zip(["", *names], texts, strict=True))


def _without_diagnosis(cell: str, only: list[str] | None) -> list[tuple[str, str]]:
    sections = [(name, text) for name, text in split_sections(cell) if not gives_away_label(name)]
    if only:
        sections = [
            (name, text)
            for column_spec in map(simplified, only)
            for name, text in sections
            if name == column_spec
        ]
    return [(name, _as_words(name, text) or "") for name, text in sections]


def _sections(header: str, cells: pa.Array, headings: list[str] | None) -> pa.Table:
    """The `row`, `heading` and `text` of each section of a column's cells."""
    text, within = as_text(cells), []
    if _as_words(header, "1") != "1":
        text = map_distinct(text, lambda cell: _as_words(header, cell), pa.string())
    else:
        marked = to_mask(pc.match_substring_regex(text, "" if headings else _SIGNS))
        within = [
            {"row": row, "heading": name or header, "text": part}
            for row, cell in zip(
                np.flatnonzero(marked), text.filter(marked).to_pylist(), strict=True
            )
            for name, part in _without_diagnosis(cell, headings)
        ]
        text = pc.if_else(marked, None, text)
    whole = pa.table([np.arange(len(text)), pa.repeat(header, len(text)), text], schema=_SECTIONS)
    return pa.concat_tables([whole, pa.Table.from_pylist(within, _SECTIONS)])


def text_and_outline(
    columns: Mapping[str, pa.Array], headings: list[str] | None = None
) -> tuple[pa.Array, pa.Array]:
    """Joins the columns, by header. With `headings`, only those sections of each cell are kept.

    An outline has the heading and the length of each section of a text.
    """
    found = pa.concat_tables(_sections(name, cells, headings) for name, cells in columns.items())
    found = found.set_column(2, "text", normalise_text(found["text"].combine_chunks()))
    rows, names, texts = (c.combine_chunks() for c in found.drop_null().sort_by("row").columns)
    offsets = rows.to_numpy().searchsorted(np.arange(len(next(iter(columns.values()))) + 1))

    def joined(parts: pa.Array, joint: str) -> pa.Array:
        is_empty = pa.array(np.diff(offsets) == 0)
        return pc.binary_join(pa.ListArray.from_arrays(offsets, parts, mask=is_empty), joint)

    entries = pc.binary_join_element_wise(pc.utf8_length(texts).cast("str"), names, " ")
    return joined(texts, " "), joined(entries, _NEXT_SECTION)


def read_outline(outline: str) -> list[tuple[str, int]]:
    entries = (entry.partition(" ") for entry in outline.split(_NEXT_SECTION))
    return [(heading, int(length)) for length, _, heading in entries]


def section_of(cells: pa.Array, heading: str) -> pa.Array:
    """The text under a heading. If a record lacks `诊断`, any other wording of that will do."""

    def label(cell: str) -> str | None:
        sections = dict(reversed(split_sections(cell)))
        bare = [
            name for name in reversed(sections) if name.startswith("诊断") and is_diagnosis(name)
        ]
        names = [simplified(heading), *(bare if simplified(heading) == "诊断" else [])]
        return next(filter(None, map(sections.get, names)), None)

    return map_distinct(cells, label, pa.string())
