"""What `check` shows about coded records before any long job."""

from collections import Counter
from collections.abc import Mapping

import pyarrow as pa
import pyarrow.compute as pc

from pipeline_lib.onset.calendar import find_coverage, index_dates
from pipeline_lib.sources.events import CONCEPTS
from pipeline_lib.sources.source import value_counts
from pipeline_lib.study.codes import CONCEPT_IDS
from pipeline_lib.study.onset import OnsetStudy
from pipeline_lib.workspace import Summary


def survey(study: OnsetStudy, name: str, rows: Mapping[str, pa.Table], whole: bool) -> Summary:
    population, events = study.populations[name], rows["events"]
    days = value_counts(events["date"])
    months: Counter[str] = Counter()
    for day, count in sorted(days.items()):
        months[day[:7]] += count

    # An ICD revision with no match is shown too, since that is usually an oversight.
    systems = value_counts(events["system"])
    matches = dict.fromkeys(systems.keys() & {"ICD9CM", "ICD10CM", *study.outcome.codes}, 0)
    concepts = set(study.outcome.codes.get(CONCEPT_IDS, []))
    for row in events.group_by(events.column_names[2:]).aggregate([([], "count_all")]).to_pylist():
        patterns = study.outcome.codes.get(row["system"], [])
        prefixes = tuple(pattern[:-1] for pattern in patterns if pattern.endswith("*"))
        named = row["code"] in patterns or row["code"].startswith(prefixes)
        if named or any(row.get(name) in concepts for name in CONCEPTS):
            matches[row["system"]] = matches.get(row["system"], 0) + row["count_all"]

    found: Summary = {
        "patients": len(pc.unique(rows["patients"]["patient_id"])),
        "events_by_system": systems,
        "outcome_events": dict(sorted(matches.items())) or 0,
    }
    if whole or population.coverage:
        coverage = find_coverage(days, population.coverage, None)
        found["coverage"] = f"{coverage.start} to {coverage.end}"
        found["stray_dates"] = coverage.stray_events
        if population.role != "scoring":
            found["index_dates"] = [str(day) for day in index_dates(study, coverage)]
    return found | {"events_by_month": dict(months)}
