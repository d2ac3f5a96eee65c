"""Notes in every format, and records that sit in one cell."""

import csv
import io
import json

import openpyxl
import pandas as pd
import pyarrow as pa
import pytest

from pipeline_lib.readers import json_lines, worksheets
from pipeline_lib.sources.notes.record_text import age_word, text_and_outline
from pipeline_lib.terminology.labels import first_diagnosis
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
        "咳嗽 诊断：肺炎",
        "咳嗽诊断结果:肺炎",
        "诊断：肺炎。咳嗽",
        "诊断：1.肺炎。\n2.贫血。咳嗽",
        "咳嗽 入院诊断 肺炎",
        "咳嗽 印象：肺炎",
        "咳嗽 临床诊断为：肺炎",
        "咳嗽 Diagnosis: 肺炎",
        "主訴：咳嗽\n初步診斷︰肺炎\n處理：抗感染",
        "咳嗽\n三、诊断结论\n肺炎",
        "咳嗽 诊断&nbsp;&#65306;肺炎",
        "<div>咳嗽<br/><span>初步</span><span>诊断</span>：肺炎</div>",
        "<p>咳嗽</p><p><strong>诊断</strong>肺炎</p>",
        "<style>p {}</style><table><tr><td>主诉<td>咳嗽<tr><td>诊断<td>肺炎</table>",
        "&lt;p&gt;咳嗽&lt;/p&gt;&lt;h3&gt;诊断&lt;/h3&gt;肺炎",
    ],
)
def test_the_diagnosis_never_reaches_the_text(cell):
    assert text_and_outline({"text": pa.array([cell])})[0].to_pylist() == ["咳嗽"]


@pytest.mark.parametrize(
    "cell",
    ["诊断:符合2010年标准", "外院诊断:肺炎,现仍咳嗽", "b超诊断:囊肿", "wbc<4且crp>10", "确诊"],
)
def test_prose_is_not_taken_for_a_heading(cell):
    assert text_and_outline({"text": pa.array([cell])})[0].to_pylist() == [cell]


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


@pytest.mark.parametrize("age", ["0天", "5日龄", "半小时", "45 min", "生后6小時", "12h", "3週"])
def test_newborns(age):
    assert age_word(age) == "年龄新生儿"


def test_a_sign_in_html_is_no_tag():
    cell = "<p>白细胞<4，体温>38 a<b</p>"
    assert text_and_outline({"text": pa.array([cell])})[0].to_pylist() == ["白细胞<4,体温>38 a<b"]


@pytest.mark.parametrize(
    ("cell", "label"),
    [
        ("哮喘（急性）\u200b", "哮喘(急性)"),
        ("肺炎；贫血", "肺炎"),
        ("肺炎\n贫血", "肺炎"),
        ("肺炎，贫血", "肺炎"),
        ("肺炎、2型糖尿病", "肺炎"),
        ("1.肺炎2.贫血", "肺炎"),
        ("①肺炎②贫血", "肺炎"),
        ("（1）肺炎（2）贫血", "肺炎"),
        ("1.2型糖尿病 2.贫血", "2型糖尿病"),
        ("J06.900 上呼吸道感染；E86.x00 脱水", "J06.900 上呼吸道感染"),
        ("肺炎（左侧，重症）；贫血", "肺炎(左侧,重症)"),
        ("哮喘，急性发作", "哮喘,急性发作"),
        ("胃、十二指肠溃疡", "胃、十二指肠溃疡"),
        ("Diabetes, type 2", "Diabetes, type 2"),
        ("1.0", "1.0"),
    ],
)
def test_a_cell_gives_its_first_diagnosis_in_one_form(cell, label):
    assert first_diagnosis(cell) == label


def test_a_label_under_a_traditional_or_variant_heading(project):
    cells = ["主訴：咳嗽\n診斷：肺炎", "<p>腹泻</p><p>诊断结果：肠炎；脱水</p>"]
    project.write("notes.csv", as_csv([["id", "病历"], *enumerate(cells)]))
    found = corpus(project, record="病历", label="诊断", sections=None)
    assert found == [("0", "肺炎", "咳嗽"), ("1", "肠炎", "腹泻")]


def test_minus_one_as_the_commonest_label_gets_a_question(project):
    labels = ["-1", "-1", "甲", "乙"]
    lines = [[n, labels[n % 4], f"{['咳嗽', '腹泻'][n % 2]}{n}天"] for n in range(120)]
    project.write("notes.csv", as_csv([["id", "label", "text"], *lines]))
    for command in ("check", "run"):
        said = project.refusal(command, project.study(tiny_notes_study()))
        assert "Does it mean that a record has no label?" in said
    for answer in (None, "-1"):
        assert project.json("check", project.study(tiny_notes_study(label_map={"-1": answer})))


def test_no_model_is_promoted_where_most_texts_name_their_label(project):
    labels = ["肺炎（重症）", "肠炎"]
    lines = [[n, labels[n % 2], f"不适{n}天，考虑{labels[n % 2][:2]}"] for n in range(120)]
    project.write("notes.csv", as_csv([["id", "label", "text"], *lines]))
    settings = tiny_notes_study(label_map={"肺炎（重症）": "a", "肠炎": "b"}) | {"models": "ngram"}
    result = project.json("run", project.study(settings))
    [failed] = [check["reason"] for check in result["promotion"]["checks"] if not check["passed"]]
    assert (result["alias"], failed[:39]) == (
        "challenger",
        "100% of the texts name their own label,",
    )


def test_limits_are_stated_and_refused(project, monkeypatch):
    def refusal(name):
        return project.refusal("check", project.study(tiny_notes_study(records=name, **COLUMNS)))

    project.write("notes.csv", as_csv([HEADER, LINES[0], [2, 3, "咳" * 100_001, "", ""]]))
    assert "row 3: '主诉' is longer than the limit of 100,000" in refusal("notes.csv")
    project.write("notes.jsonl", "x" * (json_lines.MAX_LINE + 1))
    assert "line 1 is longer than the limit of 16 MiB" in refusal("notes.jsonl")
    write_workbook(project.folder / "notes.xlsx")
    monkeypatch.setattr(worksheets, "MAX_UNPACKED", 1000)
    assert "Save it as CSV" in refusal("notes.xlsx")
    assert "1 MiB at most" in project.refusal("check", project.write("big.yaml", "#" * 2**21))
