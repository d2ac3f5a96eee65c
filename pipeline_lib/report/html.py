"""Renders the Jinja templates, which hold layout and prose. Only `Markup` is not escaped."""

import re
from dataclasses import dataclass
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from pipeline_lib import privacy
from pipeline_lib.evaluation.bootstrap import Interval
from pipeline_lib.report.fonts import font_face
from pipeline_lib.text import listed

NOT_ESTIMABLE = "not estimable"
TITLES = {
    "auroc": "AUROC",
    "auprc": "AUC-PR",
    "observed_expected": "observed / expected",
    "macro_f1": "macro F1",
    "micro_f1": "micro F1",
    "weighted_f1": "weighted F1",
    "top3_accuracy": "top-3 accuracy",
    "brier": "Brier",
    "calibration_slope": "calibration slope",
}
_HEADING = re.compile("<h2>(.*?)</h2>")


@dataclass(frozen=True)
class Estimate:
    value: float | None
    interval: Interval | None = None
    form: str = ".3f"


def number(value: float | None, form: str = ".3f") -> str:
    return NOT_ESTIMABLE if value is None else format(value, form)


def title_of(metric: str) -> str:
    return TITLES.get(metric, metric.replace("_", " "))


def with_titles(sentence: str) -> str:
    """With each metric's title in place of its key."""
    return re.sub(r"\w+", lambda word: TITLES.get(word[0], word[0]), sentence)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("pipeline_lib", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"number": number, "metric": title_of, "listed": listed}
    environment.filters["titled"] = with_titles
    environment.tests["estimate"] = lambda value: isinstance(value, Estimate)
    environment.globals |= {"MASK": privacy.MASK, "SMALL_COUNT": privacy.SMALL_COUNT}
    return environment


def render(template: str, **context: Any) -> str:
    return _environment().get_template(template).render(**context)


def render_page(template: str, title: str, **context: Any) -> bytes:
    body = render(template, title=title, **context)
    body = _with_contents(body) if "<nav>" in body else body
    parts = {"body": Markup(body), "font": Markup(font_face(body))}
    return render("report/templates/page.html", title=title, **parts).encode()


def _with_contents(body: str) -> str:
    """Fills an empty `nav` with a link to each section.

    MLflow's frame follows no link within the page. But a label focuses its field, which is then
    scrolled to, and that needs no script.
    """
    places = {title: f"part{at}" for at, title in enumerate(_HEADING.findall(body))}
    links = " ".join(
        f'<a href="#{place}"><label for="{place}">{title}</label></a>'
        for title, place in places.items()
    )
    field = '<input class="anchor" id="{}" tabindex="-1" aria-hidden="true" readonly>'
    body = _HEADING.sub(lambda heading: field.format(places[heading[1]]) + heading[0], body)
    return body.replace("<nav></nav>", f"<nav><b>Contents</b> {links}</nav>")
