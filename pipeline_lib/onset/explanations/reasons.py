"""A reason in words: a feature, and the patient's own codes, value or age behind it."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta
from functools import cache, cached_property
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from pipeline_lib.onset.cohorts.index_dates import KEYS, shifted
from pipeline_lib.onset.explanations.contributions import age_feature
from pipeline_lib.onset.features.descriptions import MAX_LETTERS
from pipeline_lib.onset.features.measurements import STATISTICS, Summaries
from pipeline_lib.onset.features.table_names import COLUMN, SETTING, FeatureRows
from pipeline_lib.onset.features.tokens import with_tokens
from pipeline_lib.onset.features.vocabulary import Vocabulary
from pipeline_lib.onset.predictor import OnsetPredictor
from pipeline_lib.terminology import icd
from pipeline_lib.terminology.codes import with_dot
from pipeline_lib.text import shortened

MAX_CODES = 3
# A year's change, in the spread of the training patients' values, that is worth a word.
CLEAR_TREND = 0.15
Entry = Mapping[str, Any]
_OF_EVENTS = ["date", "system", "code", "setting", "description"]


def own_codes(
    cohort: DataFrame, events: DataFrame, tokens: DataFrame, predictor: OnsetPredictor
) -> DataFrame:
    """For each member, `codes` lists those that the model sees, with their `days` in the window."""
    day, study, encoder = F.col("date"), predictor.study, predictor.encoder
    in_window = day >= shifted(-study.windows.observation)
    in_history = F.datediff("index_date", day) <= (encoder.lookback_days or 0) * encoder.has_history
    placed = F.when(F.col("setting").isNotNull(), F.concat(F.lit(SETTING), "setting"))
    rows = (
        cohort.select(*KEYS)
        .join(events.select("patient_id", *_OF_EVENTS), "patient_id")
        .where((day < F.col("index_date")) & (in_window | in_history))
    )
    when = [
        F.count_distinct(F.when(in_window, day)).alias("days"),
        F.max(day).cast("string").alias("last_day"),
        F.max("description").alias("description"),
    ]
    found = with_tokens(rows.groupBy(*KEYS, "system", "code").agg(*when), tokens)
    entry = F.struct(F.col("code").alias("token"), "full", "days", "last_day", "description")
    found = found.select(*KEYS, entry.alias("entry"))
    if encoder.is_setting.any():
        settings = rows.where(in_window).groupBy(*KEYS, placed.alias("code")).agg(*when)
        settings = settings.where(F.col("code").isNotNull()).withColumn("full", F.col("code"))
        found = found.unionByName(settings.select(*KEYS, entry.alias("entry")))
    return found.groupBy(*KEYS).agg(F.collect_list("entry").alias("codes"))


def feature_name(encoder: Vocabulary, feature: int) -> str:
    """For a table of many patients."""
    if feature == age_feature(encoder):
        return "age"
    if feature < len(encoder.tokens):
        return encoder.name(feature)
    measurement = encoder.measurements[feature - len(encoder.tokens)]
    title, unit = _title(encoder, measurement.code), measurement.unit
    if not measurement.spread:
        return title
    return f"{title}, value in {unit}" if unit else f"{title}, value"


def typical(encoder: Vocabulary, feature: int) -> str:
    """What the training patients have."""
    if feature == age_feature(encoder):
        return f"age {encoder.typical_age}"
    if feature < len(encoder.tokens):
        return f"{encoder.prevalences[feature]:.1%} have it"
    measurement = encoder.measurements[feature - len(encoder.tokens)]
    return _with_unit(measurement.median, measurement.unit) if measurement.spread else ""


def _with_unit(value: float, unit: str) -> str:
    number = np.format_float_positional(value, precision=5, fractional=False, trim="-")
    return f"{number}{'' if unit in ('', '%') else ' '}{unit}"


def _title(encoder: Vocabulary, code: str) -> str:
    if code.startswith(COLUMN):
        return code.removeprefix(COLUMN).replace("=", ": ", 1)
    return encoder.descriptions.get(code, code)


@dataclass(frozen=True)
class Reasons:
    """Such as these:

    ICD10CM:R06 Abnormalities of breathing [R06.2 Wheezing, 2 days, last 2016-11-03]
    HbA1c 6.3%, rising [LOINC:4548-4, on 2016-10-12]
    age 78
    """

    encoder: Vocabulary
    people: pa.Table  # with `codes`, from `own_codes`
    rows: FeatureRows

    def in_words(self, features: list[list[int]]) -> list[list[str]]:
        """For each person's features. Semicolons part reasons, so none holds one."""
        entries = self._entries(features)
        return [
            [self._reason(row, one, entries[row, one]).replace(";", ",") for one in own]
            for row, own in enumerate(features)
        ]

    def _entries(self, features: list[list[int]]) -> dict[tuple[int, int], list[Entry]]:
        codes, size = self.people["codes"].combine_chunks(), age_feature(self.encoder) + 2
        entries = pa.Table.from_struct_array(codes.flatten())
        numbers = pc.index_in(entries["token"], pa.array(self.encoder.tokens)).fill_null(size - 1)
        keys = pc.list_parent_indices(codes).to_numpy() * size + numbers.to_numpy()
        wanted = [[row * size + one for one in own] for row, own in enumerate(features)]
        # Most of a patient's codes are behind no reason, and Python is spared those.
        behind, found = np.isin(keys, list(chain(*wanted))), defaultdict(list)
        used = entries.filter(behind).to_pylist()
        for key, entry in zip(keys[behind].tolist(), used, strict=True):
            found[divmod(key, size)].append(entry)
        return found

    def _reason(self, row: int, feature: int, entries: list[Entry]) -> str:
        encoder = self.encoder
        if feature == age_feature(encoder):
            return f"age {self.people['age'][row]}"
        if feature >= len(encoder.tokens):
            return self._value(row, feature - len(encoder.tokens))
        entries = sorted(entries, key=lambda entry: (-entry["days"], entry["full"]))
        more = [f"{len(entries) - MAX_CODES} more"] if len(entries) > MAX_CODES else []
        details = " | ".join([*map(self._detail, entries[:MAX_CODES]), *more])
        return f"{encoder.name(feature)} [{details}]"

    @cached_property
    def _summaries(self) -> Summaries:
        return self.encoder.summaries(self.rows, len(self.people))

    def _value(self, row: int, number: int) -> str:
        found, measurement = self._summaries, self.encoder.measurements[number]
        start, stop = found.people.searchsorted([row, row + 1])
        at = start + found.measurements[start:stop].searchsorted(number)
        day = self.people["index_date"][row].as_py() - timedelta(int(found.days_before[at]))
        code, unit = measurement.code, measurement.unit
        text = _title(self.encoder, code)
        source = "" if code.startswith(COLUMN) or text == code else f"{code}, "
        if measurement.spread:
            trend = found.statistics[at, STATISTICS.index("trend")]
            text += f" {_with_unit(found.latest_values[at], unit)}"
            if abs(trend) >= CLEAR_TREND:
                text += ", rising" if trend > 0 else ", falling"
        return f"{text} [{source}on {day}]"

    def _detail(self, entry: Entry) -> str:
        days, last, full = entry["days"], entry["last_day"], entry["full"]
        when = {0: f"last {last}", 1: f"on {last}"}.get(days, f"{days} days, last {last}")
        if full == entry["token"]:
            return when
        code, title = _titled(full)
        words = self.encoder.descriptions.get(full) or entry["description"]
        return f"{code} {shortened(words, MAX_LETTERS) if words else title}".strip() + f", {when}"


@cache
def _titled(full: str) -> tuple[str, str]:
    system, _, code = full.partition(":")
    return with_dot(system, code), icd.describe(system, code) or ""
