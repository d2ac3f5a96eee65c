"""Words for a token such as ICD10CM:I48."""

from collections.abc import Sequence

from pipeline_lib.readers.columns import ColumnSpec
from pipeline_lib.readers.formats import read_columns
from pipeline_lib.readers.listing import list_files
from pipeline_lib.terminology import icd
from pipeline_lib.terminology.codes import normalise_code, normalise_system


def describe(tokens: Sequence[str], users_file: str | None) -> dict[str, str]:
    """The user's own words come first. Ours are for ICD and CCS: other systems need a licence."""
    known = {token: text for token in tokens if (text := icd.describe(*token.split(":", 1)))}
    if users_file:
        column_spec = ColumnSpec(
            {n: n for n in ("system", "code", "description")}, remedy="Add it."
        )
        for row in (
            read_columns(list_files([users_file]).files, column_spec, "utf-8")
            .drop_null()
            .to_pylist()
        ):
            system = normalise_system(row["system"])
            known[f"{system}:{normalise_code(system, row['code'])}"] = row["description"]
    return {token: known[token] for token in tokens if token in known}
