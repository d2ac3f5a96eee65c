"""Words for a token such as ICD10CM:I48."""

from collections.abc import Sequence

import pyarrow.compute as pc

from pipeline_lib.privacy import MIN_PATIENTS
from pipeline_lib.readers.columns import ColumnSpec
from pipeline_lib.readers.formats import read_columns
from pipeline_lib.readers.listing import list_files
from pipeline_lib.runtime.storage import open_dataset
from pipeline_lib.runtime.tables import Table
from pipeline_lib.terminology import icd
from pipeline_lib.terminology.codes import normalise_code, normalise_system
from pipeline_lib.terminology.measurements import SHORT_NAMES

SAMPLE_EVENTS = 1_000_000
MAX_LETTERS = 80


def describe(tokens: Sequence[str], events: Table, users_file: str | None) -> dict[str, str]:
    """The user's own table comes first, then our titles of ICD and CCS, then the events' words."""
    known = SHORT_NAMES | _in_events(events)
    known |= {token: text for token in tokens if (text := icd.describe(*token.split(":", 1)))}
    known |= _in_file(users_file) if users_file else {}
    return {token: known[token] for token in tokens if token in known}


def _in_events(events: Table) -> dict[str, str]:
    """A code's commonest description. One that few patients have may be a note about them."""
    keys = ["system", "code", "description"]
    described = open_dataset(events.path).head(
        SAMPLE_EVENTS, [*keys, "patient_id"], pc.field("description").is_valid()
    )
    counts = described.group_by(keys).aggregate([("patient_id", "count_distinct")])
    common = counts.filter(pc.field("patient_id_count_distinct") >= MIN_PATIENTS).sort_by(
        [("patient_id_count_distinct", "ascending"), ("description", "ascending")]
    )
    return {
        f"{row['system']}:{row['code']}": row["description"][:MAX_LETTERS]
        for row in common.to_pylist()
    }


def _in_file(path: str) -> dict[str, str]:
    column_spec = ColumnSpec({n: n for n in ("system", "code", "description")}, remedy="Add it.")
    found = {}
    for row in read_columns(list_files([path]).files, column_spec, "utf-8").drop_null().to_pylist():
        system = normalise_system(row["system"])
        found[f"{system}:{normalise_code(system, row['code'])}"] = row["description"]
    return found
