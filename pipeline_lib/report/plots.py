"""Plots as inline SVG."""

import io
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import matplotlib
import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pipeline_lib.privacy import SMALL_COUNT
from pipeline_lib.report.fonts import layout_families

# Okabe and Ito's, which colour-blind readers can tell apart.
COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"]
GREY = "#9aa3af"
Curve = tuple[np.ndarray, np.ndarray]


def plot(
    draw: Callable[[Axes], object], width: float = 2.3, height: float = 2.5, **labels: object
) -> Markup:
    """`labels` are for `Axes.set`: title, xlabel, xlim and so on."""
    style: Any = {
        "font.family": layout_families(),
        "font.size": 9,
        "svg.fonttype": "none",
        "text.parse_math": False,  # a label may have $ in it
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.titlesize": 10,
    }
    with matplotlib.rc_context(style), warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # glyphs that only the browser has
        figure, text = Figure((width, height)), io.StringIO()
        axes = figure.subplots()
        draw(axes)
        axes.set(**labels)
        blank = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        figure.savefig(text, format="svg", bbox_inches="tight", metadata=blank)
    return Markup(text.getvalue()[text.getvalue().index("<svg") :])


def curves(
    lines: Mapping[str, Curve], guides: Mapping[str, Curve], marker: str = "", **labels: object
) -> Markup:
    def draw(axes: Axes) -> None:
        for (name, (x, y)), dashes in zip(guides.items(), ["--", ":"], strict=False):
            axes.plot(x, y, dashes, color=GREY, linewidth=1, label=name)
        for at, (name, (x, y)) in enumerate(lines.items()):
            colour, dashes = COLOURS[at % len(COLOURS)], "-" if at < len(COLOURS) else "-."
            axes.plot(
                x, y, dashes, color=colour, marker=marker, markersize=4, linewidth=1.3, label=name
            )
        axes.legend(frameon=False, fontsize=8)

    return plot(draw, **labels)  # type: ignore[arg-type]


def binned(x: np.ndarray, y: np.ndarray) -> Curve:
    """The means of both, in tenths of `x`, or fewer groups if those could give someone away."""
    size = max(1, min(10, len(x) // (2 * SMALL_COUNT)))
    groups = np.array_split(np.argsort(x, kind="stable"), size)
    xs, ys = (np.array([values[group].mean() for group in groups]) for values in (x, y))
    return xs, ys
