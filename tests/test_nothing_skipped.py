"""Every file, worksheet and table is read or named, and no dropped row hides an outcome."""

import gzip
import io
import json
import re
import zipfile
from pathlib import Path
from zipfile import ZipFile

import openpyxl
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake

from pipeline_lib.readers.columns import ColumnSpec
from pipeline_lib.readers.formats import read_columns
from tests.helpers import case, members_and_cases, rows


def as_table(text):
    return pyarrow.csv.read_csv(io.BytesIO(text.encode()))


def zipped(members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, member in members.items():
            archive.writestr(name, member)
    return content.getvalue()


@pytest.mark.parametrize(
    "name", ["README.csv", "license_holders.txt", "_2018.csv", "_year=2018/a.csv", "Thumbs.csv"]
)
def test_data_is_read_whatever_it_is_called(export, name):
    export.write("events/all.csv", export.care)
    export.write(f"events/{name}", export.onsets)
    assert export.cohort() == (12, 4)


def test_what_is_not_data_is_named(export):
    names = [
        "README.txt",
        "LICENSE",
        "codebook.pdf",
        "readme.csv",
        "_manifest.json",
        "_SUCCESS",
        "._all.csv",
        "_temporary/0/a.csv",
    ]
    for name in names:
        export.write(f"events/{name}", "Not a table.\n")
    (export.project.folder / "events/loop").symlink_to(export.project.folder / "events")
    names = [name.partition("/")[0] for name in [*names, "loop"]]
    assert all(name in export.log() for name in names)
    assert {Path(file).name for file in export.check()["sources"]["events"]["left_out"]} == {*names}


def test_a_file_that_a_glob_nearly_matches_is_named(export):
    export.write("events/JUNE.CSV", export.onsets)
    export.write("events/july.csv.gz", gzip.compress(export.onsets.encode()))
    export.population["events"]["path"] = "events/*.csv"
    assert "left out (nearly matches *.csv): JUNE.CSV, july.csv.gz" in export.log()


@pytest.mark.parametrize("path", ["events", "events/*.csv", "events/june.csv"])
def test_a_dangling_link_stops_the_build(export, path):
    (export.project.folder / "events/june.csv").symlink_to("gone.csv")
    export.population["events"]["path"] = path
    assert "june.csv is a link to gone.csv" in export.refusal()


@pytest.mark.parametrize("name", ["june.sas7bdat", "june.xls", "000000_0", "june.tar.gz"])
def test_data_that_cannot_be_read_stops_the_build(export, name):
    export.write(f"events/{name}", "?")
    assert name in export.refusal()


def test_zip_files_are_folders(export):
    parquet = io.BytesIO()
    pq.write_table(as_table(export.onsets), parquet)
    members = {
        "out/patients.csv": export.patients,
        "out/claims/a.csv.gz": gzip.compress(export.care.encode()),
        "out\\claims\\b.parquet": parquet.getvalue(),
        "out/claims/readme.txt": "Two files.",
        "__MACOSX/out/._patients.csv": "",
    }
    export.write("all.zip", zipped(members))
    export.population["patients"] = "all.zip/out/patients.csv"
    for path in ["all.zip/out/claims", "*.zip/*/claims/?.*"]:
        export.population["events"]["path"] = path
        assert export.cohort() == (12, 4)
    export.write("all.zip", zipped(members | {"out/claims/c.dbf": "?"}))
    assert "all.zip/out/claims/c.dbf: cannot read" in export.refusal()
    export.write("all.zip", zipped(members)[:-30])
    assert "all.zip cannot be read as a zip file" in export.refusal()


@pytest.mark.parametrize(
    ("name", "folder"), [("omop_source_icd10cn", "cdm"), ("fhir_date_on_encounter", "export")]
)
def test_a_zipped_export(project, name, folder):
    study = case(project, name)
    members = {f"v1/{file.name}": file.read_bytes() for file in (project.folder / folder).iterdir()}
    project.write("export.zip", zipped(members))
    study["populations"]["site"]["path"] = "export.zip"
    assert members_and_cases(project.build(study)["site"]) == (12, 4)


def test_omop_tables_are_read_under_any_name_or_named(project):
    study = case(project, "omop_source_icd10cn")
    file = project.folder / "cdm/condition_occurrence.csv"
    header, *lines = file.read_text().splitlines(keepends=True)
    file.write_text(header + "".join(line for line in lines if "I50" not in line))
    project.write("cdm/cdm.condition_occurrence (1).csv", header + "".join(lines))
    project.write("cdm/condition_occurrence_ext.csv", "condition_occurrence_id,src_id\n1,a\n")
    project.write("cdm/specimen.csv", "person_id\n1\n")
    assert members_and_cases(project.build(study)["site"]) == (12, 4)
    log = project.call("build", project.study(study)).err
    assert "(not a table that is read): condition_occurrence_ext.csv, specimen.csv" in log


def workbook(export, **sheets):
    book = openpyxl.Workbook()
    for title, text in sheets.items():
        sheet = book.create_sheet(title)
        for line in text.splitlines():
            sheet.append(line.split(","))
    export.population["events"]["path"] = "book.xlsx"
    book.save(export.project.folder / "book.xlsx")
    return book


def test_worksheets_are_read_or_named(export):
    legend = "code,meaning,rows\nI10,Hypertension,72\nI50.9,Heart failure,12"
    sheets = {"cover": "Exported on,2020-01-05", "people": export.patients, "legend": legend}
    workbook(export, care=export.care, onsets=export.onsets, **sheets)
    export.population["patients"] = "book.xlsx"
    assert export.cohort() == (12, 4)
    assert all(f"worksheet {title}" in export.log() for title in ("cover", "legend"))


@pytest.mark.parametrize("header", ["", "member,day,dx\n", "patient_id,date,dx\n"])
def test_a_worksheet_of_records_without_the_header_stops_the_build(export, header):
    workbook(export, care=export.everything, more=header + export.onsets.partition("\n")[2])
    assert "the worksheet 'more' looks like data" in export.refusal()
    export.population["events"]["worksheets"] = "care"
    assert export.cohort() == (12, 4)
    assert "left out (not among `worksheets`)" in export.log()


def test_each_worksheet_is_judged_alone(export):
    workbook(export, care=export.care, more=export.onsets.replace("2018-", "H1 "))
    assert "book.xlsx, worksheet more, row 2: unreadable date" in export.refusal()


def test_a_merged_cell_stands_in_each_of_its_rows(export):
    book = workbook(export, care=export.care, onsets=export.onsets)
    for first in (2, 5, 8, 11):
        book["onsets"].merge_cells(f"A{first}:A{first + 2}")
    book.save(export.project.folder / "book.xlsx")
    assert export.cohort() == (12, 4)


def test_number_formats_and_merges_keep_their_places_on_a_sheet_with_margins(tmp_path):
    book = openpyxl.Workbook()
    sheet = book.active
    sheet["C2"], sheet["D2"], sheet["C4"], sheet["D4"], sheet["D5"] = "id", "code", 7, 250, 250
    sheet["C4"].number_format, sheet["D5"].number_format = "000", "0.00"
    sheet["D4"].number_format = "0.0"
    sheet["A3"].number_format = sheet["H4"].number_format = "0.0"  # and nothing in them
    sheet.merge_cells("C4:C5")
    sheet.merge_cells("A7:A9")
    book.save(tmp_path / "placed.xlsx")
    expected = [{"id": "007", "code": "250.0"}, {"id": "007", "code": "250.00"}]
    wanted = ColumnSpec({"id": "id", "code": "code"})
    assert read_columns([tmp_path / "placed.xlsx"], wanted, "utf-8").to_pylist() == expected

    # A cell may leave out its place if it follows the one before.
    with ZipFile(tmp_path / "placed.xlsx") as old, ZipFile(tmp_path / "next.xlsx", "w") as new:
        for name in old.namelist():
            new.writestr(name, re.sub(rb'<c r="D[24]"', b"<c", old.read(name)))
    assert read_columns([tmp_path / "next.xlsx"], wanted, "utf-8").to_pylist() == expected


def test_a_stray_cell_far_out_is_refused_before_it_fills_the_memory(export):
    book = workbook(export, care=export.everything)
    book["care"]["XFD1048576"] = "x"
    book.save(export.project.folder / "book.xlsx")
    assert "the worksheet 'care' reaches too far" in export.refusal()


def test_a_delta_table_gives_its_current_rows(export):
    folder = export.project.folder / "lake"
    mistakes = export.onsets.replace("p01", "p11").partition("\n")[2]
    write_deltalake(folder, as_table(export.everything + mistakes), partition_by=["code"])
    export.population["events"]["path"] = "lake"
    assert export.cohort() == (12, 5)
    DeltaTable(folder).delete("patient_id = 'p11' AND code = 'I50.9'")
    assert export.cohort() == (12, 4)
    for past_the_log in ["lake/**/*.parquet", "lake/code=I10", "lake/code=*/*"]:
        export.population["events"]["path"] = past_the_log
        assert "lake is a Delta table" in export.refusal()
    export.population["events"]["path"] = "lake"
    write_deltalake(folder, as_table(export.onsets), mode="append")
    for file in folder.glob("code=I10/*"):
        file.unlink()
    outcome = export.project.call("build", export.file)
    assert (outcome.status, "lake/_delta_log cannot be read" in outcome.err) == (2, True)


@pytest.mark.parametrize("path", ["lake", "lake/data", "lake/data/*.parquet"])
@pytest.mark.parametrize(
    ("log", "kind"), [("metadata/v1.metadata.json", "Iceberg"), ("data/.hoodie/a", "Hudi")]
)
def test_other_table_formats_are_refused(export, path, log, kind):
    pq.write_table(as_table(export.everything), export.write("lake/data/0.parquet", ""))
    export.write(f"lake/{log}", "{}")
    export.population["events"]["path"] = path
    assert kind in export.refusal()


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("", (11, 4)),
        ("last spring", (11, 4)),
        ("9999-12-31", (11, 4)),
        ("2014", (11, 4)),
        ("2015年11月", (11, 4)),
        ("2018-02", (11, 4)),  # in the buffer
        ("2019", (11, 4)),  # before or after the window's end
        ("2018-07", (12, 5)),
        ("2019-11", (12, 4)),
    ],
)
def test_an_outcome_without_a_day_never_looks_like_health(export, written, expected):
    export.study["outcome"]["confirm"] = {"encounters": 1}
    export.write("events/all.csv", export.everything + f"p12,{written},I50.9\np11,{written},I10\n")
    assert export.cohort() == expected


