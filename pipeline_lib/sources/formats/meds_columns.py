"""The columns of a MEDS data file."""

from dataclasses import replace

from pipeline_lib.readers.columns import ColumnSpec

COLUMNS = ColumnSpec(
    # The first 0.3 release called the subject a patient.
    {"subject": "subject_id", "patient": "patient_id", "time": "time", "code": "code"},
    if_present=frozenset({"subject", "patient"}),
    remedy="Cohortline reads MEDS 0.3 and 0.4.",
)
WITH_VALUES = replace(
    COLUMNS,
    headers={**COLUMNS.headers, "value": "numeric_value", "unit": "unit"},
    incidental=frozenset({"value", "unit"}),
)
