"""The headings of a Chinese medical record. The lists are model-labelled."""

import re

from pipeline_lib.terminology.traditional import simplified

_OBSERVED = """
性别 年龄 一般情况 主诉 现病史 既往史 个人史 家族史 过敏史 药物过敏史 出生史 喂养史 生长发育史
预防接种史 婚育史 月经史 流行病学史 体格检查 查体 体检 专科检查 专科情况 辅助检查 实验室检查
""".split()  # noqa: SIM905
# What is written once the diagnosis is made gives it away as surely as its name does.
_DECIDED = """
诊断依据 处理 处置 处理意见 处理措施 治疗意见 治疗方案 治疗计划 诊疗计划 诊疗意见 处方 医嘱 出院医嘱
""".split()  # noqa: SIM905
_STAGES = """
初步 入院 出院 门诊 急诊 临床 主要 次要 其他 最后 最终 修正 补充 确定 鉴别 西医 中医 目前 本次 疾病
术前 术后
""".split()  # noqa: SIM905
_ENDINGS = "结果 意见 结论 印象 名称 考虑 及处理 与处理 及鉴别诊断 与鉴别诊断".split()  # noqa: SIM905
_OTHER_NAMES = "印象 初步印象 临床印象 拟诊 确诊 疾病名称 diagnosis impression dx".split()  # noqa: SIM905
# After these, 诊断 is part of the history or of a test's report.
_SOMEBODY_ELSES = "院 所 曾 往 超 声 像 理 学 检 磁 线 ct mr mri 时 前 的".split()  # noqa: SIM905


def _any_of(words: list[str]) -> str:
    """Forms align their headings by spacing them out: 主  诉."""
    spaced = (r"[ \u3000\xa0]*".join(word) for word in sorted(words, key=len, reverse=True))
    return f"(?:{'|'.join(spaced)})"


_GAP = r"[ \t\u3000\xa0]*"
_BARE = f"{_any_of(['诊断'])}{_any_of(_ENDINGS)}?"
_NAMED = f"{_any_of(_STAGES)}{_GAP}{_BARE}"
_DIAGNOSIS = f"{_NAMED}|{_BARE}|{_any_of(_OTHER_NAMES)}"
_ANY = f"{_any_of([*_OBSERVED, *_DECIDED])}|{_DIAGNOSIS}"
_OURS = "".join(f"(?<!{word})" for word in _SOMEBODY_ELSES)
_UNMISTAKABLE = f"{_NAMED}|{_OURS}{_BARE}|主诉|现病史|既往史|体格检查"
_CLAUSE_START = r"(?<![^\s。；;，,.、)）!！?？])"
_FIRSTS = "".join({word[0] for word in [*_OBSERVED, *_DECIDED, *_STAGES, *_OTHER_NAMES]})
# To be matched with `simplified` text.
HEADING = re.compile(
    # One look at a character rules out most places.
    rf"(?=[{_FIRSTS}【\[〔]|^)(?:"
    # At the start of a clause, unless the word cannot be anything but a heading.
    rf"(?:[【\[〔]|{_CLAUSE_START}|(?={_UNMISTAKABLE}))(?P<name>{_ANY})"
    rf"(?:[1-9一二三]|为|是)?{_GAP}(?:[(（][^)）\n]{{1,8}}[)）])?(?:[】\]〕]{_GAP}[:：]?|[:：]+)"
    # Or alone on its line.
    rf"|^{_GAP}(?:#+ |[一二三四五六七八九十\d][、.])?(?P<alone>{_ANY}){_GAP}\r?$"
    # Or, for a diagnosis of a named stage, before a space.
    rf"|{_CLAUSE_START}(?P<spaced>{_NAMED})[ \t\u3000\xa0]+)",
    re.IGNORECASE | re.MULTILINE,
)


def is_heading(text: str) -> bool:
    return bool(re.fullmatch(_ANY, simplified(text).strip(), re.IGNORECASE))


def is_diagnosis(heading: str) -> bool:
    return bool(re.fullmatch(_DIAGNOSIS, simplified(heading), re.IGNORECASE))


def gives_away_label(heading: str) -> bool:
    return heading in _DECIDED or is_diagnosis(heading)
