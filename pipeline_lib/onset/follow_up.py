"""What became of the patients who were given a risk."""

from calendar import monthrange
from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from pipeline_lib.errors import Refusal
from pipeline_lib.evaluation.clinical import in_top, risk_scores
from pipeline_lib.evaluation.metrics import RiskScores
from pipeline_lib.interfaces.encoder import Encoder
from pipeline_lib.interfaces.follow_up import Batch, FollowUp, Outcomes
from pipeline_lib.onset.cohorts import designs
from pipeline_lib.onset.cohorts.attrition import group_sizes
from pipeline_lib.onset.cohorts.coverage import DAY
from pipeline_lib.onset.cohorts.groups import CASE, LOST, NON_CASE, UNCONFIRMED
from pipeline_lib.onset.cohorts.index_dates import KEYS, ListedDates
from pipeline_lib.onset.cohorts.ingested import IngestedPopulation
from pipeline_lib.onset.cohorts.members import members_of
from pipeline_lib.onset.cohorts.sampling import sample_of
from pipeline_lib.onset.cohorts.stages import NOBODY_FOLLOWED, ingest_population
from pipeline_lib.onset.features.samples import stands_for
from pipeline_lib.onset.study import OnsetStudy
from pipeline_lib.privacy import SMALL_COUNT, is_small_count
from pipeline_lib.runtime.arrow_frames import to_arrow
from pipeline_lib.runtime.engines import Engine
from pipeline_lib.runtime.expressions import tree_reduce
from pipeline_lib.runtime.storage import AnyPath, open_dataset
from pipeline_lib.runtime.tables import Summary, Table
from pipeline_lib.runtime.tallies import count_by, tally
from pipeline_lib.sources.ingest.row_counts import tolerable
from pipeline_lib.sources.source import Source
from pipeline_lib.sources.tables.scores import published_risks
from pipeline_lib.study.base import BaseStudy

PENDING = "an onset that may still be confirmed"


class OnsetFollowUp(FollowUp):
    def source(self, file: AnyPath) -> Source:
        return published_risks(str(file))

    def batches(self, file: AnyPath, scores: Table) -> set[Batch]:
        found = tally(open_dataset(scores.path), ["model_version", "period"]).to_pylist()
        return {Batch(row["model_version"], row["period"]) for row in found}

    def outcomes(
        self,
        trained: BaseStudy,
        encoder: Encoder,
        population: str,
        batch: Batch,
        published: Sequence[Table],
        engine: Engine,
        as_of: date | None,
    ) -> Outcomes | str:
        study = trained.with_role_of(population, "scoring")
        assert isinstance(study, OnsetStudy)
        tables, coverage = ingest_population(study, population, engine, as_of)
        first, last = _days_of(batch.period)
        if coverage.end < (opens := study.windows.buffer.after(first)):
            return f"The window opens on {opens}, and the records reach {coverage.end}."
        known_by = study.follow_up.after(last) - DAY
        ingested = IngestedPopulation(study, population, engine, tables, coverage)
        end = min(known_by, coverage.end)
        gap = coverage.fault(first, end + DAY, "The follow-up")
        if problems := [*filter(None, [gap]), *ingested.review.problems(labelled=True)]:
            raise Refusal(" ".join(problems))

        everyone = tree_reduce(DataFrame.unionByName, [engine.read(one.path) for one in published])
        is_in = (F.col("model_version") == batch.version) & (F.col("period") == batch.period)
        # An open window is in the file of each day on which it is scored.
        scored = everyone.where(is_in).groupBy(*KEYS).agg(F.max("risk").alias("risk"))
        people, facts = _labelled(ingested, scored, end)
        labels = people["label"].to_numpy().astype(np.int64)
        scores = risk_scores(labels, people["risk"].to_numpy(), people["weight"].to_numpy())
        is_final = end == known_by
        further = _further_figures(scores, people, study, None if is_final else end)
        progress = f"The records reach {coverage.end}, and every outcome is known by {known_by}."
        return Outcomes(
            scores,
            people["patient_id"].combine_chunks(),
            facts,
            is_final,
            progress,
            # A risk is of the whole window, so until its end only the ranking can be judged.
            [*study.metric_names.limited, "prevalence"] if is_final else ["auroc"],
            max(facts["cases"], further["expected_cases"]),
            further,
        )


