"""Further training rows, from the index dates that the coverage holds before the default one."""

from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa

from pipeline_lib.onset.cohorts.coverage import Coverage, index_dates, uncovered
from pipeline_lib.onset.study import OnsetStudy
from pipeline_lib.runtime.storage import AnyPath, read_parquet, write_parquet
from pipeline_lib.study.spans import Span

# More non-cases than this for each case add little but time.
NON_CASES_EACH = 20


def earlier_dates(study: OnsetStudy, coverage: Coverage) -> list[date]:
    """Each outcome window ends where the next begins, so that no onset is a case twice."""
    design, windows = study.design, study.windows
    if design.dates or design.is_listed or design.type == "case_control" or study.split.test_from:
        return []
    step = Span(max(round(windows.prediction.in_months - windows.buffer.in_months), 1))
    # With a shorter past, an old diagnosis would pass for an onset.
    past = Span(max(windows.observation_months, study.eligibility.within_months))
    [latest] = index_dates(study, coverage)
    days = (Span(-step.months * n).after(latest) for n in range(design.earlier_dates, 0, -1))
    return [
        day
        for day in days
        if past.after(coverage.start) <= day and not uncovered(study, coverage, [day], True)
    ]


def write_sample(members: AnyPath, folder: AnyPath) -> None:
    """All the cases, and some of the others with the weight of those whom they stand for."""
    everyone = read_parquet(members)
    known = everyone.filter(everyone["weight"].to_numpy() > 0)
    is_case = known["label"].to_numpy() == 1
    share = min(NON_CASES_EACH * is_case.sum() / max(np.sum(~is_case), 1), 1)
    chances = np.where(is_case, 1, share)
    sampled = draws_of(known) < chances
    weights = known["weight"].to_numpy()[sampled] / chances[sampled]
    sample = known.filter(sampled).drop_columns("weight").append_column("weight", pa.array(weights))
    write_parquet(folder / "part.parquet", sample)


def draws_of(people: pa.Table) -> np.ndarray:
    """From 0 to 1. By a hash, so that a sample does not depend on the order of the rows."""
    keys = people.select(["patient_id", "index_date"]).to_pandas(date_as_object=False)
    return pd.util.hash_pandas_object(keys, index=False).to_numpy() / 2**64
