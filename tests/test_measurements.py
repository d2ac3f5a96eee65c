"""From results to features, against a plain loop."""

import math

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline_lib.onset.features.measurements import (
    STATISTICS,
    Measurement,
    fit_measurements,
    summarise,
)

PRESSURE = Measurement("LOINC:8480-6", "mm[Hg]", 130, 15, 20, 800)
COLUMNS = pa.schema(
    {"row": "int32", "code": "str", "unit": "str", "days_before": "int32", "value": "double"}
)


def results(rows):
    return pa.Table.from_pylist([dict(zip(COLUMNS.names, r, strict=True)) for r in rows], COLUMNS)


def fitted(values, unit="u"):
    rows = results([(at, "LOINC:1", unit, 1, value) for at, value in enumerate(values)])
    return fit_measurements(rows, np.arange(len(values)), min_count=5)


@given(
    st.dictionaries(
        st.tuples(st.integers(0, 3), st.integers(1, 4000)),
        st.tuples(
            st.sampled_from(["mm[Hg]", "mmHg", "kPa"]), st.sampled_from([0, 95, 130, 171, 13682])
        ),
    )
)
def test_statistics_are_those_of_each_patients_plausible_results_in_the_unit(readings):
    rows = [
        (who, PRESSURE.code, unit, day, value) for (who, day), (unit, value) in readings.items()
    ]
    found = summarise([PRESSURE], results(rows), 4)
    matrix = found.matrix(4, 1).toarray()
    for patient in range(4):
        own = [row for row in rows if row[0] == patient]
        assert found.unknown[patient] == any(row[2] == "kPa" for row in own)
        kept = sorted((day, v) for _, _, unit, day, v in own if unit != "kPa" and 20 <= v <= 800)
        if not kept:
            assert not matrix[patient].any()
            continue
        years = np.array([-day / 365.25 for day, _ in kept])
        scaled = np.array([math.asinh((value - 130) / 15) for _, value in kept])
        weights = 0.5 ** ((years[0] - years) / 2)
        centred = years - np.average(years, weights=weights)
        expected = {
            "measured": 1,
            "years ago": math.log1p(-years[0]),
            "latest": scaled[0],
            "mean": np.average(scaled, weights=weights),
            "lowest": scaled.min(),
            "highest": scaled.max(),
            "trend": weights @ (centred * scaled) / (weights @ centred**2 + 0.5),
        }
        assert dict(zip(STATISTICS, matrix[patient], strict=True)) == pytest.approx(
            expected, abs=1e-5
        )


def test_a_slip_of_the_keyboard_is_implausible_and_a_long_tail_is_not():
    rng = np.random.default_rng(0)
    pressures = rng.normal(130, 15, 60).round().tolist()
    [clean], [pressure] = fitted(pressures), fitted([*pressures, 13682, 0])
    assert 0 < pressure.lowest < 60 < 260 < pressure.highest < 13682
    assert (pressure.median, pressure.spread) == (clean.median, clean.spread)
    [enzyme] = fitted(rng.lognormal(3.2, 0.6, 500))
    assert enzyme.highest > 5000


def test_a_flag_that_is_mostly_0_keeps_its_ones_and_a_constant_has_no_spread():
    [flag], [constant] = fitted([0] * 500 + [1] * 3), fitted([0.1] * 30)
    assert flag.highest > 1 and flag.spread > 0
    assert constant.spread == 0


def test_units_are_kept_apart_and_each_needs_many_patients():
    units = ["%"] * 12 + ["percent"] * 3 + ["mmol/mol"] * 11 + ["mg/dL"] * 10
    rows = results([(at, "LOINC:4548-4", unit, 1, 6.0) for at, unit in enumerate(units)])
    assert [one.unit for one in fit_measurements(rows, np.arange(36), 5)] == ["%", "mmol/mol"]
    assert not fit_measurements(rows, np.zeros(36, int), 5)
