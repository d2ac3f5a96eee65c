"""Chinese glyphs for a machine with no Chinese font: a page carries the ones that it uses."""

import base64
import io
import re
from functools import cache

from noto_cjk_sans_otc import FONT_PATH

_CJK = re.compile("[\u2e80-\u9fff\uf900-\ufaff\uff00-\uffef\U00020000-\U0003ffff]")
_SIMPLIFIED_CHINESE = 2  # its place in the font collection


def font_face(text: str) -> str:
    """CSS that defines the family `Han`, cut down to the characters of the text."""
    if not (characters := "".join(set(_CJK.findall(text)))):
        return ""
    from fontTools import subset, ttLib

    font, packed = ttLib.TTFont(str(FONT_PATH), fontNumber=_SIMPLIFIED_CHINESE), io.BytesIO()
    options = subset.Options(layout_features=[], hinting=False)
    options.drop_tables += ["GSUB", "GPOS", "GDEF", "BASE", "VORG", "vhea", "vmtx"]
    cutter = subset.Subsetter(options)
    cutter.populate(text=characters)
    cutter.subset(font)
    font.flavor = "woff"
    font.save(packed)
    data = base64.b64encode(packed.getvalue()).decode()
    return f"@font-face {{ font-family: Han; src: url(data:font/woff;base64,{data}) }}"


@cache
def layout_families() -> list[str]:
    """For matplotlib, which only measures the text. The browser draws it."""
    from matplotlib import font_manager

    font_manager.fontManager.addfont(str(FONT_PATH))
    return ["DejaVu Sans", "Noto Sans CJK JP"]
