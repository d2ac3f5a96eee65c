"""Risks from raw records, by the pipeline's own cleaning and transforms."""

from dataclasses import dataclass
from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.dataset import dataset
from pyspark.sql import functions as F

from pipeline_lib.errors import InputError
from pipeline_lib.interfaces.endpoint import Endpoint, Signature
from pipeline_lib.onset.cohorts import designs
from pipeline_lib.onset.cohorts.criteria_review import CriteriaReview, require_same_units
from pipeline_lib.onset.cohorts.index_dates import (
    KEYS,
    CalendarDates,
    IndexDates,
    ListedDates,
    days_after,
)
from pipeline_lib.onset.cohorts.matching import Codings
from pipeline_lib.onset.cohorts.plausibility import refuted_deaths, suspects_among
from pipeline_lib.onset.cohorts.records import Records
from pipeline_lib.onset.features.frames import FeatureFrames, without_codes_left_out
from pipeline_lib.onset.features.tokens import token_table
from pipeline_lib.onset.members_to_score import with_features
from pipeline_lib.onset.predictor import OnsetPredictor
from pipeline_lib.onset.scorer import score
from pipeline_lib.readers.dates import DateReader
from pipeline_lib.runtime.engines import temporary_engine
from pipeline_lib.sources.tables.dated_columns import dated_columns_spec, raw_name
from pipeline_lib.sources.tables.events import CODES, EVENTS, NO_CODE, SEEN, codings, events_spec
from pipeline_lib.sources.tables.merge import one_row_each
from pipeline_lib.sources.tables.people import PATIENTS
from pipeline_lib.sources.validation import RowValidator, conformed, schema
from pipeline_lib.study.spans import Span

PREDICTIONS = schema(patient_id="str", risk="double", unknown_share="double", excluded="str")
_CANDIDATES = schema(
    patient_id="str", index_date="date32", age="int32", sex="str", race="str", excluded="str"
)
NO_INDEX_DATE = "no index date whose window is still open"
OPTIONAL_INPUTS = ["sex", "race", "death_date", "value", "unit", "setting", "end_date"]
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
        "value": "",
        "unit": "",
        "setting": "outpatient",
        "end_date": "",
    }
)


