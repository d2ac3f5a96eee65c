"""The stage that writes a cohort's counts."""

import pyarrow.compute as pc
from pyspark.sql import functions as F

from pipeline_lib.onset.cohorts.buckets import event_buckets
from pipeline_lib.onset.features.counts import features_for, slice_counts
from pipeline_lib.onset.study import OnsetStudy
from pipeline_lib.runtime.engines import Engine
from pipeline_lib.runtime.storage import AnyPath
from pipeline_lib.runtime.tables import Summary, Table, publish_table
from pipeline_lib.study.spans import Span


def counts_stage(
    study: OnsetStudy, engine: Engine, cohort: Table, events: Table, gap: Span
) -> Table:
    """The window ends before the index date, so the as-of date has nothing to hide in it."""

    def write(folder: AnyPath) -> Summary:
        keys = cohort.read(["patient_id", "index_date"])
        # Implied by the join, but stated so that the scan can skip most events.
        span = pc.min_max(keys["index_date"]).as_py()
        start = (-(gap + study.windows.observation)).after(span["min"])
        recent = engine.read(events.path).where(F.col("date").between(start, span["max"]))
        members = engine.read(cohort.path)
        last_icd9 = max(events.summary["months"].get("ICD9CM", []), default="")
        features = features_for(study.features, has_icd9=last_icd9 >= f"{start:%Y-%m}")
        dates_each = len(keys) / pc.count_distinct(keys["patient_id"]).as_py()
        parts = [
            slice_counts(members.where(bucket), recent.where(bucket), study.windows, features, gap)
            for bucket in event_buckets(engine, cohort, dates_each * events.rows)
        ]
        engine.write_parts(parts, folder)
        return {}

    inputs = [cohort.fingerprint, study.windows, study.features.codes, study.features.respelt]
    return publish_table(engine.workspace, "counts", inputs, write)
