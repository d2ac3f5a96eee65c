"""Scores a population with one version of the model, and publishes the scores or a ranked list."""

from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property, reduce
from typing import Any

import pyarrow as pa
from pyspark.sql import functions as F

from pipeline_lib.errors import InputError, Refusal
from pipeline_lib.evaluation.drift import drift
from pipeline_lib.interfaces.scorer import Scorer
from pipeline_lib.kinds.stages import scorer_for
from pipeline_lib.kinds.studies import Study
from pipeline_lib.privacy import masked
from pipeline_lib.readers.values import rebatched
from pipeline_lib.runtime.engines import Engine
from pipeline_lib.runtime.storage import AnyPath, as_path, copy_folder
from pipeline_lib.runtime.tables import Tables
from pipeline_lib.runtime.workspace import Workspace
from pipeline_lib.tracking import descriptions
from pipeline_lib.training.plugins import REGISTERED
from pipeline_lib.workflow.build import build_valid
from pipeline_lib.workflow.drift_checks import drift_in_words, require_known, require_no_drift
from pipeline_lib.workflow.output import check_destination, publish, require_room
from pipeline_lib.workflow.registered import RegisteredModel, registered_model
from pipeline_lib.workflow.scoring_job import ScoringJob, totals

REASONS_IN_A_LIST = 3


def scores_folder(study: Study, workspace: Workspace, population: str) -> AnyPath:
    return as_path(study.scoring.folder or workspace.folder("scores")) / study.name / population


def score_population(
    study: Study,
    population: str,
    alias_or_version: str,
    out: AnyPath | None,
    engine: Engine,
    as_of: date | None,
    reasons: int | None = None,
    top: int | None = None,
) -> dict[str, Any]:
    """With `top`, `out` gets a ranked list, and only those in it get reasons.

    Without `out`, as the DAG calls it, everyone's scores and any list go into the study's folder,
    as of the latest day that the records allow.
    """
    with registered_model(
        study, alias_or_version, engine.workspace, population, "scoring"
    ) as model:
        everyone, ranked = (None, out) if top else (out, None)
        if out is None:
            as_of = scorer_for(model.predictor).latest_as_of(
                population, engine, as_of or date.today()
            )
            folder = scores_folder(study, engine.workspace, population)
            name, top = f"{as_of}-v{model.version}", top or study.scoring.top
            everyone = folder / f"{name}.parquet"
            # In a folder of its own, since the scores' folder may be read as one table.
            ranked = folder.with_name(f"{population}.top") / f"{name}.xlsx" if top else None
        for file in filter(None, (everyone, ranked)):
            check_destination(file, study)
        if reasons is None:
            reasons = REASONS_IN_A_LIST if top else 0
        scoring = _Scoring(study, population, model, engine, as_of)
        return scoring.run(everyone, ranked, reasons, top or 0)


