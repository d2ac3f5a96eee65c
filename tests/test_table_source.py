"""Files as people save them give the same tables as clean ones, or a message."""

import gzip
from datetime import UTC, datetime

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pipeline_lib.readers.delimited import DelimitedReader
from tests.helpers import rows, tiny_onset_study

PATIENTS = """\
patient_id,birth_date,sex,race,death_date
007,1960-01-31,F,white,
7,1955-12-01,M,black,2018-02-03
"""
EVENTS = """\
patient_id,date,system,code
007,2016-03-05,ICD10CM,E11.9
007,2017-06-25,ICD10CM,I50.9
7,2016-12-31,ICD9CM,011.7
7,2016-03-05,ICD9CM,117
"""
NO_DETAILS = (None,) * 5
CLEAN_EVENTS = [
    ("007", "2016-03-05", "ICD10CM", "E119", *NO_DETAILS),
    ("007", "2017-06-25", "ICD10CM", "I509", *NO_DETAILS),
    ("7", "2016-03-05", "ICD9CM", "117", *NO_DETAILS),
    ("7", "2016-12-31", "ICD9CM", "0117", *NO_DETAILS),
]
CLEAN_PATIENTS = [
    ("007", "1960-01-31", "female", "white", None),
    ("7", "1955-12-01", "male", "black", "2018-02-03"),
]


@pytest.fixture(autouse=True)
def clean_files(project):
    project.write("patients.csv", PATIENTS)
    project.write("events.csv", EVENTS)


def build(project, **population):
    return project.build(tiny_onset_study(**population))["p"]


def refusal(project, **population):
    return project.refusal("build", project.study(tiny_onset_study(**population)))


def each_line(text, change):
    return "".join(change(line) + "\n" for line in text.splitlines())


