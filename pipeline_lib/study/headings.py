"""The headings of a Chinese medical record. The lists are model-labelled."""

import re

_OBSERVED = """
性别 年龄 一般情况 主诉 现病史 既往史 个人史 家族史 过敏史 药物过敏史 出生史 喂养史 生长发育史
预防接种史 婚育史 月经史 流行病学史 体格检查 查体 体检 专科检查 专科情况 辅助检查 实验室检查
""".split()  # noqa: SIM905
# What is written once the diagnosis is made gives it away as surely as its name does.
_DECIDED = "诊断依据 处理 处置 处理意见 治疗意见 治疗方案 诊疗计划 处方 医嘱 印象".split()  # noqa: SIM905
_STAGES = "初步 入院 出院 门诊 临床 主要 其他 最后 最终 修正 补充 确定 鉴别 西医 中医".split()  # noqa: SIM905


def _any_of(words: list[str]) -> str:
    """Forms align their headings by spacing them out: 主  诉."""
    return "|".join(r"[ \u3000]*".join(word) for word in sorted(words, key=len, reverse=True))


_NAMED = _any_of([f"{stage}诊断" for stage in _STAGES])
NAMED_DIAGNOSIS = re.compile(_NAMED)
DIAGNOSIS = re.compile(f"{_NAMED}|诊断(结果|意见)?")
_PLAIN = _any_of([*_OBSERVED, *_DECIDED, "诊断", "诊断结果", "诊断意见"])
_UNMISTAKABLE = f"{_NAMED}|主诉|现病史|既往史|体格检查"
HEADING = re.compile(
    # At the start of a clause, unless the word cannot be anything but a heading.
    rf"(?:[【\[]|(?<![^\s。；;，,.、)）])|(?=(?:{_UNMISTAKABLE})))"
    rf"(?P<name>{_NAMED}|{_PLAIN})"
    r"(?:[ \u3000]*(?:[(（][^)）\n]{1,8}[)）])?(?:[】\]][ \u3000]*[:：]?|[:：]))"
    # Or alone on its line.
    rf"|(?m:^[ \u3000]*(?P<alone>{_NAMED}|{_PLAIN})[ \u3000\r]*$)"
)


def gives_away_label(heading: str) -> bool:
    return heading in _DECIDED or bool(DIAGNOSIS.fullmatch(heading))
