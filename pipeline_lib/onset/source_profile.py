"""What `check` shows about coded records before any long job."""

from collections import Counter
from collections.abc import Mapping

import pyarrow as pa
import pyarrow.compute as pc

from pipeline_lib.onset.cohorts import designs
from pipeline_lib.onset.cohorts.coverage import DAY, coverage_of, index_dates, uncovered
from pipeline_lib.onset.cohorts.outcome_review import OutcomeReview, unconfirmed
from pipeline_lib.onset.cohorts.plausibility import review_patients
from pipeline_lib.onset.study import OnsetStudy
from pipeline_lib.runtime.engines import temporary_engine
from pipeline_lib.runtime.tables import Summary
from pipeline_lib.sources.ingest.cleaning import KEPT, CleanedSource
from pipeline_lib.sources.tables.merge import merge_patients


def profile_source(
    study: OnsetStudy, name: str, sources: Mapping[str, CleanedSource], whole: bool
) -> Summary:
    population, patients, events = study.populations[name], sources["patients"], sources["events"]
    labelled, outcome = population.role != "scoring", OutcomeReview(study.outcome, events)
    outcome.require_none_lost()
    people = merge_patients(patients.outputs[KEPT].to_table())[0]
    matched = outcome.matched

    by_system = {
        system: sum(months.values()) for system, months in events.summary["months"].items()
    }
    # An ICD revision with no match is shown too, since that is usually an oversight.
    matches = dict.fromkeys(by_system.keys() & {"ICD9CM", "ICD10CM", *study.outcome.codes}, 0)
    for row in matched.to_pylist():
        matches[row["system"]] = matches.get(row["system"], 0) + row["rows"]
    found: Summary = {
        "patients": len(people),
        "events_by_system": by_system,
        "outcome_events": dict(sorted(matches.items())) or 0,
        "outcome_patterns": outcome.events_by_pattern(),
        "problems": list(outcome.omissions()) if labelled else [],
    }
    if undated := len(outcome.undated()):
        found["outcome_rows_without_a_day"] = undated
    if labelled and not len(matched):
        found["problems"].append("The outcome never occurs: none of `outcome.codes` matches.")
    elif labelled and (problem := _unconfirmed(study, events, matched)):
        found["problems"].append(problem)
    if patients.whole:
        counts = review_patients(people, patients, events, population).counts
        found |= {"implausible_patients": counts} if any(counts.values()) else {}
    if whole or population.coverage:
        # A sample's months are thin wherever it ends.
        coverage = coverage_of(population, events.summary, len(people) if whole else 0, None)
        found["coverage"] = f"{coverage.start} to {coverage.end}"
        found["stray_dates"] = coverage.outlying_events
        found["thin_months"] = [f"{month:%Y-%m}" for month in coverage.thin]
        days = index_dates(study, coverage) if labelled else [coverage.end + DAY]
        found |= {"index_dates": list(map(str, days))} if labelled else {}
        found |= {"warning": text} if (text := uncovered(study, coverage, days, labelled)) else {}
    months: Counter[str] = sum(map(Counter, events.summary["months"].values()), Counter())
    return found | {"events_by_month": dict(sorted(months.items()))}


def _unconfirmed(study: OnsetStudy, events: CleanedSource, matched: pa.Table) -> str | None:
    if study.outcome.confirm.encounters == 1:
        return None
    rows = events.outputs[KEPT].to_table(
        filter=pc.field("code").isin(matched["code"].combine_chunks())
    )
    with temporary_engine() as engine:
        frame = engine.spark.createDataFrame(rows)
        onsets = designs.onsets(frame, study.outcome, matched).select("confirmed").toArrow()
    return unconfirmed(study.outcome, len(onsets), pc.sum(onsets["confirmed"]).as_py())
