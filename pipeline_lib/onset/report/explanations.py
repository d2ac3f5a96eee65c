"""What the models rely on, over a population."""

from collections.abc import Iterator

import numpy as np
from markupsafe import Markup

from pipeline_lib.onset.explanations.attention import Heatmaps, heatmaps
from pipeline_lib.onset.explanations.contributions import contributions
from pipeline_lib.onset.features.vocabulary import Histories, Vocabulary
from pipeline_lib.onset.report.performance import with_cases
from pipeline_lib.privacy import SMALL_COUNT
from pipeline_lib.report.html import Section, heading, side_by_side, table, tag
from pipeline_lib.report.plots import binned, curves, heatmap
from pipeline_lib.report.run import RunResults

SAMPLE = 400


def _some(inputs: Histories, rows: np.ndarray, size: int = SAMPLE) -> Histories:
    return inputs.take(np.sort(np.random.default_rng(0).permutation(rows)[:size]))


def top_features(results: RunResults) -> Section:
    section = Section("What each model relies on")
    for name, assessment in list(results.showable.items())[:1]:
        tables = []
        for model, predictor in results.predictors.items():
            riskiest = np.argsort(-assessment.scores[model].probabilities[:, 1], kind="stable")
            tenth = riskiest[: max(len(riskiest) // 10, 100)]
            found = contributions(predictor, _some(assessment.on.examples.inputs, tenth))
            holders, totals = np.bincount(found.tokens), np.bincount(found.tokens, found.effects)
            order = [
                token
                for token in np.argsort(-totals, kind="stable")
                if holders[token] > SMALL_COUNT
            ][:10]
            rows = [
                [predictor.encoder.name(t)[:56], f"{np.exp(totals[t] / holders[t]):.2f}"]
                for t in order
            ]
            tables.append(tag("div", heading(model), table(["code", "odds ×"], rows)))
        section.add(
            f"Among the patients of {name} whom a model puts in its top tenth: the codes that add "
            "most to their risks in all, and the factor by which each raises the odds of one who "
            "has it. This is measured by striking the code from the record.",
            side_by_side(tables),
        )
    return section


def slice_heatmaps(maps: Heatmaps, encoder: Vocabulary, patients: np.ndarray) -> Iterator[Markup]:
    names, codes = [encoder.name(t) for t in maps.tokens], [encoder.tokens[t] for t in maps.tokens]
    for at, pairs in enumerate(maps.pairs):
        title = f"slice {at}, weight {maps.slice_weights[:, at].mean():.2f}"
        # The square root, or the diagonal would outshine every pair.
        yield heatmap(
            np.sqrt(pairs), patients[at], names, codes, np.sqrt(maps.pairs.max()), title=title
        )


def attention(results: RunResults) -> Section:
    section = Section("Where SAVEHR looks")
    savehr = [p for p in results.predictors.values() if p.study.models[p.name].model == "savehr"]
    savehr = [*savehr, results.model][:1]
    for name, assessment in with_cases(results).items():
        examples, encoder = assessment.on.examples, savehr[0].encoder
        cases = _some(examples.inputs, np.flatnonzero(examples.labels), 2000)
        if "/" in name or not (maps := heatmaps(savehr[0], cases)):
            continue
        section.add(heading(f"Pairwise attention, mean over the cases of {name}"))
        section.add(side_by_side(slice_heatmaps(maps, encoder, maps.patients)))
        everyone = _some(examples.inputs, np.arange(len(examples)), 5000)
        if overall := heatmaps(savehr[0], everyone):
            weights, codes = (
                overall.slice_weights,
                everyone.bags[:, encoder.demographics :].sum(axis=1),
            )
            by_count = {"all slices": binned(codes, weights.ravel())}
            slices = [f"slice {at}" for at in range(everyone.slices)]
            means = [
                ["everyone", *weights.mean(axis=0)],
                ["cases", *maps.slice_weights.mean(axis=0)],
            ]
            chart = curves(
                by_count, {}, "o", xlabel="codes in the slice", ylabel="weight of the slice"
            )
            section.add(side_by_side([table(["mean weight", *slices], means), chart]))
    return section.add(
        "Colours are the square root of the attention; grey cells rest on few patients. Attention "
        "shows where the network looks, and not what moves the risk."
        if section.parts
        else "No SAVEHR model was evaluated on enough cases."
    )
