"""Users' words: matched however they are spelt, kept as text, and cut only between words."""

import re
import unicodedata
from functools import lru_cache

# An underscore within a word is plain text. The last three would make a link of an address.
_MARKDOWN = re.compile(r"[\\`*\[\]<>&|~#${}]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.|@")


@lru_cache(maxsize=10_000)
def plain(header: str) -> str:
    """`Patient ID ` and `patient_id` are one header."""
    return re.sub(r"[\s_\-\ufeff\u200b]+", "", unicodedata.normalize("NFKC", header)).casefold()


def in_markdown(text: str) -> str:
    """As character references, since the renderers differ on what a backslash escapes."""
    return _MARKDOWN.sub(lambda sign: f"&#{ord(sign[0])};", " ".join(text.split()))


def shortened(text: str, letters: int) -> str:
    return text if len(text) <= letters else text[:letters].rsplit(" ", 1)[0] + "…"


def listed(names: list[str], most: int = 5) -> str:
    """Such as: a, b and c. Or: a, b and 7 more."""
    if len(names) > most:
        names = [*names[:most], f"{len(names) - most} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
