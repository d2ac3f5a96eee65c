"""One patient's risk, and the features behind it."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc
from pyspark.sql import functions as F

from pipeline_lib.errors import InputError
from pipeline_lib.onset.cohorts.criteria_review import require_same_units
from pipeline_lib.onset.cohorts.sampling import draw
from pipeline_lib.onset.explanations.attention import heatmaps
from pipeline_lib.onset.explanations.contributions import contributions
from pipeline_lib.onset.explanations.reasons import Reasons, typical
from pipeline_lib.onset.features.examples import read_features
from pipeline_lib.onset.members_to_score import MembersToScore, feature_rows
from pipeline_lib.onset.predictor import OnsetPredictor, recalibrated
from pipeline_lib.onset.report.explanations import slice_heatmaps
from pipeline_lib.report.html import render_page
from pipeline_lib.runtime.arrow_frames import to_arrow
from pipeline_lib.runtime.engines import Engine
from pipeline_lib.runtime.storage import parquet_schema, read_parquet
from pipeline_lib.runtime.tables import Tables

COMPARED = 2000  # members


class Factor(NamedTuple):
    reason: str
    odds: float
    typical: str


def explain(
    predictor: OnsetPredictor,
    population: str,
    tables: Tables,
    patient: str,
    engine: Engine,
    title: str,
) -> tuple[dict[str, Any], bytes]:
    theirs = pc.field("patient_id") == patient
    if not len(tables["cohort"].read(["patient_id"], filters=theirs)):
        found = read_parquet(tables["cohort"].path.with_name("candidates"), filters=theirs)
        absent = (
            "has no index date with an open window"
            if predictor.study.design.is_listed
            else "is not"
        )
        cause = (
            f"is not eligible: {found['excluded'][0]}"
            if len(found)
            else f"{absent} in '{population}'"
        )
        raise InputError(f"That patient {cause}.")
    members = MembersToScore(predictor, engine, tables, reasons=True)
    # Of several open windows, the latest.
    people = to_arrow(members.where(F.col("patient_id") == patient))
    people = people.sort_by([("index_date", "descending")]).take([0])
    encoder, day, summary = (
        predictor.encoder,
        people["index_date"][0].as_py(),
        tables["cohort"].summary,
    )
    require_same_units(encoder.units, summary["units"], f"'{population}'")
    rows = feature_rows(people)
    inputs = encoder.encode(people, rows)
    line = predictor.study.populations[population].recalibration
    risk = float(recalibrated(predictor.probabilities(inputs)[:, 1], line)[0])
    found, words = contributions(predictor, inputs), Reasons(encoder, people, rows)

    def factors(sign: int) -> list[Factor]:
        effects = dict(found.strongest(0, None, sign))
        [reasons] = words.in_words([list(effects)])
        return [
            Factor(
                reason, float(np.exp(effect * (line.slope if line else 1))), typical(encoder, at)
            )
            for reason, (at, effect) in zip(reasons, effects.items(), strict=True)
        ]

    raising, lowering, study = factors(1), factors(-1), predictor.study
    others = recalibrated(_some_risks(predictor, tables, engine), line)
    maps, window = heatmaps(predictor, inputs), study.windows.horizon(day)
    page = render_page(
        "onset/report/templates/patient.html",
        title,
        study=study,
        population=population,
        risk=risk,
        day=day,
        window=window,
        observed_from=(-study.windows.observation).after(day),
        has_history=encoder.has_history,
        median=float(np.median(others)),
        share_below=float(np.mean(others < risk)),
        raising=raising,
        lowering=lowering,
        heatmaps=list(slice_heatmaps(maps, predictor, masked=False)) if maps else [],
    )
    dates = {"as_of": summary["as_of"]} | (
        {"index_date": str(day)} if study.design.is_listed else {}
    )
    return dates | {
        "risk": risk,
        "window_start": str(window[0]),
        "window_end": str(window[1]),
        "median_risk": float(np.median(others)),
        "reasons": {one.reason: one.odds for one in raising},
        "against": {one.reason: one.odds for one in lowering},
    }, page


def _some_risks(predictor: OnsetPredictor, tables: Tables, engine: Engine) -> np.ndarray:
    """Of a sample of the population, to say what is typical."""
    cohort = tables["cohort"]
    people = to_arrow(engine.read(cohort.path).where(draw() < COMPARED / cohort.rows))
    people = people.cast(parquet_schema(cohort.path))
    inputs = predictor.encoder.encode(people, read_features(tables, people))
    return predictor.probabilities(inputs)[:, 1]
