"""Counts each member's days with each code, and in each care setting, slice by slice."""

from operator import add

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from pipeline_lib.onset.cohorts.distinct_days import days_within
from pipeline_lib.onset.cohorts.index_dates import shifted
from pipeline_lib.onset.features.table_names import SETTING
from pipeline_lib.runtime.arrow_frames import from_arrow
from pipeline_lib.runtime.expressions import tree_reduce
from pipeline_lib.study.features import Features
from pipeline_lib.study.onset import Windows
from pipeline_lib.study.spans import Span
from pipeline_lib.terminology import icd


def token(features: Features) -> Column:
    """`ICD9CM:428`. Ingest has removed the dot, so the category is a prefix of known length."""
    system, code = F.col("system"), F.col("code")
    if features.codes != "full":
        code = (
            F.when((system == "ICD9CM") & code.startswith("E"), F.substring(code, 1, 4))
            .when(system.isin("ICD9CM", "ICD10CM"), F.substring(code, 1, 3))
            .when(system == "ICD9Proc", F.substring(code, 1, 2))
            .otherwise(code)
        )
    return F.concat(system, F.lit(":"), code)


def _mapped(features: Features) -> dict[str, str]:
    if features.codes == "ccs":
        return {code: f"CCS:{group}" for code, group in icd.ccs_groups().items()}
    if features.codes == "icd10_category":
        return {f"ICD9CM:{old}": f"ICD10CM:{new}" for old, new in icd.icd10_categories().items()}
    return {}


def features_for(features: Features, has_icd9: bool) -> Features:
    """The same tokens, without the lookup of ICD-9 codes where there are none."""
    if features.codes == "icd10_category" and not has_icd9:
        return features.model_copy(update={"codes": "category"})
    return features


def with_tokens(events: DataFrame, features: Features) -> DataFrame:
    """A diagnosis that is mapped goes by its code or else its category. The rest keep theirs."""
    events = events.withColumns(
        {"full": F.concat_ws(":", "system", "code"), "code": token(features)}
    )
    mapped = _mapped(features)
    lookups = {"full": mapped | features.respelt, "code": mapped}
    lookups = {key: tokens for key, tokens in lookups.items() if tokens}
    for key, tokens in lookups.items():
        table = pa.table({key: list(tokens), f"by_{key}": list(tokens.values())})
        events = events.join(F.broadcast(from_arrow(events.sparkSession, table)), key, "left")
    return events.withColumn("code", F.coalesce(*(f"by_{key}" for key in lookups), "code"))


def slice_counts(
    cohort: DataFrame, events: DataFrame, windows: Windows, features: Features, gap: Span
) -> DataFrame:
    return _days_each(with_tokens(_in_slices(cohort, events, windows, gap), features), windows)


def setting_counts(
    cohort: DataFrame, events: DataFrame, windows: Windows, features: Features, gap: Span
) -> DataFrame:
    placed = events.where(F.col("setting").isNotNull()).select(
        "patient_id", "date", F.concat(F.lit(SETTING), "setting").alias("code")
    )
    return _days_each(_in_slices(cohort, placed, windows, gap), windows)


def _in_slices(cohort: DataFrame, events: DataFrame, windows: Windows, gap: Span) -> DataFrame:
    offsets = range(-windows.observation_months, 1, windows.slice_months)
    edges = {f"edge{at}": shifted(Span(months) + -gap) for at, months in enumerate(offsets)}
    first, *inner, last = map(F.col, edges)
    day = F.col("date")
    slice_number = tree_reduce(add, [F.lit(0), *((day >= edge).cast("int") for edge in inner)])
    return (
        cohort.select("patient_id", "index_date")
        .withColumns(edges)
        .join(events, "patient_id", "inner")
        .where((day >= first) & (day < last))
        .withColumn("slice", slice_number.cast("int"))
    )


def _days_each(events: DataFrame, windows: Windows) -> DataFrame:
    days = days_within(F.col("date"), windows.slice_months).cast("int").alias("count")
    return events.groupBy("patient_id", "index_date", "slice", "code").agg(days)
