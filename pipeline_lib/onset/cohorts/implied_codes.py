"""Codes that a criterion picks only by way of their concept. A served model has no vocabulary."""

import pyarrow.compute as pc

from pipeline_lib.onset.cohorts.matching import Code, Codings
from pipeline_lib.onset.study import OnsetStudy
from pipeline_lib.privacy import MIN_PATIENTS
from pipeline_lib.runtime.tables import Table
from pipeline_lib.sources.ingest.stage import open_cleaned
from pipeline_lib.sources.tables.events import EVENTS


def implied_codes(study: OnsetStudy, events: Table) -> dict[str, list[Code]]:
    """By each criterion's place. As in the vocabulary, a code needs several patients."""
    codings, found = Codings.of(open_cleaned(events, EVENTS).outputs), {}
    without_concepts = Codings(codings.table.select(["system", "code"]))
    for place, criterion in study.criteria.items():
        matcher, plain = codings.matcher(criterion), without_concepts.matcher(criterion)
        implied = matcher.has_code(pc.field) & ~plain.has_code(pc.field)
        if len(codings.table.filter(implied)):
            uses = events.read(["system", "code", "patient_id"], filters=implied)
            counts = uses.group_by(["system", "code"]).aggregate([("patient_id", "count_distinct")])
            common = counts.filter(pc.field("patient_id_count_distinct") >= MIN_PATIENTS)
            found[place] = sorted((row["system"], row["code"]) for row in common.to_pylist())
    return found
