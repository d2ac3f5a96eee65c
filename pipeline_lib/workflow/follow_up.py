"""How published scores really did. Each batch has one MLflow run, which is kept up to date."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from itertools import groupby
from typing import Any

from mlflow.entities import Run

from pipeline_lib.errors import InputError, Refusal
from pipeline_lib.evaluation.bootstrap import Resamples, resample
from pipeline_lib.interfaces.follow_up import Batch, Outcomes
from pipeline_lib.kinds.stages import follow_up_for
from pipeline_lib.kinds.studies import Study
from pipeline_lib.privacy import as_text, is_masked, masked, masked_metrics
from pipeline_lib.report.html import title_of
from pipeline_lib.report.sets import size_in_words
from pipeline_lib.runtime.engines import Engine
from pipeline_lib.runtime.fingerprints import fingerprint
from pipeline_lib.runtime.storage import AnyPath, parquet_files
from pipeline_lib.runtime.tables import Table
from pipeline_lib.sources.ingest.stage import ingest
from pipeline_lib.study.base import limits_in_words
from pipeline_lib.text import in_markdown
from pipeline_lib.tracking import descriptions
from pipeline_lib.tracking.registry import RECORDS_TO, STUDY_RUN
from pipeline_lib.tracking.tracker import Tracker
from pipeline_lib.workflow.build import require_population
from pipeline_lib.workflow.registered import RegisteredModel, registered_model
from pipeline_lib.workflow.score import scores_folder

log = logging.getLogger(__name__)
# Tags: which batch a run is of, and once its result is final, of which files.
BATCH, SETTLED = "cohortline.follow_up", "cohortline.settled"
Result = dict[str, Any]


def follow_up(
    study: Study, population: str, files: Sequence[AnyPath], engine: Engine, as_of: date | None
) -> dict[str, Any]:
    """Without `files`, of those in the study's folder whose result is not final yet."""
    require_population(study, population)
    if study.kind == "notes" and population in study.with_role("development"):
        raise InputError(
            f"The model learnt the labels of '{population}'. Use `cohortline evaluate`."
        )
    results = list(_FollowUp(study, population, files, engine, as_of).results())
    return {
        "batches": results,
        "alerts": [f"{one['name']}: {alert}" for one in results for alert in one["alerts"]],
    }


