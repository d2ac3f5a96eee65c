"""What is marked as denied, in [brackets], and as family history, in {braces}."""

import re
from itertools import groupby

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline_lib.notes.corpus.contexts import DENIED, FAMILY, OWN, contexts_of
from pipeline_lib.notes.corpus.segment import segmenter_for
from pipeline_lib.notes.features.readings import MARKED_WORDS, Notes
from pipeline_lib.sources.notes.record_text import has_clinical_text, text_and_outline

SIGNS = {OWN: "%s", DENIED: "[%s]", FAMILY: "{%s}"}


def read(**sections):
    texts, outlines = text_and_outline({name: pa.array([cell]) for name, cell in sections.items()})
    tokens = segmenter_for(("b 超",), "rjieba").cut_all(texts)
    return Notes(texts, tokens, contexts_of(texts, outlines))


def marked(**sections):
    notes = read(**sections)
    pairs = zip(notes.texts[0].as_py(), notes.contexts[0].as_py(), strict=True)
    runs = groupby(pairs, key=lambda pair: pair[1])
    return "".join(SIGNS[context] % "".join(c for c, _ in run) for context, run in runs)


@pytest.mark.parametrize(
    "expected",
    [
        # Through lists, and up to the end of the scope.
        "皮疹1天,[否认腹泻],[否认黄疸]",
        "[无发热、鼻子不通气、呼吸急、拉肚子]",
        "[无发热及咳嗽]。腹泻",
        "[否认肝炎,结核,高血压病史],有哮喘",
        "[无发热,咳嗽,腹泻等不适]",
        "[无发热],咳嗽3天",
        "[无发热]、咳嗽3天",
        "[无发热]、精神可",
        "[无发热]但咳嗽",
        "[没有发烧]就是咳嗽",
        "[无呕吐]、有腹泻",
        "腹痛[不伴呕吐]",
        "双肺[未闻及干湿啰音],可闻及哮鸣音",
        "[不咳嗽不发烧],流鼻涕",
        "發熱,[無咳嗽]",
        "[已排除肺炎]",
        "[无发热],咳嗽,流涕,[无过敏史]",
        "[无高血压,糖尿病,冠心病病史]",
        "[无发热],哮喘史",
        "[无关节肿痛],[无意识障碍],[无色素沉着],[无创伤史],[无长期用药史]",
        # After the finding.
        "[肝脾未触及]",
        "[支原体阴性],甲流阳性、[乙流(-)]",
        "[甲流、乙流均为阴性]",
        "[发热:无] 咳嗽:有",
        "[肺炎已排除]",
        # No denial at all.
        "四肢无力,无菌性脑膜炎,腹部不适,月经不规则",
        "无明显诱因出现发热",
        "无明显诱因下咳嗽",
        "服药后未见好转,没胃口,卵圆孔未闭",
        "无回声结节,革兰阴性杆菌,三阴性乳腺癌",
        "不能排除肺炎,不除外结核,肿瘤待排除,拍片排除肺炎",
        "有没有发烧?咳不咳?有无腹泻",
        "有痰咳不出,非常痛",
        # Whose it is.
        "咳嗽。{父亲有哮喘},患儿喘息",
        "咳嗽,{有哮喘家族史}",
        "咳嗽。{家族史:父亲哮喘,母亲湿疹}。流涕",
        "[否认家族遗传病史]",
        "我妈妈有糖尿病",
        "母亲患腰痛三年,母亲有高血压",
        "咳嗽,母亲代诉",
        "咳嗽,在家中因受凉发热",
    ],
)
def test_contexts(expected):
    assert marked(text=re.sub(r"[][{}]", "", expected)) == expected


def test_no_scope_crosses_a_section():
    assert marked(a="否认", b="咳嗽", c="无发热、", d="腹泻", e="阴性") == (
        "[否认] 咳嗽 [无发热]、 腹泻 [阴性]"
    )


def test_a_family_section_is_known_by_its_column_or_its_heading():
    assert marked(text="咳嗽", family_history="哮喘,无结核") == "咳嗽 {哮喘,}[无结核]"
    assert marked(text="主诉：咳嗽\n家族史：哮喘\n查体：咽红") == "咳嗽 {哮喘} 咽红"


def test_criteria_are_about_denials_and_histories_that_deny_much_are_not():
    assert read(text="3.无严重肝肾疾病；").are_about_denials
    assert not read(text="咳嗽，无发热、腹泻、呕吐、皮疹、气促").are_about_denials
    assert not read(text="咳嗽").are_about_denials


@given(st.lists(st.sampled_from([*"无不没未、,。 :𠮷", "否认", "发热", "b 超", "父亲有", "阴性"])))
def test_a_word_is_marked_as_its_characters_are(parts):
    notes = read(text="咳" + "".join(parts))
    text, contexts, start, expected = notes.texts[0].as_py(), notes.contexts[0].as_py(), 0, []
    for word in notes.tokens[0].as_py():
        start = text.index(word, start) + len(word)
        own = max(contexts[start - len(word) : start])
        expected.append({OWN: "", FAMILY: "family:", DENIED: "denied:"}[own] + word)
    assert notes.read(MARKED_WORDS)[0].as_py() == expected


@pytest.mark.parametrize("cell", ["", "无", "暂无。", "N/A", "—", "不详；同上", "123", "主诉：无"])
def test_age_sex_and_placeholders_are_no_clinical_text(cell):
    assert has_clinical_text(read(age="3岁", sex="女", text=cell).texts).to_pylist() == [False]


@pytest.mark.parametrize("cell", ["咳", "无力", "无发热", "cough", "≥18岁"])
def test_any_finding_is_clinical_text(cell):
    assert has_clinical_text(read(text=cell).texts).to_pylist() == [True]
