"""One spelling for each label, in study files and records alike. The lists are model-labelled."""

import re
import unicodedata
from itertools import pairwise

NEXT_LABEL = "\n"
# After a comma, these still describe the diagnosis before it.
_QUALIFIER = r"未特指.*|\w{1,3}[型级期]|[急慢]性(?:发作|加重)?期?|[轻中重][度症]|[左右双]侧"
_NEXT_DIAGNOSIS = re.compile(
    r"(?:[\n;。|]|\s2[.、)](?!\d)"
    rf"|(?:(?<=[\u4e00-\u9fff]{{2}})|(?<=[\u4e00-\u9fff]\)))[,、](?!\s*(?:{_QUALIFIER})$))"
    r"(?![^(]*\))"  # not within brackets
)
_NUMBER = r"(?:\(\d+\)|\d+[、)]|\d+\.(?!\d(?!型)))\s*"
_BETWEEN_NAMES = r"(?<=[\u4e00-\u9fff]{2}) (?=[\u4e00-\u9fff]{2})(?![^(]*\))"
_CODE = re.compile(
    # Without a dot it must stand apart, as it does not in 维生素B12缺乏 or T12椎体骨折.
    r"[(\[【]?(?<![a-z0-9])(?<!维生素)(?P<code>[a-z]\d\d(?:\.[\dx][\da-z]*|[\dx]{2,}"
    r"|\d?(?![^\s,、:)\]】/+*])))(?:[+†*](?:[a-z]\d\d[\d.x]*\*)?)?(?:[)\]】](?<=[\dx*+].))?",
    re.IGNORECASE,
)
_PLACEHOLDER = re.compile(r"-\d+(\.0)?|[-?]|unknown|unlabell?ed|未知|不详|未标注", re.IGNORECASE)


def normalise_label(label: str) -> str:
    """`哮喘（急性）` and `哮喘(急性)` are one label."""
    visible = (c for c in unicodedata.normalize("NFKC", label) if unicodedata.category(c) != "Cf")
    return " ".join("".join(visible).replace("\0", " ").split())


def first_diagnosis(cell: str) -> str | None:
    return _diagnoses(cell)[0] or None


def all_diagnoses(cell: str) -> str | None:
    """Each as written, with NEXT_LABEL between them."""
    found: list[str] = []
    for listed in _diagnoses(cell):
        for numbered in re.split(rf"(?:^|\s){_NUMBER}|{_BETWEEN_NAMES}", listed):
            for one in filter(None, (part.strip(",、 ") for part in _at_codes(numbered))):
                if found and re.fullmatch(_QUALIFIER, one):
                    found[-1] += f",{one}"
                else:
                    found.append(one)
    return NEXT_LABEL.join(dict.fromkeys(found)) or None


def _diagnoses(cell: str) -> list[str]:
    text = re.sub(r"[①-⑳]", lambda n: f" ({ord(n[0]) - ord('①') + 1})", cell)
    text = unicodedata.normalize("NFKC", re.sub("(?i)_x000[ad]_", "\n", text)).strip("; \r\n")
    items = [text]
    if first := re.match(r"(?:\(1\)|1[、)]|1\.(?!\d(?!型)))\s*", text):
        items = [text[first.end() :]]
        while len(parts := re.split(_numbered(len(items) + 1), items[-1], maxsplit=1)) > 1:
            items[-1:] = parts
    listed = (one for item in items for one in _NEXT_DIAGNOSIS.split(item))
    return [normalise_label(one).rstrip(",、") for one in listed]


def _numbered(number: int) -> str:
    return rf"\({number}\)|(?<![\dA-Za-z.]){number}[.、)]"


def _at_codes(text: str) -> list[str]:
    """Codes also part diagnoses that only spaces, commas or nothing stand between."""
    if re.fullmatch(r"\d+(\.\d+)?(\s*[,、]\s*\d+(\.\d+)?)+", text):
        return re.split("[,、]", text)
    codes = list(_CODE.finditer(text))
    if codes and not text[: codes[0].start()].strip("([【"):
        cuts = [code.start() for code in codes[1:]]
    else:
        cuts = [code.end() for code in codes[:-1]]
    return [text[start:end] for start, end in pairwise([0, *cuts, len(text)])]


def code_and_name(diagnosis: str) -> tuple[str | None, str]:
    """J06.900 and 上呼吸道感染, in either order. A code is spelt one way, with its dot."""
    if not (found := _CODE.search(diagnosis)):
        return None, diagnosis
    category, rest = found["code"][:3].upper(), found["code"][3:].lstrip(".").upper()
    name = diagnosis[: found.start()] + diagnosis[found.end() :]
    return category + "." * bool(rest) + rest.replace("X", "x"), name.strip(" :,-/")


def is_placeholder(label: str) -> bool:
    return bool(_PLACEHOLDER.fullmatch(label))