@dataclass(frozen=True)
class OnsetEndpoint(Endpoint):
    predictor: OnsetPredictor

    def signature(self) -> Signature:
        own = self.predictor.study.features.columns
        example = EXAMPLE.assign(**dict.fromkeys(own, ""))
        return Signature(example, OPTIONAL_INPUTS + own, self._output)

    @property
    def _output(self) -> pa.Schema:
        if self.predictor.study.design.after:
            return PREDICTIONS.insert(1, pa.field("index_date", pa.string()))
        return PREDICTIONS

    def predict(self, raw: pd.DataFrame) -> pd.DataFrame:
        """From a row for each event. One who is not eligible has no risk; `excluded` says why."""
        self._require_columns(raw)
        study = self.predictor.study
        validator = _validator(raw, study.features.columns)
        days = pc.unique(validator.date("as_of")).to_pylist()
        if len(days) != 1:
            raise InputError("Give at least one row, and the same `as_of` date in every row.")
        patients, events, cells = self._cleaned(validator)
        merged, seen = one_row_each(patients)[0], validator.side_outputs[SEEN]
        last_days = seen["last_day"].take(pc.index_in(merged["patient_id"], seen["patient_id"]))
        deaths = refuted_deaths(
            suspects_among(merged, last_days), dataset(patients), dataset(events)
        )
        known = self._codings(validator)
        with temporary_engine() as engine:
            frame = engine.frame
            records = Records(
                frame(merged),
                frame(events),
                known,
                corrections=frame(deaths) if len(deaths) else None,
            )
            candidates = designs.prospective(
                records, study, self._index(records, days[0]), labelled=False
            ).frame
            everyone = candidates.select(*_CANDIDATES.names).toArrow().cast(_CANDIDATES)
            # As rows, or each table of features would plan and run the whole design again.
            cohort = frame(everyone.filter(pc.field("excluded").is_null()))
            kept = without_codes_left_out(records.events, study.features, known)
            tokens = frame(token_table(known, study.features))
            frames = FeatureFrames(
                study, tokens, Span(), cohort, kept, None if cells is None else frame(cells)
            )
            tables = {name: frames[name] for name in self.predictor.encoder.tables}
            members = with_features(cohort, tables).withColumn("as_of", F.lit(days[0])).toArrow()
        return self._in_order(pc.unique(patients["patient_id"]), everyone, members)

    def _cleaned(self, validator: RowValidator) -> tuple[pa.Table, pa.Table, pa.Table | None]:
        """The patients, the events, and the cells of the user's own columns."""
        study, cells = self.predictor.study, None
        patients = conformed(PATIENTS.clean(validator), PATIENTS.schema)
        if names := study.features.columns:
            cells = dated_columns_spec(names).clean(validator)
        spec = events_spec(study.populations[study.development].settings)
        events = conformed(spec.clean(validator), spec.schema)
        for row in np.flatnonzero(~validator.kept):
            reason = validator.reasons[validator.verdicts[row]]
            if not (names and reason == NO_CODE):  # such a row may hold only the user's columns
                raise InputError(f"Row {row + 1} of the input: {reason}.")
        return patients, events, cells

    def _require_columns(self, raw: pd.DataFrame) -> None:
        study, encoder = self.predictor.study, self.predictor.encoder
        features = {
            "value": encoder.tests,
            "unit": any(one.unit for one in encoder.tests),
            "setting": encoder.is_setting.any(),
        } | dict.fromkeys(study.features.columns, True)
        for place, criterion in study.criteria.items():
            if place.startswith("outcome") and study.outcome.repeats:
                continue  # it excludes nobody
            unit = criterion.value and criterion.value.unit
            needs = {"value": criterion.value, "unit": unit, "setting": criterion.setting}
            if absent := [name for name in needs if needs[name] and name not in raw.columns]:
                raise InputError(f"The input needs the column {absent[0]}, for `{place}`.")
        if absent := [name for name in features if features[name] and name not in raw.columns]:
            raise InputError(f"The input needs the column {absent[0]}, which the model reads.")

    def _codings(self, validator: RowValidator) -> Codings:
        criteria, encoder = self.predictor.study.criteria, self.predictor.encoder
        table = conformed(validator.side_outputs[CODES], EVENTS.side_outputs[CODES])
        implied = [(criteria[place], codes) for place, codes in encoder.implied_codes.items()]
        review = CriteriaReview(criteria, Codings(table, implied=implied), validator.unread)
        for problem in review.ambiguities():
            raise InputError(problem)
        require_same_units(encoder.units, review.units(), "the input")
        return review.codings

    def _index(self, records: Records, day: date) -> IndexDates:
        """For a cohort that is made elsewhere, the caller gives its index date as `as_of`."""
        study = self.predictor.study
        if not study.design.after:
            return CalendarDates([day])
        return ListedDates(days_after(records, study.design.after)).open_on(
            day, study.windows.prediction
        )

    def _in_order(self, patients: pa.Array, everyone: pa.Table, members: pa.Table) -> pd.DataFrame:
        """That of the input. A patient has a row for each index date, and at least one."""
        rows = everyone.select([*KEYS, "excluded"])
        if len(members):
            rows = rows.join(score(self.predictor, members)[0], KEYS)
        asked = pa.table({"patient_id": patients, "position": range(len(patients))})
        rows = asked.join(rows, "patient_id").sort_by(
            [("position", "ascending"), ("index_date", "ascending")]
        )
        excluded = pc.if_else(rows["index_date"].is_null(), NO_INDEX_DATE, rows["excluded"])
        rows = rows.drop_columns("excluded").append_column("excluded", excluded)
        return conformed(rows, self._output).to_pandas()


def _validator(raw: pd.DataFrame, own_columns: list[str]) -> RowValidator:
    cells = raw.reindex(columns=[*EXAMPLE.columns, *own_columns]).astype("string[python]")
    cells = cells.rename(columns={name: raw_name(name) for name in own_columns})
    columns = {name: pa.array(cells[name], pa.string()) for name in cells}
    columns["codings"] = codings((columns["system"], columns["code"]))
    table = pa.table(columns | {"row": range(len(raw)), "problem": pa.nulls(len(raw), "str")})
    dates = [columns[name] for name in ("date", "birth_date", "end_date")]
    return RowValidator(table, DateReader(None, lambda: dates))