@dataclass(frozen=True)
class _Scoring:
    study: Study
    population: str
    model: RegisteredModel
    engine: Engine
    as_of: date | None

    @cached_property
    def scorer(self) -> Scorer:
        return scorer_for(self.model.predictor)

    @cached_property
    def tables(self) -> Tables:
        return build_valid(self.model.predictor.study, self.population, self.engine, self.as_of)

    def run(
        self, everyone: AnyPath | None, ranked: AnyPath | None, reasons: int, top: int
    ) -> dict[str, Any]:
        tracker, version = self.model.tracker, self.model.version
        tags, out = {"model_version": str(version)}, str(everyone or ranked)
        with tracker.active_run(tracker.start(f"scoring {self.population}", tags)) as run_id:
            settings = {"population": self.population, "as_of": self.as_of, "out": out}
            tracker.log_settings(run_id, settings)
            try:
                summary = {"out": out} | self._publish(run_id, everyone, ranked, reasons, top)
            except InputError as error:
                cause = str(error) if isinstance(error, Refusal) else None
                descriptions.describe_refusal(tracker, run_id, version, settings, cause)
                raise
            public = masked(summary)
            tracker.client.log_dict(run_id, public | tags, "summary.json")
            descriptions.describe_scoring(tracker, run_id, self.population, public)
        return summary

    def _publish(
        self, run_id: str, everyone: AnyPath | None, ranked: AnyPath | None, reasons: int, top: int
    ) -> dict[str, Any]:
        predictor, tracker, engine = self.model.predictor, self.model.tracker, self.engine
        tracker.log_tables(run_id, {self.population: self.tables})
        expected, settings = self.tables[self.study.SPLIT_TABLE].rows, self.study.scoring
        for file, rows in [(everyone, expected), (ranked, min(top, expected))]:
            require_room(file, rows)
        with engine.workspace.scratch() as scratch:
            job = self._job(scratch / "model", 0 if top else reasons)
            parts, facts = self.scorer.rows_to_score(engine, self.tables, bool(job.reasons))
            job.write(engine, parts, scores := scratch / "scores")
            scored, unknown, profile = totals(scores)
            if scored != expected:
                raise InputError(
                    f"The engine scored {scored:,} of {expected:,}. Nothing is published."
                )
            drifts = drift(predictor.profile, profile)
            tracker.log_metrics(run_id, {"drift": drifts, "unknown_share": unknown})
            require_no_drift(self.population, drifts, scored, unknown, settings)
            require_known(predictor, self.population, profile, scored)

            facts = ({"as_of": str(self.as_of)} if self.as_of else {}) | facts
            if ranked:
                table = self._ranked_list(job, scores, reasons, top)
                publish([table], table.schema, ranked, engine.workspace, self._about(facts))
                facts["ranked_list"] = str(ranked)
            if everyone:
                publish(
                    job.read(scores), job.schema, everyone, engine.workspace, self._about(facts)
                )
        return {
            "model": predictor.name,
            "model_version": self.model.version,
            "scored": scored,
            "unknown_share": unknown,
            "drift": drifts,
            "drift_in_words": drift_in_words(drifts, scored, settings),
            "run_id": run_id,
        } | facts

    def _job(self, folder: AnyPath, reasons: int) -> ScoringJob:
        predictor, version = self.model.predictor, self.model.version
        copy_folder(predictor.folder, folder)
        names = {predictor.study.models[member].model for member in predictor.members}
        plugins = {name: REGISTERED[name] for name in names & REGISTERED.keys()}
        return ScoringJob(
            self.study, self.scorer.schema, folder, version, self.population, reasons, plugins
        )

    def _ranked_list(self, job: ScoringJob, scores: AnyPath, reasons: int, count: int) -> pa.Table:
        def highest(job: ScoringJob, folder: AnyPath) -> pa.Table:
            return reduce(
                lambda best, more: self.scorer.ranked(pa.concat_tables([best, more]), count),
                rebatched(job.read(folder), count),
                job.schema.empty_table(),
            )

        table, key = highest(job, scores), job.schema.names[0]
        if reasons:  # they cost far more than a score, so these few are scored again for them
            job, ids = replace(job, reasons=reasons), self.engine.frame(table.select([key]))
            parts, _ = self.scorer.rows_to_score(self.engine, self.tables, reasons=True)
            parts = [rows.join(F.broadcast(ids), key, "left_semi") for rows in parts]
            job.write(self.engine, parts, explained := scores.with_name("explained"))
            table = highest(job, explained)
        ranks = pa.array(range(1, len(table) + 1), pa.int32())
        return self.scorer.with_horizon(table).add_column(0, "rank", ranks)

    def _about(self, facts: dict[str, Any]) -> list[str]:
        when = f", as of {facts['as_of']}" if "as_of" in facts else ""
        return [
            f"{self.study.name}, version {self.model.version}, on {self.population}{when}.",
            *filter(None, [self.study.description, self.model.predictor.study.asked]),
            "A reason is what raises this model's score, and need not be a cause.",
            "For research. This is no medical device.",
        ]
