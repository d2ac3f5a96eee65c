"""What a Chinese note denies. The lists are model-labelled, and docs/notes.md says how.

Stored models read notes by these rules, so a change to them needs a new format version.
"""

import re
from collections.abc import Iterator

from pipeline_lib.terminology.traditional import simplified

Span = tuple[int, int]

_DEGREE = "(?:明显的?|任何|什么|啥|显著|完全|特殊|怎么|太大|多大|一点)"
_FOUND = "(?:见到?|闻及|触及|扪及|探及|引出|检出|查见|查出|发现|提示|出现|及)"
# The lack of these is itself a finding: 无力, 没胃口, 未见好转.
_MISSED = (
    "力|劲|精神(?![病疾分障异类萎不症])|胃口|食欲(?![不减下])|知觉|意识(?![障丧不改模])|好|效(?!应)"
    "|起色|缓解|改善|减轻|消(?!化[道不性系]|瘦|炎)|管用|痊?愈|治愈|恢复|控制|纠正|退(?![行变])"
    "|闭(?!经)|成[形型]|足月|来(?![自源医])|(?:月经|例假)(?![不紊异改])|排[便气卵](?![困异习])"
    "|[解拉]?大便(?![带出异失干性习发])|胎[心动芽]|尿(?![频急痛血失潴路道色量中蛋])|奶(?!瓣)|规律"
    "|精子|长(?!期)|睡(?!眠[障呼])|法|办法"
)
# Words that only begin like a cue, and "for no clear reason", after which the findings follow.
_LOOKALIKES = (
    "无(?:菌|论|比|妨|回声|名指|缘无?故?|故|意(?!识)|乳糖|创(?![伤口])|色(?!素)|张力|数|奈|需|须"
    "|关(?!节)|精打|症状性|痛(?:性|人流|分娩|胃|肠|流产)|$)"
    "|未(?:来|婚|成年|满|知|必|免|分化|填写|特指|确诊|(?:能|完全)?(?:排除|除外))"
    "|没有?(?:想到|关系|必要|用$|事|多久|几天|过[多几两]|那么|这么|在意|当回事|注意)"
)
_NO_DENIAL = re.compile(
    rf"{_LOOKALIKES}|(?:无|没有?|未)(?:见|能|得到|有)?{_DEGREE}?(?:{_MISSED}|明?确?(?:诱因|原因))"
    r"|不是(?:很|太|特|十分|非常|一直|每|总|因)",
    re.MULTILINE,
)
# 不 mostly makes a finding (不适, 不规则, 不通气), so it denies only these.
_SYMPTOM = (
    "(?:咳嗽?|咳痰|发烧|发热|烧|疼痛?|痛|瘙?痒|呕?吐奶?|反酸|流脓|喘|拉肚子?|拉稀|腹[泻痛胀]|流鼻?涕|鼻塞|打喷嚏"
    "|红肿?|肿胀?|[出流带]血|恶心|头[晕痛疼]|胸[闷痛]|便秘|过敏|麻木?|抽搐|吸烟|抽烟|[饮喝]酒|哭闹)"
)
_BEFORE = re.compile(
    r"(?=[否无未没不已可基])(?:"
    # 有无 asks, and a bare 排除 mostly says what is yet to be ruled out.
    r"(?P<formal>否认[: ]{0,2}|(?<![有缘时])无|未|不伴|不存在|不考虑|不是"
    r"|(?:已经?|(?<!不)可以?|基本)(?:排除|除外))"
    r"|(?P<spoken>(?<![有淹埋沉出])没有?)"
    rf"|不(?:再|怎么)?{_SYMPTOM}(?!不?出(?!血))"
    rf"(?:[、和或及]?{_SYMPTOM}(?!\d))*)"
)
_ASKING = re.compile(r"(?<!不)(\w)不\1")  # 咳不咳, 是不是
_SEAM = r",.。;!?:\s"
# What follows these is affirmed again.
_TURN = (
    "但|可是|不过|然而|而|却|就|只|仅|然后|后来|现在|目前|今[天日早]|昨|最近|所以|因|于是|还|仍|轻微|偶|稍"
    "|(?<![没未或及和伴患])有|(?<!不)伴|出现|可见|可[闻触扪]及|考虑|诊断|给?予|请问|怎么|为什么"
)
_WORD = rf"(?:(?!{_TURN})[^{_SEAM}、]|(?<=\d)\.(?=\d))"
_LEAD = rf"(?:再|曾|明显|怎么|伴|患|有|诉|{_FOUND}){{0,5}}"
# In a list, an item that lasts for a time or is said to be well stands by itself.
_ON_ITS_OWN = (
    rf"(?![^{_SEAM}、]{{0,12}}(?:[\d一两二三四五六七八九十半][个余多]?(?:天|日|周|月|年|小时)"
    rf"|(?:[^不]可|[^不]好|正常|一般|如常|阳性|\+\))(?![^{_SEAM}、])))"
)
_ITEMS = rf"(?:、 ?{_ON_ITS_OWN}{_WORD}{{1,20}}){{0,40}}"
# Commas and spaces join a list only if its last words show it to be one: 否认肝炎,结核等病史.
_CLOSED_LIST = (
    rf"(?<![史等])(?:(?:, ?|[ 、]){_ON_ITS_OWN}(?![既曾])"
    rf"(?:(?![史等无否未没]){_WORD}){{1,6}}){{1,12}}"
    rf"(?:等{_WORD}{{0,8}}|(?P<history>史))"
)
_SCOPES = {
    "formal": re.compile(rf"{_LEAD}{_WORD}{{0,24}}{_ITEMS}"),
    # People who write 没 often leave the punctuation out.
    "spoken": re.compile(rf"{_LEAD}{_WORD}{{0,8}}{_ITEMS}"),
}
_MORE = re.compile(_CLOSED_LIST)
_AFTER = re.compile(
    r"(?=[阴(无没否未已被可排除-])(?:(?<![兰氏三非假])阴性(?!.?[菌乳])|\( ?[-−—–] ?\)"
    rf"|(?:(?<![有时了])(?:无|没有)|否认|(?<=:)否|(?<=: )否|未{_FOUND}"
    r"|(?:已经?|被|可以?)(?:排除|除外)了?)(?![^,.。;!、)\s]))"
)
# Read backwards from such a cue.
_SUBJECT = re.compile(rf" ?:? ?(?:(?!性阳|\)\+|[但而就])[^{_SEAM}、]){{1,16}}")
_LISTED_SUBJECTS = re.compile(rf"(?:、(?!性阳|\)\+|[天日周月年]\d)[^{_SEAM}、]{{1,12}})+")
_LONGEST_SUBJECT = 80


