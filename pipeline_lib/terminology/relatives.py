"""What a Chinese note says of the patient's family. The lists are model-labelled.

Stored models read notes by these rules, so a change to them needs a new format version.
"""

import re
from collections.abc import Iterator
from functools import lru_cache

from pipeline_lib.terminology.denials import Span

_HEADING = re.compile(r"家族(?:遗传|疾)?病?史|family.?(?:history|hx)|fhx?", re.IGNORECASE)
_RELATIVE = (
    "父母|父亲|母亲|父親|母親|其[父母兄弟姐妹]|爸爸|妈妈|外?祖[父母]|爷爷|奶奶|外[公婆]|姥[姥爷]"
    "|哥哥|弟弟|姐姐|妹妹|兄弟姐妹|兄弟|姐妹|舅舅|叔叔|姑[姑妈]|(?<!大)姨妈|家里?人"
    "|家中(?=有|多?人)|家族中?|亲属"
)
_HAS = "患|有(?![点些时])|得[过了]|死于|因|确诊|查出|曾|既往|也|均|都|容易|是(?!否)"
_DISEASE = "[^,.。;!?\\s]{0,8}(?:病|癌|炎|瘤|史|高血压|哮喘|结核|过敏)"
_CLAUSE = r"[^,.。;!?\s]*"
_FAMILY = re.compile(
    # One look at a character rules out most places.
    r"(?=[家父母其爸妈外祖爷奶姥哥弟姐妹兄舅叔姑姨亲])(?:"
    r"家族史 ?: ?[^。\s]*|(?P<named>家族(?:遗传)?病?史)"
    rf"|(?P<relative>{_RELATIVE})(?:[、和及与]?(?:{_RELATIVE})){{0,8}}(?:{_HAS}|(?={_DISEASE}))"
    rf"(?:(?!患[儿者]|本人|孩子|宝宝|我|代?诉|发现)[^,.。;!?\s])*)"
)
_CLAUSE_BACKWARDS = re.compile(r"[^,.。;!?\s有]{0,20}有?")
# People also write in for a parent, who is then the patient: "my" one, or one who opens the record.
_WRITTEN_FOR = re.compile(rf"我的?({_RELATIVE})")
_OPENING = re.compile(
    rf"(?:(?:年龄|性别)\S*\s|医生|大夫|[你您]好|[,!])*({_RELATIVE})(?!{_CLAUSE}史)"
)


@lru_cache
def is_family_heading(heading: str) -> bool:
    return bool(_HEADING.fullmatch(heading.strip()))


def family_spans(sections: str) -> Iterator[Span]:
    """Of normalised text, a section a line."""
    if not (mentions := list(_FAMILY.finditer(sections))):
        return
    opening = _OPENING.match(sections)
    written_for = {*_WRITTEN_FOR.findall(sections), *(opening.groups() if opening else [])}
    for found in mentions:
        start, end = found.span()
        if found["named"]:  # 有哮喘家族史
            before = _CLAUSE_BACKWARDS.match(sections[max(start - 21, 0) : start][::-1])
            yield start - (before.end() if before else 0), end
        elif found["relative"] not in written_for:
            yield start, end