@pytest.mark.parametrize(("role", "design"), [("external", "case_control"), ("scoring", None)])
def test_an_undated_outcome_is_no_control_and_is_not_scored(export, role, design):
    later = "".join(f"p{number},2019-01-10,I10\n" for number in (11, 12))
    export.write("events/all.csv", f"{export.everything}{later}p12,,I50.9\n")
    export.study["design"]["type"] = design
    export.study["eligibility"] = {"min_encounters": 1}
    export.study["populations"]["other"] = export.population | {"role": role}
    cohort = Path(export.project.build(export.study)["other"]["cohort"])
    reasons = dict(rows(cohort.with_name("candidates"), "patient_id", "excluded"))
    assert (reasons["p11"], reasons["p12"]) == (None, "an outcome code without a usable date")


@pytest.mark.parametrize(
    "line",
    [
        ",2015-01-01,I50.9",
        "p12,2015-01-01,I10,I50.9",
        "p12,2015-01-01,I50.9 Heart failure",
        "p12,2015-01-01,ICD10:I11.0",
    ],
)
def test_no_other_fault_may_cost_an_outcome(export, line):
    export.write("events/all.csv", f"{export.everything}{line}\n")
    for command in ("check", "build"):
        assert "the outcome's code I" in export.refusal(command)
    export.write(
        "events/all.csv", export.everything + line.replace("I50", "J45").replace("I11", "J45")
    )
    assert export.cohort() == (12, 4)


def test_a_broken_json_line_may_not_cost_an_outcome(export):
    lines = [json.dumps(row, default=str) for row in as_table(export.everything).to_pylist()]
    cut = '{"patient_id": "p12", "code": "I50.9", "da'
    export.write("events/more.jsonl", "\n".join([*lines, cut]))
    assert "more.jsonl, row 85 holds the outcome's code I50.9" in export.refusal()


def test_a_bad_cell_does_not_take_the_other_codes_of_its_row(export):
    table = as_table(export.everything)
    remarks = ["see the letter" if at == 83 else None for at in range(84)]
    pq.write_table(table.append_column("code2", pa.array(remarks)), export.write("a.parquet", ""))
    export.population["events"] = {"path": "a.parquet", "codes": {"ICD10CM": "code*"}}
    assert export.cohort() == (12, 4)
    assert "dropped 1 free text among the codes" in export.log()
