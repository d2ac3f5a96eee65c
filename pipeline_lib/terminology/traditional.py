"""The traditional characters of headings and of denials, in their simplified forms."""

import re

# Character for character, so that a place in the result is the same place in the record.
_FORMS = str.maketrans(
    "別齡況訴現個過藥餵養長發預種經學體檢專輔實驗診斷據處見療計劃畫醫囑門臨牀後終補確鑑鑒術結論稱慮與擬聲線時︰﹕∶"
    "無沒認陰陽聞觸捫誘顯轉緩燒癢腫熱",
    "别龄况诉现个过药喂养长发预种经学体检专辅实验诊断据处见疗计划划医嘱门临床后终补确鉴鉴术结论称虑与拟声线时：：："
    "无没认阴阳闻触扪诱显转缓烧痒肿热",
)
# Looking for one is much quicker than translating.
_TRADITIONAL = re.compile(f"[{''.join(map(chr, _FORMS))}]")


def simplified(text: str) -> str:
    return text.translate(_FORMS) if _TRADITIONAL.search(text) else text
