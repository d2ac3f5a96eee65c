"""A reason in words: the feature, and the patient's own codes behind it."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from pipeline_lib import icd
from pipeline_lib.onset.counts import with_tokens
from pipeline_lib.onset.features import Vocabulary
from pipeline_lib.study.onset import OnsetStudy

MOST_CODES = 3
Entry = Mapping[str, Any]


def own_codes(cohort: DataFrame, events: DataFrame, study: OnsetStudy) -> DataFrame:
    """For each member, `codes` lists what the observation window holds: each with its `token`."""
    day, index = F.col("date"), F.col("index_date")
    entry = F.struct(F.col("code").alias("token"), "full", "days", "last_day")
    return (
        cohort.select("patient_id", "index_date")
        .join(events.select("patient_id", "date", "system", "code"), "patient_id", "inner")
        .where((day >= F.add_months(index, -study.windows.observation_months)) & (day < index))
        .distinct()
        .groupBy("patient_id", "system", "code")
        .agg(F.count("*").alias("days"), F.max(day).alias("last_day"))
        .transform(with_tokens, study.features)
        .groupBy("patient_id")
        .agg(F.collect_list(entry).alias("codes"))
    )


def in_words(encoder: Vocabulary, tokens: Iterable[int], codes: Iterable[Entry]) -> list[str]:
    """`ICD10CM:R06 Abnormalities of breathing [R06.2 Wheezing, 2 days, last 2016-11-03]`."""
    by_token = defaultdict(list)
    for entry in codes:
        by_token[entry["token"]].append(entry)
    reasons = []
    for number in tokens:
        token = encoder.tokens[number]
        own = sorted(by_token[token], key=lambda entry: (-entry["days"], entry["full"]))
        more = [f"{len(own) - MOST_CODES} more"] if len(own) > MOST_CODES else []
        details = " | ".join([*(_detail(entry, token) for entry in own[:MOST_CODES]), *more])
        # A semicolon parts one reason from the next.
        reasons.append(f"{encoder.name(number)} [{details}]".replace(";", ","))
    return reasons


def _detail(entry: Entry, token: str) -> str:
    days, last = entry["days"], entry["last_day"]
    when = f"on {last}" if days == 1 else f"{days} days, last {last}"
    return when if entry["full"] == token else f"{_titled(entry['full'])}, {when}"


@cache
def _titled(full: str) -> str:
    system, _, code = full.partition(":")
    dot = {"ICD10CM": 3, "ICD9CM": 3 + code.startswith("E"), "ICD9Proc": 2}.get(system, len(code))
    written = f"{code[:dot]}.{code[dot:]}".removesuffix(".")
    return f"{written} {icd.describe(system, code) or ''}".strip()
