"""Risks for patients, from the scoring tables or from raw records."""

import math
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.dataset import dataset
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from scipy.special import expit

from pipeline_lib.errors import InputError
from pipeline_lib.evaluation.drift import Profile
from pipeline_lib.evaluation.metrics import log_odds
from pipeline_lib.kind import Tables
from pipeline_lib.onset.cohorts import designs
from pipeline_lib.onset.cohorts.buckets import id_ranges
from pipeline_lib.onset.cohorts.plausibility import refuted_deaths
from pipeline_lib.onset.explanations.contributions import contributions
from pipeline_lib.onset.explanations.reasons import in_words, own_codes
from pipeline_lib.onset.features.counts import features_for, slice_counts
from pipeline_lib.onset.features.vocabulary import Histories
from pipeline_lib.readers.dates import DateReader
from pipeline_lib.runtime.engines import Engine, temporary_engine
from pipeline_lib.sources.tables.events import CODES, EVENTS, SEEN, codings
from pipeline_lib.sources.tables.merge import one_row_each
from pipeline_lib.sources.tables.people import PATIENTS
from pipeline_lib.sources.validation import RowValidator, schema
from pipeline_lib.study.onset import OnsetStudy, Recalibration

if TYPE_CHECKING:
    from pipeline_lib.serving.predictor import Predictor

SCORES = schema(patient_id="str", as_of="date32", risk="double", unknown_share="double")
PREDICTIONS = schema(patient_id="str", risk="double", unknown_share="double", excluded="str")
BUCKET_PATIENTS = 100_000
OPTIONAL_INPUTS = ["sex", "race", "death_date"]
EXAMPLE = pd.DataFrame(
    {
        "patient_id": "made-up",
        "as_of": "2020-01-01",
        "birth_date": "1955-06-01",
        "sex": "F",
        "race": "white",
        "death_date": "",
        "date": [f"2019-{month:02}-15" for month in range(1, 12, 2)],
        "system": "ICD10CM",
        "code": "I10",
    }
)


def with_history(cohort: DataFrame, counts: DataFrame) -> DataFrame:
    """A row for each patient, so that no batch holds only part of one."""
    entry = F.struct("slice", "code", "count")
    histories = counts.groupBy("patient_id").agg(F.collect_list(entry).alias("history"))
    return cohort.join(histories, "patient_id", "left").select(
        "patient_id", "index_date", "age", "sex", "race", "history"
    )


def in_buckets(engine: Engine, tables: Tables, study: OnsetStudy, reasons: bool) -> list[DataFrame]:
    """Gathering histories holds them all in memory, so it is done for some patients at a time."""
    people, counts = (engine.read(tables[name].path) for name in ("cohort", "counts"))
    events = engine.read(tables["events"].path) if reasons else None
    parts = []
    for bucket in id_ranges(tables["cohort"], math.ceil(tables["cohort"].rows / BUCKET_PATIENTS)):
        rows = with_history(people.where(bucket), counts.where(bucket))
        if events is not None:
            codes = own_codes(people.where(bucket), events.where(bucket), study)
            rows = rows.join(codes, "patient_id", "left")
        parts.append(rows)
    return parts


def encode(predictor: "Predictor", people: pa.Table) -> Histories:
    history = people["history"].combine_chunks()
    counts = pa.Table.from_struct_array(history.flatten())
    return predictor.encoder.encode(
        people, counts.append_column("row", pc.list_parent_indices(history))
    )


def recalibrated(risks: np.ndarray, line: Recalibration | None) -> np.ndarray:
    return expit(line.intercept + line.slope * log_odds(risks)) if line else risks


def score(
    predictor: "Predictor", people: pa.Table, line: Recalibration | None = None, reasons: int = 0
) -> tuple[pa.Table, Profile]:
    inputs = encode(predictor, people)
    probabilities = predictor.probabilities(inputs)
    risks = recalibrated(probabilities[:, 1], line)
    columns = [people["patient_id"], people["index_date"], risks, inputs.unknown_shares]
    scores = pa.table(columns, schema=SCORES)
    if reasons:
        found = contributions(predictor, inputs)
        tokens = [
            [token for token, effect in found.strongest(row, reasons) if effect > 0]
            for row in range(len(inputs))
        ]
        words = in_words(predictor.encoder, tokens, people["codes"].combine_chunks())
        texts = list(map("; ".join, words))
        scores = scores.append_column("reasons", pa.array(texts, pa.string()))
    return scores, predictor.encoder.profile(inputs, probabilities)


def predict(predictor: "Predictor", raw: pd.DataFrame) -> pd.DataFrame:
    """Runs the pipeline's own cleaning and transforms on a row for each event.

    A patient who is not eligible gets no risk, and `excluded` says why.
    """
    cells = raw.reindex(columns=EXAMPLE.columns).astype("string")
    columns = {name: pa.array(cells[name], pa.string()) for name in cells}
    columns["codings"] = codings((columns["system"], columns["code"]))
    table = pa.table(columns | {"row": range(len(raw)), "problem": pa.nulls(len(raw), "str")})
    validator = RowValidator(
        table, DateReader(None, lambda: [columns["date"], columns["birth_date"]])
    )
    days = pc.unique(validator.date("as_of")).to_pylist()
    if len(days) != 1:
        raise InputError("Give at least one row, and the same `as_of` date in every row.")
    patients, events = (spec.clean(validator).cast(spec.schema) for spec in (PATIENTS, EVENTS))
    if not validator.kept.all():
        row = int(validator.kept.argmin())
        raise InputError(
            f"Row {row + 1} of the input: {validator.reasons[validator.verdicts[row]]}."
        )

    merged, seen = one_row_each(patients)[0], validator.side_outputs[SEEN]
    last_days = seen["last_day"].take(pc.index_in(merged["patient_id"], seen["patient_id"]))
    deaths = refuted_deaths(merged, last_days, patients, dataset(events))

    study = predictor.study
    assert study.kind == "onset"
    features = features_for(study.features, "ICD9CM" in events["system"].unique().to_pylist())
    with temporary_engine() as engine:
        frame = engine.spark.createDataFrame
        records = designs.Records(
            frame(merged),
            frame(events),
            codes=validator.side_outputs[CODES],
            corrections=frame(deaths) if len(deaths) else None,
        )
        candidates = designs.prospective(records, study, days, labelled=False).frame
        cohort = candidates.where(F.col("excluded").isNull())
        counts = slice_counts(cohort, records.events, study.windows, features)
        people = with_history(cohort, counts).toArrow()
        everyone = candidates.select("patient_id", "excluded").toArrow()
    scores = score(predictor, people)[0] if len(people) else SCORES.empty_table()
    result = everyone.cast(schema(patient_id="str", excluded="str")).join(scores, "patient_id")
    order = pc.index_in(pc.unique(patients["patient_id"]), result["patient_id"].combine_chunks())
    return result.take(order).select(PREDICTIONS.names).to_pandas()
