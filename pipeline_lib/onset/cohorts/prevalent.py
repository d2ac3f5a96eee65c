"""Prevalent patients, whom only an earlier onset keeps out of the cohort.

They often outnumber its cases many times, and show what goes with the disease.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline_lib.onset.cohorts.designs import EARLIER_ONSET, ONSET_IN_BUFFER
from pipeline_lib.onset.cohorts.earlier_dates import draws_of
from pipeline_lib.onset.cohorts.groups import PREVALENT
from pipeline_lib.onset.study import OnsetStudy
from pipeline_lib.runtime.storage import AnyPath, read_parquet, write_parquet
from pipeline_lib.runtime.tables import Table

MAX_PREVALENT = 10_000


def learns_from_prevalent(study: OnsetStudy) -> bool:
    """Not with `test_from`, whose rules have not been applied to those excluded before them."""
    return (
        any(model.has_auxiliary_tasks for model in study.models.values())
        and study.design.type != "case_control"
        and not study.split.test_from
    )


def write_prevalent(cohort: Table, folder: AnyPath) -> bool:
    """Returns whether there are any. They take no longer to train on than the members do."""
    wanted = pc.field("excluded").isin([EARLIER_ONSET, ONSET_IN_BUFFER])
    candidates = cohort.path.with_name("candidates")
    everyone = read_parquet(candidates, filters=wanted & (pc.field("split") != "test"))
    sample = everyone.take(np.argsort(draws_of(everyone))[: min(MAX_PREVALENT, cohort.rows)])
    for name, value in {"label": 1, "group": PREVALENT, "follow_up_days": None}.items():
        field = sample.field(name)
        same = pa.repeat(pa.scalar(value, field.type), len(sample))
        sample = sample.set_column(sample.column_names.index(name), field, same)
    weights = pa.array(np.ones(len(sample)))
    write_parquet(
        folder / "prevalent.parquet",
        sample.drop_columns("excluded").append_column("weight", weights),
    )
    return len(sample) > 0
