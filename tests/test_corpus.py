import csv
import io
import random
from collections import defaultdict

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline_lib.notes.corpus import stages
from pipeline_lib.notes.corpus.dictionary import read_terms
from pipeline_lib.notes.corpus.leaks import share_naming_their_label
from pipeline_lib.notes.corpus.segment import Segmenter
from pipeline_lib.notes.corpus.stages import write_segmented
from pipeline_lib.notes.features.examples import groups_of
from tests.helpers import rows, tiny_notes_study


def as_csv(header, lines):
    text = io.StringIO()
    csv.writer(text).writerows([header, *lines])
    return text.getvalue()


def cut(text, terms, library="rjieba"):
    return Segmenter(terms, library).cut_all(pa.array([text]))[0].as_py()


def test_sections_are_joined_and_normalised(project):
    lines = [
        ["1", "甲", "咳嗽３天_x000D_\n发热", "ＣＴ，正常"],
        ["2", "", "", "头痛"],
        ["3", "乙", " ", ""],
    ]
    project.write("notes.csv", as_csv(["编号", "诊断", "主诉", "检查"], lines), "gb18030")
    study = tiny_notes_study(id="编号", label="诊断", sections=["主诉", "检查"], encoding="gb18030")
    assert rows(project.build(study)["p"]["corpus"], "id", "label", "tokens") == [
        ("1", "甲", ["咳嗽", "3", "天", "发热", "ct", ",", "正常"]),
        ("2", None, ["头痛"]),
    ]


def test_the_label_cannot_be_a_section(project):
    study = project.study(tiny_notes_study(sections=["text", "Label"]))
    assert "cannot be one of the sections" in project.refusal("check", study)


def test_a_dictionary_may_be_a_plain_list_or_carry_counts(project):
    lines = ["β细胞\t120", "# a comment", "", "糖类抗原19-9", "Ｃ反应蛋白 30 n", "咳嗽变异性哮喘 5"]
    text = "\ufeff" + "\r\n".join(lines)
    terms = read_terms([str(project.write("terms.txt", text))])
    assert terms == ["c反应蛋白", "β细胞", "咳嗽变异性哮喘", "糖类抗原19-9"]


@pytest.mark.parametrize("term", ["胰岛β细胞", "糖类抗原19-9", "超敏c反应蛋白", "咳嗽变异性哮喘"])
@pytest.mark.parametrize("library", ["rjieba", "jieba"])
def test_a_term_is_kept_whole_and_only_for_its_own_study(term, library):
    text = f"查见{term}明显异常"
    with_term, without = cut(text, [term], library), cut(text, [], library)
    assert term in with_term
    assert term not in without
    assert "".join(with_term) == text


def test_a_latin_term_is_not_cut_out_of_a_word():
    assert cut("doctor做ct了", ["ct"]) == ["doctor", "做", "ct", "了"]


@pytest.mark.parametrize("library", ["rjieba", "jieba"])
def test_texts_cut_together_are_cut_as_each_is_alone(library):
    segmenter = Segmenter(["ct", "胰岛β细胞", "雾化吸入"], library)
    bits = st.sampled_from([*"咳嗽天雾化吸入蒲蓝 ,.-%3a😀", "ct", "胰岛β细胞", "38.5°c", "性别男"])

    def alone(text):
        parts = enumerate(segmenter.whole.split(text))
        tokens = [
            t for at, part in parts for t in ([part] if at % 2 else segmenter.jieba.cut(part))
        ]
        return [token for token in tokens if token != " "]

    @given(
        st.lists(st.lists(bits).map(lambda chosen: " ".join("".join(chosen).split()) or "a")),
        st.sampled_from([1, 70]),
    )
    def check(texts, copies):
        together = segmenter.cut_all(pa.array(texts * copies, pa.string()))
        assert together.to_pylist() == [alone(text) for text in texts] * copies

    check()


def test_a_dictionary_reaches_every_worker_process(project, engine, monkeypatch):
    monkeypatch.setattr(stages, "FEW_RECORDS", 0)
    columns = ["'1' id", "'x' label", "'train' split", "'p' patient", "'胰岛β细胞功能' text"]
    records = engine.spark.range(0, 64, 1, 16).selectExpr(*columns, "'7 text' outline")
    for terms, whole in [(["胰岛β细胞"], True), ([], False)]:
        write_segmented(engine, records, terms, "rjieba", folder := project.folder / str(whole))
        assert len(list(folder.iterdir())) > 1
        assert ["胰岛β细胞" in tokens for (tokens,) in rows(folder, "tokens")] == [whole] * 64


