"""The patients and enrolment tables."""

import re
import unicodedata

import pyarrow as pa
import pyarrow.compute as pc

from pipeline_lib.sources.merge import merge_enrolment, merge_patients, unbroken_periods
from pipeline_lib.sources.sieve import Shape, Sieve, schema
from pipeline_lib.sources.values import flags, map_distinct

_SEXES = {
    **dict.fromkeys(["m", "male", "man", "1", "男", "男性"], "male"),
    **dict.fromkeys(["f", "female", "woman", "2", "女", "女性"], "female"),
    "9": None,
}
# One name for each, so that a model carries over from one format to another.
_RACES = {
    "black or african american": "black",
    "american indian or alaska native": "native",
    "native hawaiian or other pacific islander": "pacific",
}
_UNKNOWN = {"u", "unk", "unknown", "none", "-", "?", "未知", "不详"}


def _category(text: str, synonyms: dict) -> str | None:
    text = re.sub(r"^(\d+)\.0$", r"\1", unicodedata.normalize("NFKC", text).casefold())
    return None if text in _UNKNOWN else synonyms.get(text, text)


def read_sex(text: str) -> str | None:
    return _category(text, _SEXES)


def _patients(sieve: Sieve) -> pa.Table:
    return sieve.table(
        patient_id=sieve.identifier("patient_id"),
        birth_date=sieve.date("birth_date", required=False, partial=True),
        sex=map_distinct(sieve["sex"], read_sex, pa.string()),
        race=map_distinct(sieve["race"], lambda text: _category(text, _RACES), pa.string()),
        death_date=sieve.date("death_date", required=False, partial=True),
    )


def _enrolment(sieve: Sieve) -> pa.Table:
    ids, start = sieve.identifier("patient_id"), sieve.date("start_date")
    end = sieve.date("end_date", required=False, past=False)
    sieve.drop(flags(pc.less(end, start)), "ends before it starts")
    # Here too, so that rows for each month are few by the time that all parts are merged.
    return unbroken_periods(sieve.table(patient_id=ids, start_date=start, end_date=end))


PATIENTS = Shape(
    "patients",
    schema(patient_id="str", birth_date="date32", sex="str", race="str", death_date="date32"),
    _patients,
    merge=merge_patients,
)
ENROLMENT = Shape(
    "enrolment",
    schema(patient_id="str", start_date="date32", end_date="date32"),
    _enrolment,
    merge=merge_enrolment,
)
