"""Hospital stays in MEDS, which has none of its own: the codes are those of MIMIC-IV's export."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pipeline_lib.readers.files import File, stored_files
from pipeline_lib.readers.formats import column_batches
from pipeline_lib.readers.values import map_distinct, to_mask
from pipeline_lib.runtime.digests import stamp
from pipeline_lib.sources.formats.meds_columns import COLUMNS

ADMISSION, DISCHARGE, EMERGENCY = "HOSPITAL_ADMISSION", "HOSPITAL_DISCHARGE", "ED_REGISTRATION"
STILL_ADMITTED = np.datetime64("9999-12-31", "us")


def stay_details(
    file: File, encoding: str, subjects: pa.Array, times: pa.Array, codes: pa.Array
) -> dict[str, pa.Array]:
    """What happens from an admission to its discharge is inpatient, and ends with the stay."""
    if not pa.types.is_timestamp(times.type):
        return {}
    stays = _stays(file, encoding, tuple(map(stamp, stored_files(file))))
    kinds = _kinds(codes)
    emergency = to_mask(pc.equal(kinds, EMERGENCY))
    if stays.empty and not emergency.any():
        return {}
    ends = np.full(len(times), np.datetime64("NaT", "us"))
    if not stays.empty:
        events = _in_order(subjects, times).reset_index()
        admits = to_mask(pc.equal(kinds, ADMISSION))
        # At a transfer, all but the admission belongs to the stay that ends.
        for rows, exact in [(events, True), (events[~admits[events["index"]]], False)]:
            found = pd.merge_asof(rows, stays, on="time", by="subject", allow_exact_matches=exact)
            found = found[found["time"] <= found["end"]]
            ends[found["index"]] = found["end"]
    settings = np.where(emergency, 0, np.where(np.isnat(ends), 2, 1))
    return {
        "setting": pa.array(["emergency", "inpatient", None]).take(settings),
        "end_date": pa.array(ends, mask=np.isnat(ends) | emergency),
    }


def _kinds(codes: pa.Array) -> pa.Array:
    return map_distinct(codes, lambda code: code.partition("/")[0].upper(), pa.string())


def _in_order(subjects: pa.Array, times: pa.Array, **columns: np.ndarray) -> pd.DataFrame:
    local = pc.local_timestamp(times) if times.type.tz else times
    frame = pd.DataFrame(columns | {"subject": subjects.to_numpy(zero_copy_only=False)})
    frame["time"] = local.cast(pa.timestamp("us"), safe=False).to_numpy(zero_copy_only=False)
    return frame.dropna().sort_values("time", kind="stable")


@lru_cache(maxsize=4)
def _stays(file: File, encoding: str, stamps: tuple[str, ...]) -> pd.DataFrame:
    """`subject`, the `time` of admission, and its `end`. A subject's rows all lie in one file."""
    moves = []
    for rows in column_batches([file], COLUMNS, encoding, as_written=True):
        kinds = _kinds(rows["code"].combine_chunks())
        wanted = pc.is_in(kinds, pa.array([ADMISSION, DISCHARGE]))
        if wanted.true_count:
            ids = rows["subject"] if rows["subject"].null_count < len(rows) else rows["patient"]
            leaves = to_mask(pc.equal(kinds.filter(wanted), DISCHARGE))
            moves.append(_in_order(ids.filter(wanted), rows["time"].filter(wanted), leaves=leaves))
    if not moves:
        return pd.DataFrame()
    both = pd.concat(moves).sort_values("time")
    if not both["leaves"].any():  # the export does not say how long its stays last
        return both.assign(end=both["time"])
    counts = both.groupby(["subject", "time"])["leaves"].agg(["size", "sum"]).reset_index()
    stays = pd.DataFrame(_paired(counts), columns=["subject", "time", "end"])
    types = {"subject": both["subject"].dtype, "time": "M8[us]", "end": "M8[us]"}
    return stays.astype(types).sort_values("time", kind="stable")


def _paired(counts: pd.DataFrame) -> Iterator[tuple[Any, Any, Any]]:
    """A discharge ends the open stay, and only then one that begins at the same moment."""
    admitted: dict[Any, Any] = {}
    for subject, time, moves, discharges in counts.itertuples(index=False):
        admissions = moves - discharges
        if discharges and subject in admitted:
            yield subject, admitted.pop(subject), time
            discharges -= 1
        if discharges:
            yield subject, time, time
        elif admissions:
            admitted.setdefault(subject, time)
    for subject, time in admitted.items():
        yield subject, time, STILL_ADMITTED
