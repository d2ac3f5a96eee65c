"""One spelling for each label, in study files and records alike. The lists are model-labelled."""

import re
import unicodedata

# After a comma, these still describe the diagnosis before it.
_QUALIFIER = r"未特指.*|\w{1,3}[型级期]|[急慢]性(?:发作|加重)?期?|[轻中重][度症]|[左右双]侧"
_NEXT_DIAGNOSIS = re.compile(
    r"(?:[\n;。|]|\s2[.、)](?!\d)"
    rf"|(?:(?<=[\u4e00-\u9fff]{{2}})|(?<=[\u4e00-\u9fff]\)))[,、](?!\s*(?:{_QUALIFIER})$))"
    r"(?![^(]*\))"  # not within brackets
)
_PLACEHOLDER = re.compile(r"-\d+(\.0)?|[-?]|unknown|unlabell?ed|未知|不详|未标注", re.IGNORECASE)


def normalise_label(label: str) -> str:
    """`哮喘（急性）` and `哮喘(急性)` are one label."""
    visible = (c for c in unicodedata.normalize("NFKC", label) if unicodedata.category(c) != "Cf")
    return " ".join("".join(visible).split())


def first_diagnosis(cell: str) -> str | None:
    text = re.sub(r"[①-⑨]", lambda n: f" ({ord(n[0]) - ord('①') + 1})", cell)
    text = unicodedata.normalize("NFKC", re.sub("(?i)_x000[ad]_", "\n", text)).strip("; \r\n")
    if first := re.match(r"(?:\(1\)|1[、)]|1\.(?!\d(?!型)))\s*", text):
        text = re.split(r"\(2\)|(?<![\dA-Za-z.])2[.、)]", text[first.end() :])[0]
    return normalise_label(_NEXT_DIAGNOSIS.split(text)[0]).rstrip(",、") or None


def is_placeholder(label: str) -> bool:
    return bool(_PLACEHOLDER.fullmatch(label))
