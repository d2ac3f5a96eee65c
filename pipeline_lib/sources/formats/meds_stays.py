"""Hospital stays in MEDS, which has none of its own: the codes are those of MIMIC-IV's export."""

from functools import lru_cache

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pipeline_lib.readers.columns import ColumnSpec
from pipeline_lib.readers.files import File, stored_files
from pipeline_lib.readers.formats import column_batches
from pipeline_lib.readers.values import map_distinct, to_mask
from pipeline_lib.runtime.digests import stamp

ADMISSION, DISCHARGE, EMERGENCY = "HOSPITAL_ADMISSION", "HOSPITAL_DISCHARGE", "ED_REGISTRATION"
STILL_ADMITTED = np.datetime64("9999-12-31", "us")
_COLUMNS = ColumnSpec(
    {"subject": "subject_id", "patient": "patient_id", "time": "time", "code": "code"},
    if_present=frozenset({"subject", "patient"}),
)


def stay_details(
    file: File, encoding: str, subjects: pa.Array, times: pa.Array, codes: pa.Array
) -> dict[str, pa.Array]:
    """What happens from an admission to its discharge is inpatient, and ends with the stay."""
    if not pa.types.is_timestamp(times.type):
        return {}
    stays = _stays(file, encoding, tuple(map(stamp, stored_files(file))))
    emergency = to_mask(pc.equal(_kinds(codes), EMERGENCY))
    if stays.empty and not emergency.any():
        return {}
    ends = np.full(len(times), np.datetime64("NaT", "us"))
    if not stays.empty:
        events = _in_order(subjects, times)
        found = pd.merge_asof(events.reset_index(), stays, on="time", by="subject")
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
    for rows in column_batches([file], _COLUMNS, encoding, as_written=True):
        kinds = _kinds(rows["code"].combine_chunks())
        wanted = pc.is_in(kinds, pa.array([ADMISSION, DISCHARGE]))
        if wanted.true_count:
            ids = rows["subject"] if rows["subject"].null_count < len(rows) else rows["patient"]
            leaves = to_mask(pc.equal(kinds.filter(wanted), DISCHARGE))
            moves.append(_in_order(ids.filter(wanted), rows["time"].filter(wanted), leaves=leaves))
    if not moves:
        return pd.DataFrame()
    both = pd.concat(moves).sort_values("time", kind="stable")
    admissions, discharges = (
        both[both["leaves"] == one].drop(columns="leaves") for one in (False, True)
    )
    if discharges.empty:
        return admissions.assign(end=admissions["time"])
    ends = discharges.assign(end=discharges["time"])
    stays = pd.merge_asof(admissions, ends, on="time", by="subject", direction="forward")
    return stays.fillna({"end": STILL_ADMITTED})
