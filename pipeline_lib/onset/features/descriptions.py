"""Words for a token such as ICD10CM:I48."""

from collections.abc import Sequence

import pyarrow.compute as pc

from pipeline_lib.onset.study import OnsetStudy
from pipeline_lib.privacy import MIN_PATIENTS
from pipeline_lib.readers.columns import ColumnSpec
from pipeline_lib.readers.formats import read_columns
from pipeline_lib.readers.listing import list_files
from pipeline_lib.runtime.storage import open_dataset
from pipeline_lib.runtime.tables import Table
from pipeline_lib.study.code_sets import bundled_descriptions
from pipeline_lib.terminology import icd
from pipeline_lib.terminology.codes import normalise_code, normalise_system
from pipeline_lib.terminology.measurements import SHORT_NAMES
from pipeline_lib.text import shortened

SAMPLE_EVENTS = 1_000_000
MAX_LETTERS = 80


def token_of(system: str, pattern: str) -> str:
    """The key of a criterion's code, or prefix, among the descriptions."""
    return f"{system}:{pattern.removesuffix('*')}"


def describe(tokens: Sequence[str], events: Table, study: OnsetStudy) -> dict[str, str]:
    """Of the tokens and the criteria's codes. The user's words come before our titles."""
    wanted = set(tokens) | {
        token_of(system, pattern)
        for criterion in study.criteria.values()
        for system, patterns in criterion.patterns.items()
        for pattern in patterns
    }
    known = bundled_descriptions() | SHORT_NAMES
    known |= {token: text for token in wanted if (text := icd.describe(*token.split(":", 1)))}
    known |= _in_events(events)
    listed = _in_file(study.features.descriptions) if study.features.descriptions else {}
    # A reason names the patient's own codes within a category, so those are kept too.
    wanted |= {code for code in listed if any(code[:end] in wanted for end in range(len(code)))}
    known |= listed
    return {token: known[token] for token in sorted(wanted) if token in known}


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
        f"{row['system']}:{row['code']}": shortened(row["description"], MAX_LETTERS)
        for row in common.to_pylist()
    }


def _in_file(path: str) -> dict[str, str]:
    column_spec = ColumnSpec({n: n for n in ("system", "code", "description")}, remedy="Add it.")
    found = {}
    for row in read_columns(list_files([path]).files, column_spec, "utf-8").drop_null().to_pylist():
        system = normalise_system(row["system"])
        found[f"{system}:{normalise_code(system, row['code'])}"] = row["description"]
    return found
