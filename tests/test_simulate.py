import pandas as pd
import pytest

from pipeline_lib.simulate.write import write_simulation
from tests.helpers import rows


@pytest.fixture(scope="module")
def tables(simulated):
    names = [f"{p}/{t}" for p in ("p1", "p2") for t in ("patients", "events", "enrolment")]
    return {name: pd.read_parquet(simulated / name) for name in names}


def test_a_seed_fixes_the_data(tmp_path):
    for name, seed in [("a", 1), ("b", 1), ("c", 2)]:
        write_simulation(tmp_path / name, 40, 8, seed)
    a, b, c = (rows(tmp_path / name / "p1/events") for name in "abc")
    assert a == b != c


def test_icd_10_replaces_icd_9_in_october_2015(tables):
    days = tables["p1/events"].groupby("system")["date"]
    assert (str(days.max()["ICD9CM"]), str(days.min()["ICD10CM"])) == ("2015-09-30", "2015-10-01")


def test_events_happen_only_to_the_living_and_enrolled(tables):
    events = tables["p2/events"].reset_index().merge(tables["p2/enrolment"])
    inside = events[(events.start_date <= events.date) & (events.date <= events.end_date)]
    assert len(inside) == len(tables["p2/events"])
    dead = inside.merge(tables["p2/patients"].dropna())
    assert len(dead) > 0
    assert (dead.date <= dead.death_date).all()
    assert tables["p2/enrolment"].patient_id.duplicated().any()


def test_the_populations_differ_in_age_and_coding(tables):
    def born(population):
        return pd.to_datetime(tables[f"{population}/patients"].birth_date).dt.year.mean()

    def unspecific(population):
        codes = tables[f"{population}/events"].code
        return (codes[codes.str.startswith("E78")] == "E78.5").mean()

    assert born("p1") - born("p2") > 5
    assert unspecific("p2") - unspecific("p1") > 0.15


def test_notes_have_unbalanced_labels_and_shared_symptoms(simulated):
    notes = pd.read_csv(simulated / "notes/clinic.csv")
    shares = notes.label.value_counts(normalize=True)
    assert shares.max() > 8 * shares.min()
    assert notes[notes.chief_complaint.str.contains("咳嗽")].label.nunique() >= 5


def test_other_data_is_never_overwritten(project):
    mine = project.write("notes/clinic.csv", "mine")
    assert "holds other data" in project.refusal("simulate", project.folder)
    assert mine.read_text() == "mine"
