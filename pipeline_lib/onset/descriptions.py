"""Words for a token such as ICD10CM:I48."""

from collections.abc import Iterable

from pipeline_lib import icd
from pipeline_lib.sources.columns import Wanted
from pipeline_lib.sources.files import list_files
from pipeline_lib.sources.tabular import read_columns
from pipeline_lib.study.codes import normalise_code, normalise_system


def describe(tokens: Iterable[str], users_file: str | None) -> dict[str, str]:
    """The user's own words come first. Only ICD and CCS have any of ours: the others need a licence."""
    own = {}
    if users_file:
        wanted = Wanted(
            {name: name for name in ("system", "code", "description")}, remedy="Add it."
        )
        for row in read_columns(list_files([users_file]), wanted, "utf-8").drop_null().to_pylist():
            system = normalise_system(row["system"])
            own[f"{system}:{normalise_code(system, row['code'])}"] = row["description"]
    found = {token: own.get(token) or icd.describe(*token.split(":", 1)) for token in tokens}
    return {token: text for token, text in found.items() if text}