@dataclass(frozen=True)
class _FollowUp:
    study: Study
    population: str
    named: Sequence[AnyPath]
    engine: Engine
    as_of: date | None

    @cached_property
    def tracker(self) -> Tracker:
        return Tracker(self.engine.workspace, self.study.name)

    def results(self) -> Iterator[Result]:
        published, workspace = self._published(), self.engine.workspace
        waiting = [one for one in sorted(published) if not self._is_settled(one, published[one])]
        for version, batches in groupby(waiting, lambda batch: batch.version):
            with registered_model(
                self.study, str(version), workspace, self.population, "external"
            ) as model:
                yield from (self._result(model, batch, published[batch]) for batch in batches)

    def _published(self) -> dict[Batch, dict[AnyPath, Table]]:
        kind, found = follow_up_for(self.study), defaultdict[Batch, dict[AnyPath, Table]](dict)
        folder = scores_folder(self.study, self.engine.workspace, self.population)
        if not (files := self.named or parquet_files(folder)):
            log.warning("No scores are published in %s. --scores names other files.", folder)
        for file in files:
            table = ingest(kind.source(file), self.engine)
            for batch in kind.batches(file, table):
                found[batch][file] = table
        if self.named:
            self._warn_of_strangers()
        return found

    def _warn_of_strangers(self) -> None:
        """A file does not say which study it is of, and another's would give wrong figures."""
        client, experiment = self.tracker.client, self.tracker.experiment_id
        runs = client.search_runs([experiment], f"params.population = '{self.population}'")
        for file in {str(file) for file in self.named} - {r.data.params.get("out") for r in runs}:
            log.warning("warning: this study did not write %s. Check that it has its scores.", file)

    def _key(self, batch: Batch) -> str:
        return fingerprint(self.population, batch, sorted(map(str, self.named)))

    def _run(self, batch: Batch) -> Run | None:
        wanted = f"tags.`{BATCH}` = '{self._key(batch)}'"
        return next(
            iter(self.tracker.client.search_runs([self.tracker.experiment_id], wanted)), None
        )

    def _is_settled(self, batch: Batch, tables: dict[AnyPath, Table]) -> bool:
        run = None if self.named else self._run(batch)
        return bool(run and run.data.tags.get(SETTLED) == _contents(tables))

    def _result(self, model: RegisteredModel, batch: Batch, tables: dict[AnyPath, Table]) -> Result:
        name = f"{self.population}, {batch.period}, version {batch.version}"
        result: Result = {"name": name, **batch._asdict(), "alerts": []}
        try:
            found = follow_up_for(self.study).outcomes(
                model.predictor.study,
                model.predictor.encoder,
                self.population,
                batch,
                [*tables.values()],
                self.engine,
                self.as_of,
            )
        except Refusal as refusal:  # which must not keep the other batches waiting
            return result | {"status": "refused", "words": [], "alerts": [str(refusal)]}
        if isinstance(found, str):
            return result | {"status": "too early", "words": [found]}

        statistics = {"": found.scores.resampled}
        draws = resample(statistics, found.groups, self.study.bootstrap, self.study.seed)
        measured = found.scores.metrics()
        metrics = {key: measured[key] for key in found.metrics} | draws.intervals("", found.metrics)
        result |= masked(found.facts) | found.further
        result["status"] = "final" if found.is_final else "interim"
        result["metrics"] = masked_metrics(metrics, found.facts)
        result["alerts"] = list(self._alerts(found, draws))
        result["words"] = [found.progress, *_in_words(model, result)]
        is_backdated = batch.period[:7] < model.entry.tags.get(RECORDS_TO, "")
        if is_backdated and self.population in self.study.with_role("development"):
            result["words"].append("The model has learnt from these outcomes, so this flatters it.")
        return result | {"run_id": self._log(batch, result, _contents(tables) * found.is_final)}

    def _alerts(self, found: Outcomes, draws: Resamples) -> Iterator[str]:
        """Only where the whole interval lies outside, so that chance wakes nobody."""
        for metric, limits in self.study.scoring.alerts.items():
            interval = draws.interval("", metric) if metric in found.metrics else None
            if not interval or found.evidence < self.study.promotion.min_cases:
                continue
            if interval[1] < limits[0] or interval[0] > min(limits[1:], default=interval[0]):
                span = "" if is_masked(found.facts) else " lies in {:.2f} to {:.2f}, and"
                wanted = f"is not {limits_in_words(limits)}"
                yield f"{title_of(metric)}{span.format(*interval)} {wanted}."

    def _log(self, batch: Batch, result: Result, settled: str) -> str:
        tracker, run = self.tracker, self._run(batch)
        tags = {BATCH: self._key(batch), "model_version": str(batch.version)}
        run_id = run.info.run_id if run else tracker.start(f"follow-up of {result['name']}", tags)
        with tracker.active_run(run_id):
            step = int(run.data.tags.get("follow_ups", 0)) if run else 0
            further = {key: result[key] for key in ("expected_cases", "top_10") if key in result}
            tracker.log_metrics(run_id, {result["status"]: result["metrics"] | further}, step)
            tracker.client.log_dict(run_id, result, "follow_up.json")
            version = descriptions.version_link(tracker, batch.version)
            descriptions.describe_run(
                tracker,
                run_id,
                *(f"**Alert: {in_markdown(alert)}**" for alert in result["alerts"]),
                f"**The {result['status']} result** of the scores that {version} gave.",
                "\n".join(f"- {in_markdown(sentence)}" for sentence in result["words"]),
            )
            marks = {"follow_ups": step + 1, "alert": bool(result["alerts"]), SETTLED: settled}
            for key, value in marks.items():
                tracker.client.set_tag(run_id, key, value)
        return run_id


def _contents(tables: dict[AnyPath, Table]) -> str:
    """Not the tables' own fingerprints, which change with each release."""
    return fingerprint(sorted((file.name, table.rows) for file, table in tables.items()))


def _in_words(model: RegisteredModel, result: Result) -> Iterator[str]:
    names, size = model.predictor.study.metric_names.summary, size_in_words(result)
    so_far = " so far" * (result["status"] == "interim")
    if cases := result.get("cases_had_none_been_lost"):
        size += f", or about {cases:,} had nobody been lost"
    yield f"There are{so_far} {size}."
    if "expected_cases" in result:
        yield f"The risks foretold{so_far and ' about'} {result['expected_cases']:,}{so_far}."
    yield f"It has {descriptions.figures(result['metrics'], names)}."
    if run_id := model.entry.tags.get(STUDY_RUN):
        logged = model.tracker.client.get_run(run_id).data.metrics
        if then := {name: logged[f"test/{name}"] for name in names if f"test/{name}" in logged}:
            yield f"When it was trained, it had {descriptions.figures(then, names)} on test."
    if top := result.get("top_10"):
        yield f"The tenth with the highest risks holds {top['sensitivity']:.0%} of the cases."
    if result.get("lost"):
        yield f"{as_text(result['lost'])} were lost to follow-up, and the others stand in for them."
    for reason, count in result["excluded"].items():
        yield f"Left out: {as_text(count)}, {reason}."
