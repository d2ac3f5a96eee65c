"""Words for a token such as ICD10CM:I48."""

from collections.abc import Sequence

from pipeline_lib import icd
from pipeline_lib.sources.columns import Wanted
from pipeline_lib.sources.listing import list_files
from pipeline_lib.sources.tabular import read_columns
from pipeline_lib.storage import open_dataset
from pipeline_lib.study.codes import normalise_code, normalise_system
from pipeline_lib.workspace import Table

SAMPLE_EVENTS = 2_000_000


def describe(tokens: Sequence[str], events: Table, users_file: str | None) -> dict[str, str]:
    """The user's own words come first. Ours are for ICD and CCS: other systems need a licence."""
    known = _examples(set(tokens), events)
    known |= {token: text for token in tokens if (text := icd.describe(*token.split(":", 1)))}
    if users_file:
        wanted = Wanted({n: n for n in ("system", "code", "description")}, remedy="Add it.")
        for row in (
            read_columns(list_files([users_file]).files, wanted, "utf-8").drop_null().to_pylist()
        ):
            system = normalise_system(row["system"])
            known[f"{system}:{normalise_code(system, row['code'])}"] = row["description"]
    return {token: known[token] for token in tokens if token in known}


def _examples(tokens: set[str], events: Table) -> dict[str, str]:
    """The lists have no titles for categories, so each is described by its commonest code here."""
    sample = open_dataset(events.path).head(SAMPLE_EVENTS, columns=["system", "code"])
    counts = sample.group_by(["system", "code"]).aggregate([([], "count_all")])
    found: dict[str, str] = {}
    for row in counts.sort_by([("count_all", "ascending"), ("code", "ascending")]).to_pylist():
        if text := icd.describe(row["system"], row["code"]):
            beginnings = {f"{row['system']}:{row['code'][:end]}" for end in (2, 3, 4)}
            found |= dict.fromkeys(beginnings & tokens, f"e.g. {text}")
    return found
