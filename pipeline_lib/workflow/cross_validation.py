"""Cross-validation: a whole fitting for each outer fold, with that fold as its `test`."""

import statistics
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline_lib.evaluation.metrics import Metrics
from pipeline_lib.kinds.stages import evaluator_for
from pipeline_lib.runtime.storage import write_parquet
from pipeline_lib.serving.set_scores import scores_on
from pipeline_lib.training.examples import assign_folds
from pipeline_lib.workflow.fitting import Fitting

# Each outer fold is divided into so many parts again, and one of those is for validation.
PARTS = 10
_IDENTIFYING = ("text", "id", "patient_id", "index_date")


def _split_tables(fitting: Fitting) -> list[str]:
    return [
        name
        for name, table in fitting.tables.items()
        if table.name.endswith(fitting.study.SPLIT_TABLE)
    ]


def outer_fittings(fitting: Fitting) -> list[Fitting]:
    """Each reads its own copy of the tables that have splits, which `write_outer_folds` writes."""
    settings, outer = fitting.study.cross_validation, []
    for fold in range(settings.folds if settings else 0):
        folder, tables = fitting.folder / f"outer-{fold}", dict(fitting.tables)
        for name in _split_tables(fitting):
            tables[name] = replace(tables[name], path=folder / name)
        outer.append(Fitting(fitting.study, tables, folder))
    return outer


def write_outer_folds(fitting: Fitting, outer: list[Fitting]) -> None:
    names, count, seen = _split_tables(fitting), len(outer), []
    for name in names:
        table = fitting.tables[name].read(filters=pc.field("split") != "test")
        seen.append(
            table.sort_by([(k, "ascending") for k in _IDENTIFYING if k in table.column_names])
        )
    groups = [fitting.data.groups(table) for table in seen]
    labels = [pc.index_in(t["label"], pc.unique(t["label"]).sort()).to_numpy() for t in seen]
    parts = assign_folds(groups, labels, count * PARTS, fitting.study.seed)
    for name, table, part in zip(names, seen, parts, strict=True):
        for fold, one in enumerate(outer):
            splits = np.select(
                [part % count == fold, part < count], ["test", "validation"], "train"
            )
            resplit = table.drop_columns("split").append_column("split", pa.array(splits))
            write_parquet(one.tables[name].path / "part.parquet", resplit)


def cross_validate(outer: list[Fitting]) -> dict[str, dict[str, Metrics]]:
    """By model and set: each metric's mean over the outer folds, and its standard deviation."""
    results: dict[str, dict[str, list[Metrics]]] = {}
    for one in outer:
        predictors = {model: one.predictor(model) for model in one.study.models}
        evaluator = evaluator_for(next(iter(predictors.values())))
        sets = evaluator.evaluation_sets(one.study.development, one.tables, dict)
        for name, scores in scores_on(sets, predictors).items():
            key = name.replace("test", "cross_validation", 1)
            for model, own in {**scores, **evaluator.baselines(sets[name])}.items():
                results.setdefault(model, {}).setdefault(key, []).append(own.metrics())
    return {m: {key: _spread(folds) for key, folds in sets.items()} for m, sets in results.items()}


def _spread(folds: list[Metrics]) -> Metrics:
    summary = {}
    for metric in folds[0]:
        values = [value for fold in folds if (value := fold[metric]) is not None]
        whole = len(values) == len(folds)
        summary[metric] = statistics.mean(values) if whole else None
        summary[f"{metric}_sd"] = statistics.stdev(values) if whole else None
    return summary
