"""What `check` shows about coded records before any long job."""

from collections import Counter
from collections.abc import Mapping

import pyarrow as pa
import pyarrow.compute as pc

from pipeline_lib.onset.calendar import find_coverage, index_dates
from pipeline_lib.sources.source import value_counts
from pipeline_lib.study.onset import OnsetStudy
from pipeline_lib.workspace import Summary


def survey(study: OnsetStudy, name: str, rows: Mapping[str, pa.Table], whole: bool) -> Summary:
    population, events = study.populations[name], rows["events"]
    days = value_counts(events["date"])
    months: Counter[str] = Counter()
    for day, count in sorted(days.items()):
        months[day[:7]] += count

    codes = events.group_by(["system", "code"]).aggregate([([], "count_all")])
    matches = dict.fromkeys(value_counts(codes["system"]).keys() & study.outcome.codes.keys(), 0)
    for system, code, count in zip(*codes.to_pydict().values(), strict=True):
        patterns = study.outcome.codes.get(system, [])
        if code in patterns or code.startswith(tuple(p[:-1] for p in patterns if p.endswith("*"))):
            matches[system] += count

    found: Summary = {
        "patients": len(pc.unique(rows["patients"]["patient_id"])),
        "events_by_system": value_counts(events["system"]),
        "outcome_events": dict(sorted(matches.items())) or 0,
    }
    if whole or population.coverage:
        coverage = find_coverage(days, population.coverage, None)
        found["coverage"] = f"{coverage.start} to {coverage.end}"
        found["stray_dates"] = coverage.stray_events
        if population.role != "scoring":
            found["index_dates"] = [str(day) for day in index_dates(study, coverage)]
    return found | {"events_by_month": dict(months)}