def _days_of(period: str) -> tuple[date, date]:
    first = date.fromisoformat(f"{period}-01"[:10])
    is_month = period.count("-") == 1
    return first, first.replace(day=monthrange(first.year, first.month)[1]) if is_month else first


def _labelled(
    ingested: IngestedPopulation, scored: DataFrame, end: date
) -> tuple[pa.Table, Summary]:
    """The members with what is known of them by `end`, or of a great many a weighted sample."""
    study, engine, records = (
        ingested.study,
        ingested.engine,
        replace(ingested.records, last_day=end),
    )
    index, group = ListedDates(scored.select(*KEYS)), F.col("group")
    is_later = F.col("follow_up_days") > F.datediff(F.lit(end + DAY), "index_date")
    so_far = {
        "excluded": F.coalesce("excluded", F.when(is_later & (group == UNCONFIRMED), PENDING)),
        "label": F.when(is_later, 0).otherwise(F.col("label")),
        "group": F.when(is_later & (group == CASE), NON_CASE).otherwise(group),
        "split": F.lit("test"),
    }
    parts = [
        designs.followed(records.where(one), study, index.where(one))
        .frame.withColumns(so_far)
        .join(scored.where(one), KEYS)
        for one in ingested.buckets(1)
    ]
    with engine.workspace.scratch() as scratch:
        engine.write_parts(parts, scratch)
        members = members_of(engine, scratch)
        excluded, groups = count_by(members.tally, "excluded", "count"), group_sizes(members.tally)
        rows, cases = sum(groups.values()), groups.get(CASE, 0)
        unknown = excluded.get(designs.UNKNOWN_MEMBER, 0)
        if not tolerable(unknown, rows, study.populations[ingested.name].max_dropped):
            raise Refusal(
                f"Many of the scored ids are not among the patients of '{ingested.name}'. "
                "Check that these are its scores, and that its export keeps those who have left."
            )
        if not rows or not members.estimable:
            raise Refusal(NOBODY_FOLLOWED)
        people = to_arrow(sample_of(members.frame, cases, rows - cases, study.max_members))
    facts = {"rows": rows, "cases": cases, "excluded": excluded, "lost": groups.get(LOST, 0)}
    return people.sort_by([(key, "ascending") for key in KEYS]), facts


def _further_figures(
    scores: RiskScores, people: pa.Table, study: OnsetStudy, so_far: date | None
) -> dict[str, Any]:
    """Before a window's end, its risk is taken to be spread evenly over its days."""
    risks, counts = scores.risks, stands_for(people)
    if so_far:
        days, of_row = np.unique(people["index_date"].to_numpy(), return_inverse=True)
        windows = map(study.windows.horizon, days.tolist())
        elapsed = [(so_far + DAY - first) / (last + DAY - first) for first, last in windows]
        risks = 1 - (1 - risks) ** np.clip(elapsed, 0, 1)[of_row]
    figures: dict[str, Any] = {"expected_cases": round(float(risks @ counts))}
    if (cases := scores.labels.sum()) > SMALL_COUNT:
        if len(people) - cases > SMALL_COUNT and not scores.weights.all():
            figures["cases_had_none_been_lost"] = round(float(scores.weights @ scores.labels))
        inside, ppv, sensitivity = in_top(scores, 0.1, counts)
        if not is_small_count(inside) and not is_small_count(cases - inside):
            return figures | {
                "top_10": {"ppv": round(ppv, 2), "sensitivity": round(sensitivity, 2)}
            }
    return figures
