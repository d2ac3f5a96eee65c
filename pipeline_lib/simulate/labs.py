"""Simulated results of the tests that were done at visits."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline_lib.simulate.catalogue import Lab, catalogue
from pipeline_lib.simulate.patients import FIRST_MONTH, Lives, Setting

HBA1C = "4548-4"
MONTHS_TO_BUILD_UP = 24
EASED_BY_TREATMENT = 0.3


def lab_results(
    ids: pa.Array, lives: Lives, claims: pa.Table, setting: Setting, rng: np.random.Generator
) -> pa.Table:
    in_si_units, tables = rng.random(len(ids)) < setting.si_share, []
    for code, lab in catalogue().labs.items():
        tests = claims.filter(pc.field("code").isin(lab.tests)).select(["patient_id", "date"])
        patient = pc.index_in(tests["patient_id"], ids).to_numpy()
        days = tests["date"].to_numpy() - FIRST_MONTH.astype("datetime64[D]")
        values = _values(lab, lives, patient, days.astype(float) / 30.44, rng)
        converted = in_si_units[patient] & (code == HBA1C)
        columns = {
            "system": pa.repeat("LOINC", len(tests)),
            "code": pa.repeat(code, len(tests)),
            "value": np.where(
                converted, (10.929 * (values - 2.15)).round(), values.round(lab.digits)
            ),
            "unit": pa.array([lab.unit, "mmol/mol"]).take(converted.astype(int)),
        }
        tables.append(pa.table({name: tests[name] for name in tests.column_names} | columns))
    return pa.concat_tables(tables).sort_by([("patient_id", "ascending"), ("date", "ascending")])


def _values(
    lab: Lab, lives: Lives, patient: np.ndarray, when: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    between, within = lab.spread
    decades = (lives.age[patient] + when / 12 - 55) / 10
    values = lab.mean + lab.age * decades + rng.normal(0, between, len(lives.age))[patient]
    for condition, effect in lab.effects.items():
        at = list(catalogue().conditions).index(condition)
        severity = rng.gamma(6, 1 / 6, len(lives.age))[patient]
        progress = ((when - lives.begins[patient, at]) / MONTHS_TO_BUILD_UP).clip(0, 1)
        treated = when > lives.diagnosed[patient, at] + 3
        values += effect * severity * progress * (1 - EASED_BY_TREATMENT * treated)
    return (values + rng.normal(0, within, len(values))).clip(lab.mean / 15)
