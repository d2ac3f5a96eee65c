"""Partition folders, lists of codes, counted dates, and `select`."""

import io

import pandas as pd
import pytest

from tests.helpers import rows, tiny_notes_study


def frame(text):
    return pd.read_csv(io.StringIO(text), dtype=str)


def test_partition_folders_supply_columns(export):
    events = frame(export.everything).assign(system="ICD-10 CM")
    events.to_parquet(export.project.folder / "lake", partition_cols=["system", "code"])
    export.population["events"] = "lake"
    assert export.cohort() == (12, 4)
    [folder] = export.project.folder.glob("lake/*/code=I50.9")
    folder.rename(folder.with_name("code=J45.9"))
    assert export.cohort() == (12, 0)


@pytest.mark.parametrize(
    "cell", ["I10;{}", "{} I10", "['I10', '{}']", "I10+{}*", "I10、{}", "I10\n{}"]
)
def test_a_list_of_codes_in_a_cell(export, cell):
    events = frame(export.everything)
    export.write("events/all.csv", events.assign(code=events.code.map(cell.format)).to_csv())
    assert export.cohort() == (12, 4)


def test_a_list_of_codes_as_a_list(export):
    events = frame(export.everything)
    events["code"] = [["E78.5", None, code] for code in events.code]
    events.to_parquet(export.write("events/a.parquet", ""))
    export.population["events"]["path"] = "events/a.parquet"
    assert (export.cohort(), len(rows(export.build()["events"]))) == ((12, 4), 168)


@pytest.mark.parametrize(("name", "unit"), [("epoch_seconds", "s"), ("epoch_milliseconds", "ms")])
def test_epoch_dates(export, name, unit):
    def counted(days):
        return (pd.to_datetime(days) - pd.Timestamp("1969-12-31 01:00")) // pd.Timedelta(1, unit)

    clean, events, patients = export.build(), frame(export.everything), frame(export.patients)
    events.assign(date=counted(events.date)).to_parquet(export.write("a.parquet", ""))
    export.write("patients.csv", patients.assign(birth_date=counted(patients.birth_date)).to_csv())
    export.population |= {"date_format": name}
    export.population["events"]["path"] = "a.parquet"
    assert all(
        rows(export.build()[table]) == rows(clean[table]) for table in ("events", "patients")
    )


@pytest.fixture
def stays(export):
    events = frame(export.everything).assign(stay=lambda f: [f"{n:04}" for n in f.index])
    export.write("events/all.csv", events.drop(columns="date").to_csv(index=False, sep=";"))
    export.stays = events[["stay", "date"]].rename(columns={"date": "Discharged on"})
    export.write("stays.csv", "Stays of 2019\n\n" + export.stays.to_csv(index=False))
    export.population["events"] |= {
        "tables": {"stays": "stays.csv"},
        "select": 'SELECT patient_id, code, "Discharged on" AS date FROM events '
        "JOIN stays USING (stay)",
    }
    return export


def test_a_select_joins_files_as_people_save_them_and_reruns_when_one_changes(stays):
    assert stays.cohort() == (12, 4)
    stays.write("stays.csv", stays.stays.replace("2018-", "2020-", regex=True).to_csv())
    assert stays.cohort() == (12, 0)


def test_a_join_may_not_lose_rows_in_silence(stays):
    stays.write("stays.csv", stays.stays[:-1].to_csv())
    assert "it gives 83 rows from the 84 of events. Write LEFT JOIN" in stays.refusal()
    files = stays.population["events"]
    files["select"] = files["select"].replace("JOIN", "LEFT JOIN")
    assert "dropped 1 no date" in stays.log()
    stays.write("stays.csv", stays.stays.assign(stay=stays.stays.stay + ".0").to_csv())
    assert "the keys of its joins" in stays.refusal()


@pytest.mark.parametrize(
    ("select", "message"),
    [
        ("SELECT patient_id, cod FROM events", '"cod" not found'),
        ("SELEKT 1", "syntax error"),
        ("SELECT * FROM claims", "Its tables are events, stays"),
        ("SELECT *, code::date AS date FROM events", "Conversion Error"),
        ("SELECT patient_id, code FROM events", "there is no column 'date'"),
        ("SELECT 1; SELECT 2", "one SELECT statement"),
        ("COPY events TO 'copy.csv'", "one SELECT statement"),
        ("SELECT * FROM 'patients.csv'", "disabled"),
    ],
)
def test_a_wrong_select_is_explained(stays, select, message, monkeypatch):
    monkeypatch.chdir(stays.project.folder)
    stays.population["events"]["select"] = select
    said = stays.refusal()
    assert "the `select` over" in said
    assert message in said


def test_notes_take_a_select_too(project):
    project.write("notes.csv", "id,text\n1,咳嗽\n2,腹泻\n")
    project.write("labels.csv", "id,label\n2,肠炎\n1,肺炎\n")
    layout = {
        "tables": {"labels": "labels.csv"},
        "select": "FROM records LEFT JOIN labels USING (id)",
    }
    corpus = project.build(tiny_notes_study(**layout))["p"]["corpus"]
    assert rows(corpus, "text", "label") == [("咳嗽", "肺炎"), ("腹泻", "肠炎")]
