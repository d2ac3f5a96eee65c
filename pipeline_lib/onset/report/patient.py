"""One patient's risk, and the codes behind it."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import functions as F

from pipeline_lib.errors import InputError
from pipeline_lib.onset.cohorts.criteria_review import require_same_units
from pipeline_lib.onset.explanations.attention import heatmaps
from pipeline_lib.onset.explanations.contributions import contributions
from pipeline_lib.onset.explanations.reasons import in_words, own_codes
from pipeline_lib.onset.predictor import OnsetPredictor, recalibrated
from pipeline_lib.onset.report.explanations import slice_heatmaps
from pipeline_lib.report.html import render_page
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
    # Of several open windows, the latest.
    people = tables["cohort"].read(filters=theirs).sort_by([("index_date", "descending")])[:1]
    if not len(people):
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
    encoder, day, summary = (
        predictor.encoder,
        people["index_date"][0].as_py(),
        tables["cohort"].summary,
    )
    require_same_units(encoder.units, summary["units"], f"'{population}'")
    counts = tables["counts"].read(filters=theirs & (pc.field("index_date") == day))
    inputs = encoder.encode(
        people, counts.append_column("row", pa.array(np.zeros(len(counts), int)))
    )
    line = predictor.study.populations[population].recalibration
    risk = float(recalibrated(predictor.probabilities(inputs)[:, 1], line)[0])
    effects = contributions(predictor, inputs).strongest(0, len(encoder.tokens))
    cohort, events = (
        engine.read(tables[name].path).where(F.col("patient_id") == patient)
        for name in ("cohort", "events")
    )
    codes = (
        own_codes(cohort.where(F.col("index_date") == F.lit(day)), events, predictor.study)
        .toArrow()["codes"]
        .combine_chunks()
    )
    [reasons] = in_words(encoder, [[token for token, _ in effects]], codes)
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