LAYOUTS = {
    "clean": lambda text: text,
    "bom and crlf": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "semicolons": lambda text: text.replace(",", ";"),
    "tabs": lambda text: text.replace(",", "\t"),
    "spaces": lambda text: text.replace(",", " , "),
    "quoted": lambda text: each_line(text, lambda line: '"' + line.replace(",", '","') + '"'),
    "headers retyped": lambda text: text.replace("patient_id", "Patient ID").replace(
        "date", "DATE"
    ),
    "title": lambda text: "Export of 3 May, by ward\n\n" + text,
    "blank rows": lambda text: text.replace("\n", "\n\n,,,\n"),
    "no last newline": lambda text: text.rstrip(),
    "short rows": lambda text: each_line(text, lambda line: line.rstrip(",")),
    "trailing commas": lambda text: text.replace("\n", ",\n").replace(",\n", "\n", 1),
    "columns reversed": lambda text: each_line(text, lambda line: ",".join(line.split(",")[::-1])),
    "header repeated": lambda text: text + text.splitlines()[0],
    "ids as floats": lambda text: text.replace("\n7,", "\n7.0,"),
    "NULL": lambda text: text.replace(",\n", ",NULL\n"),
    "codes retyped": lambda text: text.replace("I50.9", '"i509 "').replace("011.7", "11.7"),
    "sex in words": lambda text: text.replace(",F,", ",女,").replace(",M,", ",1,"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(project, layout):
    project.write("patients.csv", LAYOUTS[layout](PATIENTS))
    project.write("events.csv", LAYOUTS[layout](EVENTS))
    tables = build(project)
    assert rows(tables["events"]) == CLEAN_EVENTS
    assert rows(tables["patients"]) == CLEAN_PATIENTS


@pytest.mark.parametrize(
    "written",
    [
        "2016/3/5",
        "20160305",
        "2016年3月5日",
        "2016-03-05T23:30:00-05:00",
        "2016-03-05 00:10:00+08:00",
        "2016年3月5日 下午3:05",
        "05MAR2016",
        "5-Mar-2016",
        '"March 5, 2016"',
        "２０１６-０３-０５",
    ],
)
def test_spellings_of_a_date(project, written):
    project.write("events.csv", EVENTS.replace("2016-03-05", written))
    assert rows(build(project)["events"]) == CLEAN_EVENTS


def test_a_day_above_twelve_settles_the_order(project):
    for early, late in [("05/03/2016", "25/06/2017"), ("3/5/2016", "6/25/2017")]:
        project.write("events.csv", EVENTS.replace("2016-03-05", early).replace("2017-06-25", late))
        assert rows(build(project)["events"]) == CLEAN_EVENTS


def test_an_ambiguous_date_is_not_guessed(project):
    project.write("events.csv", EVENTS.replace("2016-03-05", "05/03/2016"))
    assert all(word in refusal(project) for word in ["events.csv", "05/03/2016", "date_format"])
    assert rows(build(project, date_format="%d/%m/%Y")["events"]) == CLEAN_EVENTS


@pytest.mark.parametrize("encoding", ["gb18030", "utf-16"])
def test_an_encoding_is_not_guessed(project, encoding):
    project.write("patients.csv", PATIENTS.replace(",F,", ",女,").replace(",M,", ",男,"), encoding)
    project.write("events.csv", EVENTS, encoding)
    assert all(word in refusal(project) for word in ["patients.csv", "`encoding`"])
    assert rows(build(project, encoding=encoding)["patients"]) == CLEAN_PATIENTS


def test_a_folder_of_unlike_files(project):
    header, *lines = EVENTS.splitlines()
    project.write("in [1]/a.csv.gz", gzip.compress(f"{header}\n{lines[0]}\n{lines[1]}".encode()))
    project.write("in [1]/deeper/b.CSV", LAYOUTS["columns reversed"](f"{header}\n{lines[2]}"))
    project.write("in [1]/empty.csv", header)
    project.write("in [1]/_SUCCESS", "")
    evening = pd.Series([pd.Timestamp("2016-03-05 23:30:00.000000001", tz="America/New_York")])
    frame = pd.DataFrame({"code": [117], "system": "ICD9CM", "date": evening, "patient_id": 7.0})
    frame.astype({"system": "category"}).to_parquet(project.folder / "in [1]/c.parquet")
    assert rows(build(project, events="in [1]")["events"]) == CLEAN_EVENTS


def test_timestamps_as_spark_writes_them(project):
    days = [datetime(2016, 3, 5, 12, tzinfo=UTC), datetime(9999, 12, 31, tzinfo=UTC)]
    table = pa.table(
        {"patient_id": ["7"] * 2, "date": days, "system": ["x"] * 2, "code": ["y"] * 2}
    )
    pq.write_table(table, project.folder / "e.parquet", use_deprecated_int96_timestamps=True)
    assert rows(build(project, events="e.parquet")["events"], "date") == [
        ("2016-03-05",),
        ("9999-12-31",),
    ]


def test_claims_with_many_code_columns(project):
    project.write(
        "claims.csv", "WHO,DAY,DX_1,DX_2,PX\n7,20160305,002.9,,00.29\n7,20160306,V700,E8801,\n"
    )
    claims = {
        "path": "claims.csv",
        "columns": {"patient_id": "WHO", "date": "DAY"},
        "codes": {"ICD9CM": "DX_*", "ICD9Proc": "PX"},
    }
    project.write("events.csv", "patient_id,date,system,code\n7,2016-03-06,ICD10CM,V700\n")
    assert rows(build(project, events=[claims, "events.csv"])["counts"], "code") == [
        ("ICD10CM:A01",),
        ("ICD10CM:V70",),  # a bus accident, where ICD-9's V70.0 is a check-up
        ("ICD10CM:W10",),
        ("ICD10CM:Z00",),
        ("ICD9Proc:00",),
    ]


def test_every_row_is_kept_or_dropped_with_its_reason_and_number(project):
    bad = "7,,ICD9CM,1\n\n7,soon,ICD9CM,1\n7,2016-01-01,ICD9CM,1,2\n,2016-01-01,ICD9CM,1\n"
    bad += "7,2016-01-01,ICD9CM,\n7,2016-01-01,NDC,3.68581E+14\n"
    project.write("events.csv", EVENTS + bad + EVENTS.partition("\n")[2])
    events = build(project)["events"]
    assert rows(events) == sorted(CLEAN_EVENTS * 2)
    assert sorted(rows(events.removesuffix("data") + "dropped", "row", "reason")) == [
        (6, "no date"),
        (7, "blank row"),
        (8, "unreadable date"),
        (9, "more cells than the header has"),
        (10, "no patient_id"),
        (11, "no code"),
        (12, "code rounded by a spreadsheet"),
    ]
    quality = project.json("check", project.folder / "study.yaml")["tiny"]["p"]["sources"]["events"]
    assert (quality["read"], quality["kept"], sum(quality["dropped"].values())) == (15, 8, 7)


def test_too_many_dropped_rows_stop_the_build(project):
    project.write(
        "events.csv", EVENTS + "7,2016-01-01,ICD9CM,1\n" * 200 + "7,42434,ICD9CM,1\n" * 30
    )
    assert "events.csv, row 206: unreadable date, as in 30 rows" in refusal(project)
    assert len(rows(build(project, max_dropped=0.2)["events"])) == 204
    assert rows(build(project, date_format="excel")["events"], "date").count(("2016-03-05",)) == 32


@pytest.mark.parametrize("cell", ["E11.9", "ICD10CM", "2016-03-05"])
def test_an_unclosed_quote_loses_no_rows_silently(project, cell):
    project.write("events.csv", EVENTS.replace(cell, f'"{cell}', 1))
    assert "events.csv, row 2: a quotation mark" in refusal(project)


def test_repeated_patients_are_merged(project):
    project.write("patients.csv", PATIENTS + "007,,,,1900-01-01\n7,1955-12-01,F,,\n")
    outcome = project.call("build", project.study(tiny_onset_study()))
    assert "patients whose rows disagree: ≤10 on sex" in outcome.err
    assert rows(build(project)["patients"])[0] == CLEAN_PATIENTS[0]


def test_sex_as_zero_and_one_needs_its_meaning(project):
    project.write("patients.csv", PATIENTS.replace(",F,", ",1,").replace(",M,", ",0,"))
    assert "values: {sex:" in refusal(project)
    meanings = {"path": "patients.csv", "values": {"sex": {0: "male", 1: "female"}}}
    assert rows(build(project, patients=meanings)["patients"]) == CLEAN_PATIENTS


def test_an_optional_column_is_not_overlooked_under_another_name(project):
    project.write("patients.csv", PATIENTS.replace("death_date", "dod"))
    assert "no column 'death_date'" in refusal(project)
    project.write("patients.csv", "patient_id,birth_date\n7,1955\n")
    assert rows(build(project)["patients"]) == [("7", "1955-01-01", None, None, None)]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("e.csv", EVENTS.replace("date", "day"), "no column 'date'. Its columns: patient_id, day"),
        ("e.csv", EVENTS.replace("system", "code,system"), "two columns called 'code'"),
        ("e.csv", "", "is empty"),
        ("e.csv", EVENTS.splitlines()[0], "has no rows"),
        ("e.parquet", EVENTS, "cannot be read"),
        ("e.csv.gz", gzip.compress(EVENTS.encode())[:-20], "cannot be read"),
        ("e.doc", EVENTS, "cannot read this kind of file"),
    ],
)
def test_an_unusable_file_is_named(project, name, content, message):
    project.write(name, content)
    for command in ("check", "build"):
        said = project.refusal(command, project.study(tiny_onset_study(events=name)))
        assert name in said
        assert message in said


def test_a_file_without_a_header_is_not_quoted_back(project):
    project.write("events.csv", EVENTS.partition("\n")[2])
    assert "2016-03-05" not in refusal(project)


def test_a_delimiter_after_each_row_is_read_by_arrow_like_any_other(export, monkeypatch):
    header, *lines = export.everything.splitlines()
    ragged, read = [], DelimitedReader._ragged_rows
    monkeypatch.setattr(
        DelimitedReader, "_ragged_rows", lambda self, rows: ragged.extend(rows) or read(self, rows)
    )
    export.write("events/all.csv", "\n".join([header, *(f"{line}," for line in lines), header]))
    assert (export.cohort(), ragged) == ((12, 4), [1, 86])
    export.write("events/all.csv", "\n".join([header, f"{lines[0]},x", *(f"{x}," for x in lines)]))
    assert "dropped 1 more cells than the header has" in export.log()
