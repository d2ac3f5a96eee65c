"""Renders the Jinja templates, which hold layout and prose. Only `Markup` is not escaped."""

from dataclasses import dataclass
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from pipeline_lib import privacy
from pipeline_lib.evaluation.bootstrap import Interval
from pipeline_lib.report.fonts import font_face

NOT_ESTIMABLE = "not estimable"
TITLES = {
    "auroc": "AUROC",
    "auprc": "AUC-PR",
    "observed_expected": "observed / expected",
    "macro_f1": "macro F1",
    "weighted_f1": "weighted F1",
    "top3_accuracy": "top-3 accuracy",
    "brier": "Brier",
}


@dataclass(frozen=True)
class Estimate:
    value: float | None
    interval: Interval | None = None
    form: str = ".3f"


def number(value: float | None, form: str = ".3f") -> str:
    return NOT_ESTIMABLE if value is None else format(value, form)


def title_of(metric: str) -> str:
    return TITLES.get(metric, metric.replace("_", " "))


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("pipeline_lib", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"number": number, "metric": title_of}
    environment.tests["estimate"] = lambda value: isinstance(value, Estimate)
    environment.globals |= {"MASK": privacy.MASK, "SMALL_COUNT": privacy.SMALL_COUNT}
    return environment


def render_page(template: str, title: str, **context: Any) -> bytes:
    body = _environment().get_template(template).render(title=title, **context)
    page = _environment().get_template("report/templates/page.html")
    return page.render(title=title, body=Markup(body), font=Markup(font_face(body))).encode()
