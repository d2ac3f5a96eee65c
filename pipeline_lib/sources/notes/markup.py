"""The text of a note that an editor stored as HTML."""

import re
from html import unescape
from html.parser import HTMLParser

from pipeline_lib.terminology.headings import is_heading

_INLINE = {"a", "b", "big", "em", "font", "i", "small", "span", "strong", "sub", "sup", "u"}
_UNSEEN = {"head", "script", "style", "title"}
# A lone < is a sign, as in WBC<4.
_HTML = re.compile(r"</[a-z][a-z0-9:]*\s*>|<(br|p|div|hr)(\s[^<>]*)?/?>", re.IGNORECASE)


def without_markup(cell: str) -> str:
    """Any other cell is returned as it is."""
    if not _HTML.search(cell):
        if "&" not in cell or not _HTML.search(unescaped := unescape(cell)):
            return cell
        cell = unescaped
    reader = _Reader()
    reader.feed(re.sub(r"<(?!/?[A-Za-z][\w:]*(\s[^<>]*)?/?>|[!?])", "&lt;", cell))
    reader.close()
    return "".join(reader.parts)


class _Reader(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.parts: list[str] = []
        self.unseen = False

    def handle_starttag(self, tag: str, attrs: list) -> None:
        self.unseen = tag in _UNSEEN or (self.unseen and tag != "body")
        self.parts.append("" if tag in _INLINE else "\n")

    def handle_endtag(self, tag: str) -> None:
        self.unseen = self.unseen and tag not in _UNSEEN
        if tag in ("b", "strong") and self.parts and is_heading(self.parts[-1]):
            self.parts[-1] = f"\n{self.parts[-1].strip()}："  # bold type stands in for the colon
        self.parts += [] if tag in _INLINE else ["\n"]

    def handle_data(self, data: str) -> None:
        self.parts += [] if self.unseen else [data]
