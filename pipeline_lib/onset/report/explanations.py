"""What the models rely on, over a population."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from markupsafe import Markup

from pipeline_lib.evaluation.assessment import Assessment
from pipeline_lib.evaluation.metrics import MIN_EFFECT
from pipeline_lib.onset.explanations.attention import Heatmaps, heatmaps
from pipeline_lib.onset.explanations.contributions import contributions
from pipeline_lib.onset.explanations.reasons import feature_name
from pipeline_lib.onset.features.histories import Histories
from pipeline_lib.onset.predictor import OnsetPredictor
from pipeline_lib.onset.report import OnsetResults
from pipeline_lib.onset.report.performance import with_cases
from pipeline_lib.privacy import SMALL_COUNT
from pipeline_lib.report.heatmaps import Heatmap, heatmap
from pipeline_lib.report.plots import binned, curves
from pipeline_lib.study.onset import Windows

SAMPLE = 400
HEATMAP_SIZE = 8


class MeanAttention(NamedTuple):
    name: str  # of the evaluation set
    heatmaps: list[Heatmap]
    weights: list[tuple[str, float, float]]  # of each slice, for everyone and for the cases
    chart: Markup


def _some(inputs: Histories, rows: np.ndarray, size: int = SAMPLE) -> Histories:
    return inputs.take(np.sort(np.random.default_rng(0).permutation(rows)[:size]))


def top_features(results: OnsetResults) -> dict[str, list[list[str]]]:
    """For the first evaluation set: a row for each feature, and a column for each model."""
    found = {}
    for name, assessment in list(results.showable.items())[:1]:
        own = {
            model: dict(_top_features(results, model, assessment)) for model in results.predictors
        }
        features = dict.fromkeys(f for model in [results.best, *own] for f in own[model])
        found[name] = [[f, *(factors.get(f, "") for factors in own.values())] for f in features]
    return found


def _top_features(
    results: OnsetResults, model: str, assessment: Assessment[Histories]
) -> list[tuple[str, str]]:
    predictor = results.predictors[model]
    riskiest = np.argsort(-assessment.scores[model].probabilities[:, 1], kind="stable")
    riskiest = riskiest[assessment.on.examples.is_typical[riskiest]]
    tenth = riskiest[: max(len(riskiest) // 10, 100)]
    found = contributions(predictor, _some(assessment.on.examples.inputs, tenth))
    holders, totals = np.bincount(found.features), np.bincount(found.features, found.effects)
    order = [t for t in np.argsort(-totals, kind="stable") if holders[t] > SMALL_COUNT]
    order = [t for t in order if totals[t] / holders[t] >= MIN_EFFECT]
    return [
        (feature_name(predictor.encoder, at), f"{np.exp(totals[at] / holders[at]):.2f}")
        for at in map(int, order[:10])
    ]


def slice_names(windows: Windows) -> list[str]:
    starts = range(windows.observation_months, 0, -windows.slice_months)
    return [f"{start} to {start - windows.slice_months} months before" for start in starts]


def slice_heatmaps(maps: Heatmaps, predictor: OnsetPredictor, masked: bool) -> Iterator[Heatmap]:
    """In thousandths of all attention."""
    for at, name in enumerate(slice_names(predictor.study.windows)):
        pairs, patients = maps.pairs[at], maps.patients[at]
        if not (shown := _most_attended(pairs, patients > SMALL_COUNT * masked)):
            continue
        cells = np.ix_(shown, shown)
        yield heatmap(
            f"{name}, weight {maps.slice_weights[:, at].mean():.2f}",
            [predictor.encoder.name(token) for token in maps.tokens[shown]],
            1000 * pairs[cells],
            # The square root, or the diagonal would outshine every pair.
            np.sqrt(pairs[cells] / maps.pairs.max()),
            patients[cells] * masked,
            lambda value: f"{value:.1f}" if value < 10 else f"{value:.0f}",
        )


def _most_attended(pairs: np.ndarray, is_showable: np.ndarray) -> list[int]:
    """A feature is passed over if most of its cells would be masked."""
    shown: list[int] = []
    for at in np.argsort(-pairs.sum(axis=1), kind="stable").tolist():
        if is_showable[at, [*shown, at]].mean() > 0.5 and len(shown) < HEATMAP_SIZE:
            shown.append(at)
    return shown


def attention(results: OnsetResults) -> Iterator[MeanAttention]:
    predictors = results.predictors.values()
    savehrs = (one for one in predictors if one.study.models[one.name].model == "savehr")
    savehr = next(savehrs, results.model)
    for name, assessment in with_cases(results).items():
        examples, encoder = assessment.on.examples, savehr.encoder
        cases = _some(examples.inputs, np.flatnonzero(examples.labels), 2000)
        if "/" in name or not (maps := heatmaps(savehr, cases)):
            continue
        everyone = _some(examples.inputs, np.flatnonzero(examples.is_typical), 5000)
        overall = heatmaps(savehr, everyone)
        assert overall is not None
        codes = everyone.bags[:, encoder.demographics :].sum(axis=1)
        by_count = {"all slices": binned(codes, overall.slice_weights.ravel())}
        weights = [one.slice_weights.mean(axis=0).tolist() for one in (overall, maps)]
        yield MeanAttention(
            name,
            list(slice_heatmaps(maps, savehr, masked=True)),
            list(zip(slice_names(savehr.study.windows), *weights, strict=True)),
            curves(by_count, {}, "o", xlabel="codes in the slice", ylabel="weight of the slice"),
        )
