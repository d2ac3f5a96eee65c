"""Fits the vocabulary, on the members of `train` alone."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline_lib.onset.features.families import find_families
from pipeline_lib.onset.features.measurements import fit_measurements
from pipeline_lib.onset.features.table_names import COUNTS, HISTORY, SETTINGS, VALUES, FeatureRows
from pipeline_lib.onset.features.vocabulary import Vocabulary, demographic_tokens, results_in
from pipeline_lib.onset.study import OnsetStudy
from pipeline_lib.privacy import MIN_PATIENTS, SMALL_COUNT
from pipeline_lib.terminology.patterns import CodeSet

# Of the earlier codes and results. The rest may have stray dates.
WITHIN_LOOKBACK = 0.999
AGE_STEPS = [30, 40, 50, 60, 70, 80]


def fit_vocabulary(people: pa.Table, rows: FeatureRows, study: OnsetStudy) -> Vocabulary:
    slices, features = study.windows.slices, study.features
    patients = pc.dictionary_encode(people["patient_id"].combine_chunks()).indices.to_numpy()
    tokens = []
    for name, column in demographic_tokens(people).items():
        values, sizes = pc.value_counts(column).flatten()
        common = values.filter(pc.greater(sizes, SMALL_COUNT)).to_pylist()
        tokens += sorted(common) if features.uses(name) else []
    # A token may unite codes that are left out with others, as of another revision of ICD.
    left_out = CodeSet(features.codes_left_out)
    codes = _common_codes(rows, patients, slices, features.min_count)
    tokens += [token for token in codes if not left_out.matching(*token.split(":", 1))]

    results = results_in(rows)
    has_history = HISTORY in rows and len(rows[HISTORY]) > 0
    fitted = Vocabulary(
        tokens,
        slices,
        descriptions={},
        prevalences=[],
        has_age=features.uses("age"),
        typical_age=int(np.median(people["age"])) if features.uses("age") and tokens else None,
        has_history=has_history,
        families=find_families(tokens) if features.uses("families") else [],
        age_steps=AGE_STEPS if features.uses("age") else [],
        lookback_days=_lookback_days(rows, study),
        measurements=fit_measurements(results, patients, features.min_count),
    )
    holders = np.bincount(fitted.encode(people, rows).totals().indices, minlength=len(tokens))
    common_in = np.where(holders > SMALL_COUNT, holders / max(len(people), 1), 0)
    return replace(fitted, prevalences=common_in.round(4).tolist())


def _lookback_days(rows: FeatureRows, study: OnsetStudy) -> int | None:
    """Later cohorts have longer histories, and would look more ill for that alone."""
    if study.design.type == "case_control":  # whose controls have longer records than its cases
        return study.windows.observation_months * 365 // 12
    dated = [rows[name]["days_before"] for name in (HISTORY, VALUES) if len(rows.get(name, []))]
    return max((int(np.quantile(days, WITHIN_LOOKBACK)) for days in dated), default=None)


def _common_codes(
    rows: FeatureRows, patients: np.ndarray, slices: int, min_count: int
) -> list[str]:
    """Those that reach `min_count`, among so many patients that none can be a name."""
    parts = [
        rows[name].select(["row", "code", "count"]) for name in (COUNTS, SETTINGS) if name in rows
    ]
    if HISTORY in rows:
        once = pa.repeat(pa.scalar(1, pa.int32()), len(rows[HISTORY]))
        parts.append(rows[HISTORY].select(["row", "code"]).append_column("count", once))
    counts = pa.concat_tables(part.cast(parts[0].schema) for part in parts)
    totals = counts.group_by("code").aggregate([("count", "sum"), ("count", "count")])
    common = totals.filter(pc.field("count_sum") >= min_count)
    # Counting patients is slow, and needless for a code with more rows than too few could have.
    most_each = (slices + 1) * int(np.bincount(patients).max(initial=0))
    rare = common.filter(pc.field("count_count") <= (MIN_PATIENTS - 1) * most_each)["code"]
    uses = counts.filter(pc.field("code").isin(rare.to_pylist())) if len(rare) else counts[:0]
    holders = uses.append_column("patient", pa.array(patients).take(uses["row"])).group_by("code")
    distinct = holders.aggregate([("patient", "count_distinct")])
    too_few = distinct.filter(pc.field("patient_count_distinct") < MIN_PATIENTS)["code"]
    return sorted(set(common["code"].to_pylist()) - set(too_few.to_pylist()))
