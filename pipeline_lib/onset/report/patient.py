"""One patient's risk, and the features behind it."""

from typing import Any

import numpy as np
import pyarrow.compute as pc
from pyspark.sql import functions as F

from pipeline_lib.errors import InputError
from pipeline_lib.onset.cohorts.criteria_review import require_same_units
from pipeline_lib.onset.explanations.attention import heatmaps
from pipeline_lib.onset.explanations.contributions import contributions
from pipeline_lib.onset.explanations.reasons import Reasons
from pipeline_lib.onset.members_to_score import MembersToScore, feature_rows
from pipeline_lib.onset.predictor import OnsetPredictor, recalibrated
from pipeline_lib.onset.report.explanations import slice_heatmaps
from pipeline_lib.report.html import render_page
from pipeline_lib.runtime.arrow_frames import to_arrow
from pipeline_lib.runtime.engines import Engine
from pipeline_lib.runtime.storage import read_parquet
from pipeline_lib.runtime.tables import Tables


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
    effects = contributions(predictor, inputs).strongest(0, None)
    [reasons] = Reasons(encoder, people, rows).in_words([[feature for feature, _ in effects]])
    factors = {
        reason: float(np.exp(effect * (line.slope if line else 1)))
        for reason, (_, effect) in zip(reasons, effects, strict=True)
    }

    maps = heatmaps(predictor, inputs, size=16)
    page = render_page(
        "onset/report/templates/patient.html",
        title,
        risk=risk,
        as_of=day,
        factors=[[name, f"{factor:.2f}"] for name, factor in factors.items()],
        heatmaps=list(slice_heatmaps(maps, encoder, np.zeros_like(maps.patients))) if maps else [],
    )
    dates = {"as_of": summary["as_of"]} | (
        {"index_date": str(day)} if predictor.study.design.is_listed else {}
    )
    return dates | {"risk": risk, "reasons": factors}, page
