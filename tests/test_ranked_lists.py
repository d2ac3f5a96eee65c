"""`score --top`, workbooks, and what an explanation says."""

import re
from datetime import date, datetime
from pathlib import Path
from unicodedata import normalize

import openpyxl
import pandas as pd
import pyarrow as pa
import pytest

import cohortline
from pipeline_lib.runtime.workspace import Workspace
from pipeline_lib.workflow import output
from tests.helpers import SECTIONS, Project, notes_study, onset_study


@pytest.fixture(scope="module")
def trained(tmp_path_factory, simulated):
    project = Project(tmp_path_factory.mktemp("ranked"))
    words = project.write("words.csv", "system,code,description\nICD10CM,R60.0,Swollen ankles\n")
    project.settings = onset_study(
        simulated, features={"min_count": 10, "descriptions": str(words)}
    )
    project.file = project.study(project.settings)
    project.json("run", project.file)
    project.scoring = ["score", project.file, "--population", "p2"]
    project.json(*project.scoring, "--reasons", 3, "--out", project.folder / "all.parquet")
    project.everyone = pd.read_parquet(project.folder / "all.parquet")
    return project


def test_the_list_is_the_head_of_everyones_scores(trained, monkeypatch):
    monkeypatch.setattr("pipeline_lib.runtime.engines.sail.SailEngine.MAX_GATHERED", 300)
    summary = trained.json(
        *trained.scoring, "--top", 40, "--out", out := trained.folder / "top.csv"
    )
    top = pd.read_csv(out)
    expected = trained.everyone.sort_values(["risk", "patient_id"], ascending=[False, True])[:40]
    assert top["rank"].tolist() == list(range(1, 41))
    assert top.patient_id.tolist() == expected.patient_id.tolist()
    assert top.reasons.tolist() == expected.reasons.tolist()
    assert top.risk.tolist() == pytest.approx(expected.risk.tolist())
    assert set(zip(top.horizon, top.window_start, top.window_end, strict=True)) == {
        ("3 to 15 months", "2019-04-01", "2020-03-31")
    }
    assert summary["scored"] == len(trained.everyone)


def test_a_list_may_be_longer_than_the_population(trained):
    study = cohortline.load(trained.file, workspace=trained.workspace)
    top = study.score("p2", top=10**6, reasons=0)
    assert len(top) == len(trained.everyone) and "reasons" not in top
    assert top.risk.is_monotonic_decreasing
    assert trained.call(*trained.scoring, "--top", 0).status == 2


def test_reasons_have_dates_and_the_users_words(trained):
    reasons = trained.everyone.reasons.str.split("; ").explode()
    coded = reasons[reasons.str.contains(":")]
    assert coded.str.contains(r"\d{4}-\d\d-\d\d").all()
    assert coded.str.contains("[R60.0 Swollen ankles, ", regex=False).any()
    assert (reasons == "").any()  # some have nothing but noise to show


def test_without_out_the_scores_and_the_list_are_published(trained):
    study = trained.study(trained.settings | {"scoring": {"top": 5}}, "top.yaml")
    summary = trained.json("score", study, "--population", "p2")
    assert summary["out"] == str(trained.workspace / "scores/onset/p2/2019-01-01-v1.parquet")
    assert len(pd.read_parquet(summary["out"])) == len(trained.everyone)
    book = openpyxl.load_workbook(summary["ranked_list"])
    header, first, *others = book["Scores"].values
    row = dict(zip(header, first, strict=True))
    assert (len(others), row["rank"], row["window_end"]) == (4, 1, datetime(2020, 3, 31))
    assert row["risk"] == pytest.approx(trained.everyone.risk.max())
    assert row["reasons"].count("\n") == 2
    assert "3 to 15 months" in "".join(line for (line,) in book["About"].values)


def test_a_workbook_keeps_text_as_text(project):
    ids = ["=1+1", "{=1+1}", "007", "http://127.0.0.1/x", "@a", "哮喘"]
    table = pa.table({"id": ids, "as_of": [date(2020, 1, 1)] * 6, "label_3": pa.nulls(6, "str")})
    out = project.folder / "out.xlsx"
    output.publish([table], table.schema, out, Workspace(project.workspace), ["=2+2"])
    book = openpyxl.load_workbook(out)
    cells = [*book["Scores"]["A"][1:], book["About"]["A1"]]
    assert [(c.value, c.data_type, c.hyperlink) for c in cells] == [
        (text, "s", None) for text in [*ids, "=2+2"]
    ]


def test_too_many_rows_for_a_worksheet_are_refused(trained, monkeypatch):
    monkeypatch.setattr(output, "MAX_ROWS", 100)
    assert "--top" in trained.refusal(*trained.scoring, "--out", trained.folder / "all.xlsx")


def test_an_explanation_has_the_period_the_typical_and_what_speaks_against(trained):
    young = trained.everyone.set_index("patient_id").risk.idxmin()
    found = trained.json("explain", trained.file, "--population", "p2", "--id", young)
    assert found["median_risk"] == pytest.approx(trained.everyone.risk.median(), rel=1e-4)
    assert found["against"] and all(factor <= 1 / 1.2 for factor in found["against"].values())
    assert all(factor >= 1.2 for factor in found["reasons"].values())
    page = Path(found["page"]).read_text("utf-8")
    assert "from 2019-04-01 to 2020-03-31" in page and "records from 2018-01-01" in page
    assert re.search(
        r"What speaks against.*<td>age \d+</td><td>0\.\d\d</td><td>age \d+", page, re.S
    )


@pytest.mark.parametrize("in_one_cell", [False, True])
def test_a_note_keeps_its_sections(project, simulated, in_one_cell):
    settings, notes = notes_study(simulated), pd.read_csv(simulated / "notes/clinic.csv", dtype=str)
    headings = SECTIONS
    del settings["populations"]["other"]
    if in_one_cell:
        notes["text"] = "主诉：" + notes.chief_complaint + "\n现病史：" + notes.present_history
        notes.to_csv(project.folder / "notes.csv", index=False)
        clinic = {"role": "development", "records": "notes.csv", "record": "text"}
        settings["populations"]["clinic"], headings = clinic, ["主诉", "现病史"]
    study = cohortline.load(project.study(settings), workspace=project.workspace)
    study.run()
    top = study.score(top=3)
    assert top.probability.is_monotonic_decreasing and top.reasons.str.len().all()
    page = re.sub("</?mark[^>]*>", "", Path(study.explain(top.id[0])["page"]).read_text("utf-8"))
    shown = dict(re.findall(r"<dt>(.*?)</dt>\s*<dd>(.*?)</dd>", page, re.S))
    assert list(shown) == headings
    complaint = notes.set_index("id").chief_complaint[top.id[0]]
    assert shown[headings[0 if in_one_cell else 2]].strip() == normalize("NFKC", complaint).lower()
