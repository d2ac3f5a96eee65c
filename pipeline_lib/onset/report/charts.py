"""The curves of discrimination, calibration and net benefit."""

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes

from pipeline_lib.evaluation import clinical
from pipeline_lib.evaluation.assessment import Assessment
from pipeline_lib.evaluation.metrics import RiskScores
from pipeline_lib.evaluation.risk_bands import risk_bands
from pipeline_lib.onset.report import OnsetResults
from pipeline_lib.onset.report.performance import risk_scores_of, with_cases
from pipeline_lib.report.plots import COLOURS, GREY, curves, plot

PERCENTS = [0, 1, 5, 10, 20, 30, 50, 70, 100]


def charts(results: OnsetResults) -> dict[str, list[Markup]]:
    return {name: _plots(one, results.best) for name, one in with_cases(results).items()}


def _plots(assessment: Assessment, best: str) -> list[Markup]:
    scores = {model: risk_scores_of(assessment, model) for model in [best, *assessment.scores]}
    labels, weights, roc, precision = scores[best].labels, scores[best].weights, {}, {}
    for model, own in scores.items():
        limits = np.append(np.quantile(own.risks[labels == 1], np.linspace(0.98, 0, 50)), 0)
        cases, others = clinical.flagged_at(own, limits)
        roc[model] = np.append(0, others / others[-1]), np.append(0, cases / cases[-1])
        precision[model] = cases / cases[-1], cases / (cases + others)
    ends, rate = np.array([0.0, 1.0]), float(np.average(labels, weights=weights))
    thresholds = np.linspace(0.001, min(0.9, 10 * rate), 50)
    treat_all = clinical.risk_scores(labels, np.ones(len(labels)), weights)
    everyone = clinical.net_benefit(treat_all, thresholds)
    benefit = {m: (thresholds, clinical.net_benefit(own, thresholds)) for m, own in scores.items()}
    return [
        curves(
            roc,
            {"chance": (ends, ends)},
            title="ROC",
            xlabel="1 − specificity",
            ylabel="sensitivity",
        ),
        curves(
            precision,
            {"prevalence": (ends, np.full(2, rate))},
            title="Precision and recall",
            xlabel="sensitivity",
            ylabel="PPV",
        ),
        _calibration(scores[best]),
        curves(
            benefit,
            {"treat all": (thresholds, everyone), "treat none": (thresholds, 0 * thresholds)},
            title="Net benefit",
            xlabel="risk threshold",
            ylabel="net cases per patient",
            ylim=(-rate / 5, rate * 1.05),
        ),
    ]


def _calibration(scores: RiskScores) -> Markup:
    """On a square-root scale, since most risks are low and decisions hang on the high ones."""
    bands = risk_bands(scores)
    highest = max(bands[-1].to, *(band.interval[1] for band in bands))
    ticks = np.array(PERCENTS[: np.searchsorted(PERCENTS, 100 * highest) + 1]) / 100

    def draw(axes: Axes) -> None:
        axes.plot(ticks, ticks, "--", color=GREY, linewidth=1, label="perfect")
        for band in bands:
            axes.plot([band.start, band.to], [band.observed] * 2, color=GREY, linewidth=1)
            axes.plot([band.predicted] * 2, band.interval, color=COLOURS[0], linewidth=1)
            axes.plot(band.predicted, band.observed, "o", color=COLOURS[0], markersize=4)
        roots = (lambda x: np.sign(x) * np.sqrt(np.abs(x)), lambda x: np.sign(x) * x**2)
        axes.set_xscale("function", functions=roots)
        axes.set_yscale("function", functions=roots)
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_ticks(ticks, [f"{100 * tick:.0f}" for tick in ticks])
        axes.legend(frameon=False, fontsize=8)

    limits = {"xlim": (0, ticks[-1]), "ylim": (0, ticks[-1])}
    names = {"title": "Calibration", "xlabel": "predicted risk, %", "ylabel": "observed, %"}
    return plot(draw, **limits, **names)  # type: ignore[arg-type]