def denied_spans(sections: str) -> Iterator[Span]:
    """Of normalised text, a section a line. Each has a cue and what it denies. They may overlap."""
    text = simplified(sections)
    for cue in _BEFORE.finditer(text):
        if _ASKING.match(text, max(cue.start() - 1, 0)):
            continue
        if not cue.lastgroup:
            yield cue.span()
        elif not _NO_DENIAL.match(text, cue.start()):
            yield cue.start(), _end_of_scope(text, cue)
    for cue in _AFTER.finditer(text):
        yield _start_of_scope(text, cue), cue.end()


def _end_of_scope(text: str, cue: re.Match[str]) -> int:
    scope = _SCOPES[cue.lastgroup or ""].match(text, cue.end())
    assert scope is not None
    more = scope[0] and _MORE.match(text, scope.end())
    # 无发热,哮喘史 has the history. 否认肝炎,结核史 does not, and nor does a longer list.
    if more and (not more["history"] or cue[0].startswith("否认") or more[0].count(",") > 1):
        return more.end()
    return scope.end()


def _start_of_scope(text: str, cue: re.Match[str]) -> int:
    backwards = text[max(cue.start() - _LONGEST_SUBJECT, 0) : cue.start()][::-1]
    # After a space, 无 is more often the answer to a question that the note does not repeat.
    stands_alone = re.match(" [^:]", backwards) and cue[0][0] not in "阴("
    if stands_alone or not (subject := _SUBJECT.match(backwards)):
        return cue.start()
    # Only 均 and 都 spread the cue over a list: 咳嗽、发热(-) has the cough.
    listed = re.match("[为呈是]?[均都]", backwards) and _LISTED_SUBJECTS.match(
        backwards, subject.end()
    )
    return cue.start() - (listed or subject).end()
