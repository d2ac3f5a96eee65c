"""One spelling for each code system and code, in study files and in sources alike."""

import re
from importlib.resources import files

import yaml

from pipeline_lib.study.base import UnknownName

SYSTEMS = ["ICD9CM", "ICD9Proc", "ICD10CM", "ICD10PCS", "CPT4", "HCPCS", "SNOMED"]
_SPELLINGS = {system.upper(): system for system in SYSTEMS} | {
    "ICD9": "ICD9CM",
    "ICD9PCS": "ICD9Proc",
    "ICD10": "ICD10CM",
    "CPT": "CPT4",
    "SNOMEDCT": "SNOMED",
    "CONCEPTID": "OMOP",
    "CONCEPTIDS": "OMOP",
}
# Columns that hold both revisions, and the systems that they resolve to.
MIXED = {"ICD": ("ICD9CM", "ICD10CM"), "ICDPROC": ("ICD9Proc", "ICD10PCS")}
# The system under which an outcome names OMOP concept ids.
CONCEPT_IDS = "OMOP"
_DIGITS_BEFORE_DOT = {"ICD9CM": 3, "ICD9Proc": 2}


def normalise_system(system: str) -> str:
    squeezed = re.sub(r"[\s_-]", "", system).upper()
    return _SPELLINGS.get(squeezed, squeezed)


def normalise_code(system: str, code: str) -> str:
    """Upper case, and no dot in ICD codes: `i50.9` is `I509`."""
    code = code.strip().upper()
    if not system.startswith("ICD"):
        return re.sub(r"^(\d+)\.0$", r"\1", code)
    head, dot, tail = code.partition(".")
    if dot and head.isdigit():
        # Spreadsheets turn 011.7 into 11.7, which must not become 117.
        head = head.zfill(_DIGITS_BEFORE_DOT.get(system, 0))
    return head + tail


def normalise_patterns(patterns: dict[str, list[str]]) -> dict[str, list[str]]:
    """Outcome codes by system. A pattern is a whole code, or a prefix followed by `*`."""
    clean: dict[str, set[str]] = {}
    for written, codes in patterns.items():
        system = normalise_system(written)
        if system in MIXED:
            raise ValueError(f"'{written}' could be either revision; write {MIXED[system][1]}")
        for code in codes:
            if not re.fullmatch(r"[^*?\[\],;\s]+\*?", code):
                raise ValueError(f"'{code}' is neither one code nor a prefix that ends in *")
            clean.setdefault(system, set()).add(normalise_code(system, code))
    return {system: sorted(codes) for system, codes in sorted(clean.items())}


def bundled_code_set(name: str) -> dict[str, list[str]]:
    folder = files("pipeline_lib.study") / "code_sets"
    known = sorted(file.name.removesuffix(".yaml") for file in folder.iterdir())
    if name not in known:
        raise UnknownName("code set", name, known)
    return yaml.load((folder / f"{name}.yaml").read_text("utf-8"), yaml.BaseLoader)["codes"]
