"""From a record's sections to the one text that models see, in training and in scoring alike."""

import re
import unicodedata
from collections.abc import Mapping

import pyarrow as pa
import pyarrow.compute as pc

from pipeline_lib.sources.columns import plain
from pipeline_lib.sources.people import read_sex
from pipeline_lib.sources.values import as_text, map_distinct
from pipeline_lib.study.headings import DIAGNOSIS, HEADING, NAMED_DIAGNOSIS, gives_away_label

_SEXES = {"male": "性别男", "female": "性别女"}
_AGE_BOUNDS = [1, 3, 6, 10, 14, 20, 30, 40, 50, 60, 70, 80, 120]
_YEARS_IN = {"月": 1 / 12, "m": 1 / 12, "周": 1 / 52, "w": 1 / 52, "天": 1 / 365, "d": 1 / 365}
# The words below, for the segmenter to keep whole.
FIELD_WORDS = r"年龄(?:[0-9]+至[0-9]+岁|新生儿)|性别[男女]"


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
    match = re.match(r"(\d+(?:\.\d+)?)\s*个?(周岁|.?)", unicodedata.normalize("NFKC", text).lower())
    if not match:
        return None if text.startswith("-") else text
    years = float(match[1]) * _YEARS_IN.get(match[2], 1)
    if 0 < years < 28 / 365:
        return "年龄新生儿"
    for low, high in zip([0, *_AGE_BOUNDS], _AGE_BOUNDS, strict=False):
        if years < high:
            return f"年龄{low}至{high - 1}岁"
    return None


def _as_words(name: str, text: str) -> str | None:
    if plain(name) in ("age", "年龄"):
        return age_word(text)
    if plain(name) in ("sex", "gender", "性别"):
        return _SEXES.get(read_sex(text) or "")
    return text


def split_sections(cell: str) -> list[tuple[str, str]]:
    """The heading and the text of each section. Text above the first heading has the heading ''."""
    cell = re.sub("(?i)_x000[ad]_", "\n", cell)
    headings = list(HEADING.finditer(cell))
    names = ["".join((heading["name"] or heading["alone"]).split()) for heading in headings]
    # One lone heading is more often prose: "诊断：" also opens a line of inclusion criteria.
    if len(names) < 2 and not any(map(NAMED_DIAGNOSIS.fullmatch, names)):
        return [("", cell)]
    starts, ends = [0, *(h.end() for h in headings)], [*(h.start() for h in headings), len(cell)]
    texts = [cell[start:end].strip() for start, end in zip(starts, ends, strict=True)]
    return list(zip(["", *names], texts, strict=True))


def _without_diagnosis(cell: str, only: list[str] | None) -> str:
    sections = [(name, text) for name, text in split_sections(cell) if not gives_away_label(name)]
    if only:
        sections = [(name, text) for wanted in only for name, text in sections if name == wanted]
    return " ".join(_as_words(name, text) or "" for name, text in sections)


def record_text(columns: Mapping[str, pa.Array], headings: list[str] | None = None) -> pa.Array:
    """Joins the columns, by header. With `headings`, only those sections of each cell are kept."""
    parts = []
    for header, cells in columns.items():
        text = as_text(cells)
        if _as_words(header, "1") != "1":
            text = map_distinct(text, lambda cell, name=header: _as_words(name, cell), pa.string())  # type: ignore[misc]
        else:
            # Only a cell that has one of these signs can have headings.
            marked = pc.match_substring_regex(text, "" if headings else "[:：】\\]\n]|_x000")
            marked = marked.fill_null(False)
            cleaned = [
                _without_diagnosis(cell, headings) for cell in text.filter(marked).to_pylist()
            ]
            text = pc.replace_with_mask(text, marked, pa.array(cleaned, pa.string()))
        parts.append(text.fill_null(""))
    return normalise_text(pc.binary_join_element_wise(*parts, " "))


def section_of(cells: pa.Array, heading: str) -> pa.Array:
    """A label from within the record. Of a numbered list of diagnoses, the first is the label."""

    def label(cell: str) -> str | None:
        text = next((text for name, text in split_sections(cell) if name == heading), "")
        if DIAGNOSIS.fullmatch(heading):
            text = re.split(
                r"[\n;；。]|[\s,，][2２][.、．)）]", re.sub(r"^[1１][.、．)）]\s*", "", text)
            )[0]
        return " ".join(text.split()) or None

    return map_distinct(cells, label, pa.string())
