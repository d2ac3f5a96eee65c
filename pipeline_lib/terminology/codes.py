"""One spelling for each code system and code, in study files and in sources alike."""

import re
import unicodedata
from functools import lru_cache

from pipeline_lib.terminology import icd

SYSTEMS = ["ICD9CM", "ICD9Proc", "ICD10CM", "ICD10PCS", "CPT4", "HCPCS", "SNOMED"]
DIAGNOSES = ("ICD9CM", "ICD10CM", "SNOMED", "OMOP")
DRUGS = ("RxNorm", "NDC", "ATC", "MEDICATION")
# Columns that hold both revisions, and the systems that they resolve to.
MIXED = {"ICD": ("ICD9CM", "ICD10CM"), "ICDPROC": ("ICD9Proc", "ICD10PCS")}
# The system under which an outcome names OMOP concept ids.
CONCEPT_IDS = "OMOP"

_HL7 = r"(URN:OID:)?2\.16\.840\.1\.113883\.6\."
# Each system's names, OIDs and FHIR addresses, in capitals and without spaces, _ or -.
# The first match wins. WHO's ICD-10 and its national editions share their categories with
# ICD-10-CM, and so go under its name.
_NAMES = {
    "ICD10PCS": rf".*(ICD10(PCS|PROC).*|PROCEDUREICD10|/CODING/ICD10/?)|{_HL7}4",
    "ICD9Proc": rf".*(ICD9(CM)?(PCS|PROC).*|PROCEDUREICD9)|ICD9CM3|{_HL7}104",
    "ICD10CM": (
        r"(WHO)?(ICD|CIM|CIE|CID)10([A-Z]{2}|WHO|NZL|AUS)?|KCD[5-9]"
        r"|HTTP.*((ICD|CIM)10|ICD/RELEASE/10).*"
        rf"|{_HL7}(3|90|94|135)|(URN:OID:)?2\.16\.156\.10011\.2\.3\.3\.11(\.\d+)?"
    ),
    "ICD9CM": rf"ICD9(CM)?|HTTP.*ICD9.*|{_HL7}(2|103)",
    "CPT4": rf"CPT4?|.*AMAASSN\.ORG/GO/CPT.*|{_HL7}12",
    "HCPCS": rf"HTTP.*HCPCS.*|{_HL7}285",
    "SNOMED": rf"SNOMEDCT|.*SNOMED\.INFO/SCT.*|{_HL7}96",
    "LOINC": rf"HTTPS?://LOINC\.ORG/?|{_HL7}1",
    "RxNorm": rf"RXNORM|HTTP.*/UMLS/RXNORM/?|{_HL7}88",
    "NDC": rf"HTTP.*/SID/NDC/?|{_HL7}69",
    "ATC": rf"HTTP.*WHOCC\.NO/ATC/?|{_HL7}73",
    CONCEPT_IDS: "CONCEPTIDS?",
}
_DIGITS_BEFORE_DOT = {"ICD9CM": 3, "ICD9Proc": 2}
# Dagger, asterisk and the like, and the dash that stands for "not further specified".
_MARKS = "†‡*+!#-"
# What a code of each system looks like, once normalised.
SHAPES = {
    "ICD9CM": r"\d{3,5}|V\d{2,4}|E\d{3,4}",
    "ICD9Proc": r"\d\d[\dX]*",
    "ICD10CM": r"[A-Z]\d[\dA-Z]+|QA\d[\dA-Z]*",
    "ICD10PCS": r"[\dA-Z]{3,7}",
    "CPT4": r"\d{4}[\dA-Z]",
    "HCPCS": r"[\dA-Z]\d{3}[\dA-Z]",
    "SNOMED": r"\d{6,18}",
}
# China adds two digits to WHO's four characters, and hospitals add x and three more.
_CHINESE = re.compile(r"[A-Z]\d\d[\dX]\d\d(X\d+)?")


@lru_cache(maxsize=10_000)
def normalise_system(system: str) -> str:
    squeezed = re.sub(r"[\s_-]", "", unicodedata.normalize("NFKC", system)).upper()
    return next((name for name, form in _NAMES.items() if re.fullmatch(form, squeezed)), squeezed)


def normalise_code(system: str, code: str) -> str:
    """Upper case. ICD codes lose dot, marks and fillers: `i50.9`, `I50.9†`, `I50.900` are I509."""
    code = unicodedata.normalize("NFKC", code).strip().upper()
    if not system.startswith("ICD"):
        return re.sub(r"^(\d+)\.0$", r"\1", code)
    head, dot, tail = code.strip(_MARKS).partition(".")
    if dot and head.isdigit():
        # Spreadsheets turn 011.7 into 11.7, which must not become 117.
        head = head.zfill(_DIGITS_BEFORE_DOT.get(system, 0))
    code = head + tail
    if system == "ICD10CM":
        if re.fullmatch(r"[A-Z]\d\d[\dX]00", code) and not icd.is_listed(system, code):
            code = code[:4]
        return code[:3] + code[3:].rstrip("X")
    if system == "ICD9CM" and code.endswith("0") and not icd.is_listed(system, code):
        # Fixed widths and number formats pad 496 to 496.00.
        shorter = (code[:-zeros] for zeros in (1, 2) if code.endswith("0" * zeros))
        return next((one for one in shorter if icd.is_billable(system, one)), code)
    return code


def with_dot(system: str, code: str) -> str:
    """A normalised code as people write it."""
    dot = (_DIGITS_BEFORE_DOT | {"ICD10CM": 3}).get(system, len(code))
    dot += system == "ICD9CM" and code.startswith("E")
    return f"{code[:dot]}.{code[dot:]}".removesuffix(".")


def is_code(system: str, code: str) -> bool:
    return bool(re.fullmatch(SHAPES.get(system, r".+"), code))


def extended_codes(system: str, code: str) -> list[str]:
    """The codes that a national edition of ICD-10 has extended to this one: I110 for I11001."""
    if system != "ICD10CM" or len(code) < 4:
        return []
    who = code[:3] + code[3].strip("X")
    if _CHINESE.fullmatch(code):
        return [who, code[:6]]
    return [] if icd.is_listed(system, code) else [who]
