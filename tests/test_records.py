"""Notes in every format, and records that sit in one cell."""

import csv
import io
import json

import openpyxl
import pandas as pd
import pyarrow as pa
import pytest

from pipeline_lib.sources import json_files, workbook
from pipeline_lib.sources.record_text import age_word, record_text
from tests.helpers import rows, tiny_notes_study

HEADER = ["编号", "年龄", "主诉", "现病史", "诊断"]
LINES = [
    [1, "3岁5个月", "咳嗽3天", "夜间加重，\n无发热", "支气管炎"],
    [20, 8, "腹泻", None, "肠炎"],
]
CORPUS = [
    ("1", "支气管炎", "年龄3至5岁 咳嗽3天 夜间加重, 无发热"),
    ("20", "肠炎", "年龄6至9岁 腹泻"),
]
COLUMNS = {"id": "编号", "label": "诊断", "sections": HEADER[1:4]}


def as_csv(lines):
    text = io.StringIO()
    csv.writer(text).writerows(lines)
    return text.getvalue()


def corpus(project, **population):
    return rows(project.build(tiny_notes_study(**population))["p"]["corpus"], "id", "label", "text")


def write_workbook(path):
    book = openpyxl.Workbook()
    book.active.append(["说明"])
    for name, order in [("一月", 1), ("二月", -1)]:
        sheet = book.create_sheet(name)
        for line in [["门诊病历"], [], HEADER[::order], [], LINES[order < 0][::order]]:
            sheet.append(line)
    book.save(path)


def write_json_lines(path):
    records = [{k: v for k, v in zip(HEADER, line, strict=True) if v} for line in LINES[::-1]]
    path.write_text("\n\n".join(map(json.dumps, records)), "utf-8-sig")


WRITERS = {
    "notes.csv": lambda path: path.write_bytes(as_csv([HEADER, *LINES]).encode()),
    "notes.xlsx": write_workbook,
    "notes.jsonl": write_json_lines,
    "notes.parquet": lambda path: (
        pd.DataFrame(LINES, columns=HEADER).astype({"年龄": str}).to_parquet(path)
    ),
}


@pytest.mark.parametrize("name", WRITERS)
def test_formats(project, name):
    WRITERS[name](project.folder / name)
    assert corpus(project, records=name, **COLUMNS) == CORPUS


CELLS = [
    "年龄：3岁\n主诉：咳嗽3天\n现病史：夜间加重，\n无发热\n初步诊断：1.支气管炎 2.贫血\n处理：雾化",
    "【初步诊断】肠炎【年龄】8岁【主  诉】腹泻",
]


@pytest.mark.parametrize("sections", [None, ["年龄", "主诉", "现病史"]])
def test_a_record_in_one_cell_gives_what_columns_give(project, sections):
    project.write("notes.csv", as_csv([["id", "病历"], [1, CELLS[0]], [20, CELLS[1]]]))
    assert corpus(project, record="病历", label="初步诊断", sections=sections) == CORPUS


@pytest.mark.parametrize(
    "cell",
    [
        "主诉:咳嗽 初步诊断:肺炎",
        "咳嗽初步诊断：肺炎",
        "主诉\r\n咳嗽\r\n诊断\r\n肺炎\r\n",
        "主诉：咳嗽_x000D_诊断：肺炎",
        "[主诉] 咳嗽 [入院诊断]：肺炎\n治疗意见：按肺炎治疗",
        "诊断（西医）：肺炎\n主诉：咳嗽",
        "主诉：咳嗽 初 步 诊 断：肺炎",
    ],
)
def test_the_diagnosis_never_reaches_the_text(cell):
    assert record_text({"text": pa.array([cell])}).to_pylist() == ["咳嗽"]


@pytest.mark.parametrize("cell", ["诊断:符合2010年标准", "外院诊断:肺炎,现仍咳嗽"])
def test_prose_is_not_taken_for_a_heading(cell):
    assert record_text({"text": pa.array([cell])}).to_pylist() == [cell]


def test_a_diagnosis_column_cannot_be_a_section(project):
    study = project.study(tiny_notes_study(sections=["text", "入院诊断"]))
    assert "holds the answer" in project.refusal("check", study)


def test_records_without_ids_go_by_file_and_row(project):
    project.write("notes.csv", "text,label\n咳嗽,甲\n\n腹泻,乙\n")
    assert corpus(project) == [("notes.csv:2", "甲", "咳嗽"), ("notes.csv:4", "乙", "腹泻")]
    assert "no column 'id'" in project.refusal("check", project.study(tiny_notes_study(id="id")))


def test_ages_become_words():
    written = ["20天", "5个月", "18 months", "2周岁", "20+", "570+", "-1"]
    words = ["年龄新生儿", "年龄0至0岁", "年龄1至2岁", "年龄1至2岁", "年龄20至29岁", None, None]
    assert list(map(age_word, written)) == words


def test_limits_are_stated_and_refused(project, monkeypatch):
    def refusal(name):
        return project.refusal("check", project.study(tiny_notes_study(records=name, **COLUMNS)))

    project.write("notes.csv", as_csv([HEADER, LINES[0], [2, 3, "咳" * 100_001, "", ""]]))
    assert "row 3: '主诉' is longer than the limit of 100,000" in refusal("notes.csv")
    project.write("notes.jsonl", "x" * (json_files.MAX_LINE + 1))
    assert "line 1 is longer than the limit of 16 MiB" in refusal("notes.jsonl")
    write_workbook(project.folder / "notes.xlsx")
    monkeypatch.setattr(workbook, "MAX_UNPACKED", 1000)
    assert "Save it as CSV" in refusal("notes.xlsx")
    assert "1 MiB at most" in project.refusal("check", project.write("big.yaml", "#" * 2**21))
