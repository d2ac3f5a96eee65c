"""Risks from raw records, by the pipeline's own cleaning and transforms."""

from dataclasses import dataclass

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.dataset import dataset
from pyspark.sql import functions as F

from pipeline_lib.errors import InputError
from pipeline_lib.interfaces.endpoint import Endpoint, Signature
from pipeline_lib.onset.cohorts import designs
from pipeline_lib.onset.cohorts.plausibility import refuted_deaths
from pipeline_lib.onset.features.counts import features_for, slice_counts
from pipeline_lib.onset.predictor import OnsetPredictor
from pipeline_lib.onset.scorer import SCORES, score, with_history
from pipeline_lib.readers.dates import DateReader
from pipeline_lib.runtime.engines import temporary_engine
from pipeline_lib.sources.tables.events import CODES, EVENTS, SEEN, codings
from pipeline_lib.sources.tables.merge import one_row_each
from pipeline_lib.sources.tables.people import PATIENTS
from pipeline_lib.sources.validation import RowValidator, schema

PREDICTIONS = schema(patient_id="str", risk="double", unknown_share="double", excluded="str")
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


@dataclass(frozen=True)
class OnsetEndpoint(Endpoint):
    predictor: OnsetPredictor

    def signature(self) -> Signature:
        return Signature(EXAMPLE, OPTIONAL_INPUTS, PREDICTIONS)

    def predict(self, raw: pd.DataFrame) -> pd.DataFrame:
        return _predict(self.predictor, raw)


def _predict(predictor: OnsetPredictor, raw: pd.DataFrame) -> pd.DataFrame:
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
