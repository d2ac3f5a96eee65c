"""The tables that hold a cohort's features. Training, scoring and serving all make them here."""

from collections import defaultdict
from dataclasses import dataclass
from operator import or_

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from pipeline_lib.onset.cohorts.matching import Codings
from pipeline_lib.onset.features.counts import setting_counts, slice_counts
from pipeline_lib.onset.features.history import earlier_codes, next_codes
from pipeline_lib.onset.features.results import column_results, event_values
from pipeline_lib.onset.features.table_names import (
    COLUMNS,
    COUNTS,
    EXISTING_SCORES,
    HISTORY,
    NEXT_CODES,
    SETTINGS,
    VALUES,
)
from pipeline_lib.onset.study import OnsetStudy
from pipeline_lib.runtime.expressions import tree_reduce
from pipeline_lib.study.features import Features
from pipeline_lib.study.spans import Span
from pipeline_lib.terminology.patterns import CodeSet

_OF_CODES = {
    COUNTS: slice_counts,
    SETTINGS: setting_counts,
    HISTORY: earlier_codes,
    NEXT_CODES: next_codes,
}


@dataclass(frozen=True)
class FeatureFrames:
    """The `gap` lies between the end of the observation window and the index date."""

    study: OnsetStudy
    tokens: DataFrame
    gap: Span
    cohort: DataFrame
    events: DataFrame
    dated_columns: DataFrame | None = None

    def __getitem__(self, table: str) -> DataFrame:
        if table in (COLUMNS, EXISTING_SCORES):
            assert self.dated_columns is not None
            study = self.study
            names = study.features.columns if table == COLUMNS else study.existing_scores
            return column_results(self.cohort, self.dated_columns, names, self.gap)
        if table == VALUES:
            return event_values(self.cohort, self.events, self.gap)
        return _OF_CODES[table](self.cohort, self.events, self.study.windows, self.tokens, self.gap)


def tables_for(features: Features, codings: Codings) -> list[str]:
    """Those of the `INPUTS` that the study wants and the records can fill."""
    held = codings.table
    possible = {
        SETTINGS: held["setting"].null_count < len(held),
        HISTORY: True,
        VALUES: True in held["has_value"].unique().to_pylist(),
    }
    wanted = [name for name in possible if possible[name] and features.uses(name)]
    return [COUNTS, *wanted, *([COLUMNS] if features.columns else [])]


def without_codes_left_out(events: DataFrame, features: Features, codings: Codings) -> DataFrame:
    if not features.codes_left_out:
        return events
    patterns, found = CodeSet(features.codes_left_out), defaultdict(list)
    for system, code in codings.codes["system", "code"]:
        if patterns.matching(system, code):
            found[system].append(code)
    picked = [(F.col("system") == system) & F.col("code").isin(found[system]) for system in found]
    return events.where(~tree_reduce(or_, picked)) if picked else events
