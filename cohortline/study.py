"""A study, with the workspace and the engine that it runs on. Each method is a command."""

import os
from collections.abc import Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import Any

import pandas as pd

from cohortline.results import Features, Run
from pipeline_lib.errors import InputError
from pipeline_lib.kinds.studies import parse_study
from pipeline_lib.runtime.engines import Engine, open_engine
from pipeline_lib.runtime.storage import as_path
from pipeline_lib.runtime.workspace import Workspace
from pipeline_lib.study.load import as_document, read_document
from pipeline_lib.workflow.build import build_populations, build_valid, require_population
from pipeline_lib.workflow.check import certain_problems, check_study
from pipeline_lib.workflow.features import feature_matrix

Day = date | str | None


def load(
    study: str | os.PathLike[str] | Mapping[str, Any],
    /,
    workspace: str | os.PathLike[str] | None = None,
    engine: str = "embedded",
    **changes: Any,
) -> "Study":
    """Reads a study file, or the same keys as a mapping. `changes` replace top-level keys.

    The workspace and the engine are those of the command line, with the same defaults.
    """
    file = None if isinstance(study, Mapping) else Path(study)
    document = read_document(file) if file else as_document(study)
    return Study(
        document | as_document(changes),
        file,
        str(workspace or os.environ.get("COHORTLINE_WORKSPACE") or "workspace"),
        engine,
    )


class Study:
    """Made by `load`. A `population` is by default the development one.

    `as_of` hides the events from that day on. Bad input raises `InputError`.
    """

    def __init__(
        self, document: dict[str, Any], file: Path | None, workspace: str, engine: str
    ) -> None:
        self._study = parse_study(document, file)
        self._engine_name = engine
        self._workspace = Workspace(workspace)
        self.name: str = self._study.name
        self.populations: list[str] = list(self._study.populations)

    def __repr__(self) -> str:
        return f"<Study {self.name}: {', '.join(self.populations)}>"

    def _engine(self) -> Engine:
        return open_engine(self._engine_name, self._workspace)

    def _population(self, name: str | None) -> str:
        name = name or next(iter(self._study.with_role("development") or self.populations))
        require_population(self._study, name)
        return name

    def check(self) -> dict[str, dict[str, Any]]:
        """Describes each population's sources and counts each criterion, without writing."""
        found = check_study(self._study)
        if problems := certain_problems(found):
            raise InputError("\n".join(problems))
        return found

    def build(self, as_of: Day = None) -> dict[str, dict[str, str]]:
        """Runs the data stages, and gives the Parquet folder of each population's tables."""
        with self._engine() as engine:
            built = build_populations(self._study, self.populations, engine, _day(as_of))
        return {
            name: {k: str(table.path) for k, table in own.items()} for name, own in built.items()
        }

    def table(self, name: str, population: str | None = None, as_of: Day = None) -> pd.DataFrame:
        """One of the tables that `build` gives, such as `events` or `counts`."""
        with self._engine() as engine:
            tables = build_valid(self._study, self._population(population), engine, _day(as_of))
            if name not in tables:
                raise InputError(f"There is no table '{name}', only {', '.join(tables)}.")
            return tables[name].read().to_pandas()

    def cohort(self, population: str | None = None, as_of: Day = None) -> pd.DataFrame:
        """A row for each member and index date, or for notes the corpus."""
        return _in_order(self.table(self._study.SPLIT_TABLE, population, as_of))

    def features(self, population: str | None = None, as_of: Day = None) -> Features:
        """What the flat models and your own classifiers see. Only `train` shapes the columns."""
        with self._engine() as engine:
            rows, matrix, names = feature_matrix(
                self._study, self._population(population), engine, _day(as_of)
            )
        return Features(rows.to_pandas(), matrix, names)

    def run(self, as_of: Day = None) -> Run:
        """Builds, trains, evaluates, registers, and promotes if the gate allows."""
        from pipeline_lib.workflow.promotion import reasons
        from pipeline_lib.workflow.retrain import run_study

        result = run_study(self._study, self._engine(), _day(as_of))
        rows = {
            (name, model): metrics
            for model, by_set in result["metrics"].items()
            for name, metrics in by_set.items()
        }
        index = pd.MultiIndex.from_tuples(rows, names=["set", "model"])
        leaderboard = pd.DataFrame(list(rows.values()), index, dtype=float).sort_index()
        checks = reasons(result["promotion"])
        return Run(
            result["best"],
            result["version"],
            result["alias"],
            checks,
            leaderboard,
            result["report"],
            result["run_id"],
        )

    def evaluate(
        self, population: str | None = None, model: str | int = "champion", as_of: Day = None
    ) -> pd.DataFrame:
        """Measures a registered model, by alias or version. There is a row for each set."""
        from pipeline_lib.workflow.evaluate import evaluate_registered

        with self._engine() as engine:
            _, metrics = evaluate_registered(
                self._study, self._population(population), str(model), engine, _day(as_of)
            )
        return pd.DataFrame.from_dict(metrics, orient="index", dtype=float)

    def score(
        self,
        population: str | None = None,
        model: str | int = "champion",
        as_of: Day = None,
        reasons: int | None = None,
        top: int | None = None,
    ) -> pd.DataFrame:
        """Scores everyone eligible, or gives a ranked list of the `top` so many.

        `attrs["summary"]` has the drift, and who was not scored.
        """
        from pipeline_lib.workflow.score import score_population

        if top is not None and top < 1:
            raise InputError("`top` must be 1 or more.")
        name = self._population(population)
        with self._engine() as engine, self._workspace.local_scratch() as folder:
            out = folder / "scores.parquet"
            summary = score_population(
                self._study, name, str(model), out, engine, _day(as_of), reasons, top
            )
            scores = pd.read_parquet(out) if top else _in_order(pd.read_parquet(out))
        scores.attrs["summary"] = {
            key: value for key, value in summary.items() if key not in ("out", "ranked_list")
        }
        return scores

    def follow_up(
        self, population: str | None = None, scores: Sequence[str | Path] = (), as_of: Day = None
    ) -> dict[str, Any]:
        """How published scores did: the `batches`, and any `alerts`. `scores` lists other files."""
        from pipeline_lib.workflow.follow_up import follow_up

        files = [scores] if isinstance(scores, str | Path) else scores
        with self._engine() as engine:
            name = self._population(population)
            return follow_up(self._study, name, list(map(as_path, files)), engine, _day(as_of))

    def explain(
        self,
        id: str | int,
        population: str | None = None,
        model: str | int = "champion",
        as_of: Day = None,
    ) -> dict[str, Any]:
        """One patient's or record's score, its `reasons`, and the path of its `page`."""
        from pipeline_lib.workflow.explain import explain_one

        name = self._population(population)
        with self._engine() as engine:
            return explain_one(self._study, name, str(model), str(id), engine, _day(as_of))


def _day(day: Day) -> date | None:
    try:
        return None if day is None else date.fromisoformat(str(day).partition(" ")[0])
    except ValueError:
        raise InputError(f"'{day}' is not a date such as 2019-01-01.") from None


def _in_order(rows: pd.DataFrame) -> pd.DataFrame:
    keys = rows.columns.intersection(["patient_id", "index_date", "id"]).tolist()
    return rows.sort_values(keys, ignore_index=True)
