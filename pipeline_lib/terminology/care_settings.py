"""What exports call each setting of care. The lists are model-labelled."""

import re
import unicodedata
from collections.abc import Mapping

# Words, then FHIR's encounter classes, then OMOP's visit concepts.
_NAMES = {
    "inpatient": "inpatient ip 住院 imp acute nonac 9201 262 8717 32037 581379",
    "emergency": "emergency emergencyroom emergencydepartment er ed 急诊 emer 9203 8870 581381",
    "outpatient": "outpatient op ambulatory office wellness urgentcare telehealth virtual 门诊 "
    "amb vr ss obsenc 9202 581477 8756 8782 8883 38004207 581385 5083 722455",
    None: "home hospice snf pharmacy laboratory other unknown hh fld prenc unk "
    "0 581476 581458 32036 581478 42898160 38004193",
}
_SETTINGS = {name: setting for setting, names in _NAMES.items() for name in names.split()}
UNKNOWN_SETTING = "?"


def _plain(text: str) -> str:
    return re.sub(r"[\s_-]|\.0$", "", unicodedata.normalize("NFKC", text)).casefold()


def read_setting(text: str, meanings: Mapping[str, str | None]) -> str | None:
    """None for another kind of care. The user's `meanings` go before ours."""
    theirs = {_plain(name): setting for name, setting in meanings.items()}
    return theirs.get(_plain(text), _SETTINGS.get(_plain(text), UNKNOWN_SETTING))
