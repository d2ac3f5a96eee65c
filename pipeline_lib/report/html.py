"""The pieces of a page. A plain string is text; only `Markup` is HTML."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from markupsafe import Markup

from pipeline_lib.evaluation.bootstrap import Interval
from pipeline_lib.report.fonts import font_face

NOT_ESTIMABLE = "not estimable"
STYLE = """
body { font: 15px/1.5 Han, system-ui, sans-serif; color: #1c2430; background: #fff;
       max-width: 1100px; margin: 0 auto; padding: 8px 24px 48px }
h2 { margin-top: 2em; border-bottom: 1px solid #d5dae1 }  h3 { margin: 1.4em 0 .4em }
p, li { max-width: 75ch }  small, .quiet { color: #5a6472 }
.scroll { overflow-x: auto }
table { border-collapse: collapse; margin: .5em 0; font-size: 14px }
td { font-variant-numeric: tabular-nums }
th, td { padding: 3px 10px; text-align: right; border-bottom: 1px solid #e6e9ee }
th:first-child, td:first-child, .words td, .words th { text-align: left }
small { white-space: nowrap }
svg { max-width: 100%; height: auto }
svg text { font-family: Han, system-ui, sans-serif !important }
.row { display: flex; flex-wrap: wrap; gap: 8px 14px; align-items: flex-start }
.flow div { margin: 0; padding: 2px 12px; font-size: 14px }
.flow .box { border: 1px solid #8894a5; border-radius: 4px; background: #f3f6fa; font-weight: 600 }
.flow .step { border-left: 2px solid #8894a5; margin-left: 24px }
.caution { border-left: 4px solid #d55e00; background: #fff6ef; padding: 8px 8px 8px 32px }
.note { font-size: 17px; line-height: 2 }
"""


@dataclass
class Section:
    title: str
    parts: list[Markup] = field(default_factory=list)
    cautions: list[str] = field(default_factory=list)  # gathered at the top of the report
    metrics: dict[str, Any] = field(default_factory=dict)  # logged on the run

    def add(self, *parts: str) -> "Section":
        self.parts += [part if isinstance(part, Markup) else tag("p", part) for part in parts]
        return self


def tag(name: str, *content: str, style: str = "") -> Markup:
    opening = Markup('{} class="{}"').format(name, style) if style else name
    return Markup("<{}>{}</{}>").format(opening, Markup().join(content), name)


def heading(text: str) -> Markup:
    return tag("h3", text)


def side_by_side(parts: Iterable[Markup]) -> Markup:
    return tag("div", *(tag("div", part) for part in parts), style="row")


def bullets(items: Iterable[str], style: str = "") -> Markup:
    return tag("ul", *(tag("li", item) for item in items), style=style)


def number(value: float | None, interval: Interval | None = None, form: str = ".3f") -> str:
    if value is None:
        return NOT_ESTIMABLE
    if interval is None:
        return format(value, form)
    bounds = " to ".join(format(bound, form) for bound in interval)
    return Markup("{} {}").format(format(value, form), tag("small", f"({bounds})"))


def table(header: Sequence[str], rows: Iterable[Sequence[Any]], style: str = "") -> Markup:
    def cell(value: Any) -> Markup:
        return tag("td", value if isinstance(value, str) else number(value))

    head = tag("tr", *(tag("th", title) for title in header))
    body = (tag("tr", *map(cell, row)) for row in rows)
    return tag("div", tag("table", head, *body, style=style), style="scroll")


def page(title: str, sections: Iterable[Section]) -> bytes:
    parts = [part for section in sections for part in [tag("h2", section.title), *section.parts]]
    body = Markup("\n").join([tag("h1", title), *parts])
    policy = "default-src 'none'; style-src 'unsafe-inline'; font-src data:; img-src data:"
    return (
        '<!doctype html><html lang="en"><head><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">'
        '<meta name="viewport" content="width=device-width">'
        f"{tag('title', title)}<style>{font_face(body)}{STYLE}</style></head>"
        f"<body>{body}</body></html>"
    ).encode()
