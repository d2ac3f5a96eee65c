"""Tells spellings of one unit from different units. Nothing is ever converted."""

import re
import unicodedata

# Model-labelled.
_SYNONYMS = {"percent": "%", "%ofhemoglobin": "%", "%hb": "%", "mcg": "ug", "mcmol": "umol"}


def unit_key(unit: str) -> str:
    """The same for `mm[Hg]` and `mmHg`, or for `mL/min/1.73m²` and `ml/min/{1.73_m2}`."""
    text = unicodedata.normalize("NFKC", unit).casefold().replace("μ", "u")
    parts = re.sub(r"[\s\[\]{}()_^]", "", text).split("/")
    return "/".join(_SYNONYMS.get(part, part) for part in parts)
