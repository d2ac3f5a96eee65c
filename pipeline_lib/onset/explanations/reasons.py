"""A reason in words: the feature, and the patient's own codes behind it."""

from collections import defaultdict
from collections.abc import Mapping
from functools import cache
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from pipeline_lib.onset.features.counts import with_tokens
from pipeline_lib.onset.features.vocabulary import Vocabulary
from pipeline_lib.onset.study import OnsetStudy
from pipeline_lib.terminology import icd
from pipeline_lib.terminology.codes import with_dot

MAX_CODES = 3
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
        .groupBy("patient_id", "index_date", "system", "code")
        .agg(F.count("*").alias("days"), F.max(day).cast("string").alias("last_day"))
        .transform(with_tokens, study.features)
        .groupBy("patient_id", "index_date")
        .agg(F.collect_list(entry).alias("codes"))
    )


def in_words(encoder: Vocabulary, tokens: list[list[int]], codes: pa.ListArray) -> list[list[str]]:
    """For each patient's tokens and `codes`, such as:

    ICD10CM:R06 Abnormalities of breathing [R06.2 Wheezing, 2 days, last 2016-11-03]
    """
    entries, size = pa.Table.from_struct_array(codes.flatten()), len(encoder.tokens) + 1
    numbers = pc.index_in(entries["token"], pa.array(encoder.tokens)).fill_null(size - 1)
    keys = pc.list_parent_indices(codes).to_numpy() * size + numbers.to_numpy()
    wanted = [[row * size + token for token in own] for row, own in enumerate(tokens)]
    # Most of a patient's codes are behind no reason, and Python is spared those.
    behind = np.isin(keys, list(chain(*wanted)))
    by_key = defaultdict(list)
    for key, entry in zip(keys[behind].tolist(), entries.filter(behind).to_pylist(), strict=True):
        by_key[key].append(entry)
    return [[_reason(encoder.name(key % size), by_key[key]) for key in own] for own in wanted]


def _reason(feature: str, entries: list[Entry]) -> str:
    entries = sorted(entries, key=lambda entry: (-entry["days"], entry["full"]))
    more = [f"{len(entries) - MAX_CODES} more"] if len(entries) > MAX_CODES else []
    details = " | ".join([*map(_detail, entries[:MAX_CODES]), *more])
    return f"{feature} [{details}]".replace(";", ",")  # a semicolon parts one reason from the next


def _detail(entry: Entry) -> str:
    days, last = entry["days"], entry["last_day"]
    when = f"on {last}" if days == 1 else f"{days} days, last {last}"
    return when if entry["full"] == entry["token"] else f"{_titled(entry['full'])}, {when}"


@cache
def _titled(full: str) -> str:
    system, _, code = full.partition(":")
    return f"{with_dot(system, code)} {icd.describe(system, code) or ''}".strip()