@pytest.mark.parametrize("patient", [None, "patient"])
def test_no_text_and_no_patient_stands_in_two_splits(project, patient):
    lines = [[n, "甲", f"p{n % 150}", f"咳嗽{n % 220}天" + " " * (n % 2)] for n in range(400)]
    project.write("notes.csv", as_csv(["id", "label", "patient", "text"], lines))
    corpus = project.build(tiny_notes_study(patient=patient))["p"]["corpus"]
    for column in filter(None, ["text", patient]):
        splits = defaultdict(set)
        for key, split in rows(corpus, column, "split"):
            splits[key].add(split)
        assert {len(each) for each in splits.values()} == {1}
    assert len(set(rows(corpus, "text"))) == 220
    assert len(set(rows(corpus, "split"))) == 3


def test_as_of_hides_later_records(project):
    project.write("notes.csv", "id,label,day,text\n1,a,2018-01-31,咳嗽\n2,a,2018-02-01,发热\n")
    corpus = project.build(tiny_notes_study(date="day"), "--as-of", "2018-02-01")["p"]["corpus"]
    assert rows(corpus, "id") == [("1",)]


def test_doses_temperatures_and_mixed_script_stay_whole():
    kept = [
        "39.5°c",
        "0.25g",
        "5-10mg/kg",
        "120/80mmhg",
        "38度",
        "b超",
        "β细胞",
        "维生素b12",
        "年龄3至5岁",
    ]
    assert set(kept) < set(cut("见".join(kept), []))


def test_a_dictionary_is_mined_reviewed_and_handed_back(project):
    rng, filler = random.Random(0), [chr(0x4E60 + 7 * n) for n in range(400)]

    def note(*terms):
        return "".join(part for term in terms for part in [*rng.choices(filler, k=25), term])

    lines = [[n, "甲", n, note("蒙脱石散", "茵栀黄" if n % 2 else "")] for n in range(60)]
    lines += [[100 + n, "甲", 3, note("欧阳翠翠")] for n in range(30)]
    project.write("notes.csv", as_csv(["id", "label", "patient", "text"], lines))
    study, file = tiny_notes_study(patient="patient"), project.folder / "terms.tsv"
    study["dictionary"] = {"min_cohesion": 3}
    project.json("dictionary", project.study(study), "--out", file)
    assert read_terms([str(file)]) == ["茵栀黄", "蒙脱石散"]
    assert "edits" in project.refusal("dictionary", project.study(study), "--out", file)

    file.write_text(
        file.read_text("utf-8").replace("茵栀黄", "欧阳翠翠").replace("\t", ","), "utf-8"
    )
    tables = project.build(study | {"dictionary": {"files": "terms.tsv", "mine": False}})["p"]
    assert rows(tables["dictionary"], "term") == [("欧阳翠翠",), ("蒙脱石散",)]


def test_a_template_does_not_put_half_the_patients_in_one_fold():
    patients = [str(n // 2) for n in range(2000)]
    texts = ["无不适" if n % 4 == 0 else f"咳嗽{n}天" for n in range(2000)]
    texts[-1] = texts[-5]
    groups = groups_of(pa.table({"patient": patients, "text": texts})).to_numpy()
    assert np.bincount(groups).max() == 4
    assert (groups[::2] == groups[1::2]).all()
    assert groups[-1] == groups[-5]


def test_a_long_note_without_punctuation_is_mined(project):
    rng = np.random.default_rng(0)
    note = "".join(map(chr, rng.integers(0x4E00, 0x5000, 90_000)))
    project.write(
        "notes.csv", "id,label,text\n" + "".join(f"{n},甲,{note[n:]}\n" for n in range(3))
    )
    assert len(rows(project.build(tiny_notes_study())["p"]["corpus"])) == 3


@pytest.mark.parametrize("command", ["check", "run"])
def test_thousands_of_labels_are_refused(project, command):
    lines = "".join(f"{n},病{n // 4},咳嗽{n}天\n" for n in range(8000))
    project.write("notes.csv", "id,label,text\n" + lines)
    outcome = project.call(command, project.study(tiny_notes_study()))
    assert (outcome.status, "There are 2,000 labels" in outcome.err) == (2, True)


def test_the_quick_look_at_a_character_rules_out_no_whole_word():
    text = "体温38.5℃ 5mg β受体 c反应蛋白 维生素d3 年龄3至5岁 年龄新生儿 性别女".replace("℃", "°c")
    assert Segmenter([]).cut_all(pa.array([text])).to_pylist()[0][1:] == [
        "38.5°c",
        *text.split()[1:],
    ]


@pytest.mark.parametrize("label", ["哮喘", "J45哮喘", "J45.9 哮喘(急性)", "哮喘 J45.900"])
def test_a_text_names_its_label_however_the_code_is_attached(label):
    records = pa.table({"label": [label] * 2, "text": ["初步考虑哮喘", "咳嗽3天"]})
    assert share_naming_their_label(records) == 0.5
