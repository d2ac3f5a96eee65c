"""The question, and who was studied."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from markupsafe import Markup
from matplotlib.axes import Axes

from pipeline_lib.evaluation.assessment import Assessment
from pipeline_lib.onset.cohorts.attrition import attrition_steps
from pipeline_lib.onset.cohorts.stages import deployed_prefix
from pipeline_lib.onset.cohorts.training_tables import FURTHER
from pipeline_lib.onset.features.descriptions import token_of
from pipeline_lib.onset.features.histories import Histories
from pipeline_lib.onset.features.samples import stands_for
from pipeline_lib.onset.features.table_names import COLUMN
from pipeline_lib.onset.predictor import OnsetPredictor
from pipeline_lib.onset.question import pattern_in_words
from pipeline_lib.onset.report import OnsetResults
from pipeline_lib.onset.study import OnsetStudy
from pipeline_lib.privacy import SMALL_COUNT, is_small_count, rounded_parts
from pipeline_lib.report.plots import COLOURS, GREY, plot
from pipeline_lib.report.results import Figures
from pipeline_lib.runtime.storage import open_dataset
from pipeline_lib.runtime.tables import Summary
from pipeline_lib.runtime.tallies import count_by, tally


class UnknownCodes(NamedTuple):
    share: float
    shifts: list[list[str]]  # the codes whose prevalence differs most from that in training


CHART_LETTERS = 100  # that fit across the chart of the windows


def codes(predictor: OnsetPredictor) -> list[tuple[str, str, list[tuple[str, str]]]]:
    """A row for each system of each criterion."""

    def described(system: str, pattern: str) -> tuple[str, str]:
        words = predictor.encoder.descriptions.get(token_of(system, pattern), "")
        return pattern_in_words(system, pattern), words

    return [
        (criterion.name or place, system, [described(system, one) for one in patterns])
        for place, criterion in predictor.study.criteria.items()
        for system, patterns in criterion.patterns.items()
        if patterns
    ]


def periods(results: OnsetResults) -> dict[str, str]:
    found = {}
    for name, tables in results.tables.items():
        summary = tables[deployed_prefix(tables) + "cohort"].summary
        first, last = summary["months"]
        days = summary.get("index_dates", [])
        when = f"{len(days)} index dates up to" if len(days) > 1 else "index date"
        when = f"{when} {days[-1]}" if days else "each patient's own index dates"
        found[name] = f"records from {first} to {last}, {when}"
    return found


def further_rows(results: OnsetResults) -> Summary:
    cohorts = (tables.get(FURTHER + "cohort") for tables in results.tables.values())
    return next((cohort.summary for cohort in cohorts if cohort), {})


def windows_chart(study: OnsetStudy) -> Markup:
    return plot(
        lambda axes: _draw_windows(axes, study), 9, 0.7, xlabel="months from the index date"
    )


def _draw_windows(axes: Axes, study: OnsetStudy) -> None:
    windows = study.windows
    buffer, prediction = (round(span.in_months, 1) for span in (windows.buffer, windows.prediction))
    starts = range(-windows.observation_months, 0, windows.slice_months)
    spans: list[tuple[float, float, str, str]] = [
        (start, start + windows.slice_months, f"slice {at}", COLOURS[0])
        for at, start in enumerate(starts)
    ]
    spans += [
        (0, buffer, "buffer", GREY),
        (buffer, prediction, "outcome", COLOURS[1]),
    ]
    for start, end, name, colour in spans:
        axes.barh(0, end - start, left=start, color=colour, edgecolor="white")
        if end - start > (windows.observation_months + prediction) * len(name) / CHART_LETTERS:
            axes.text((start + end) / 2, 0, name, ha="center", va="center", color="white")
    axes.set(yticks=[], xticks=sorted({edge for span in spans for edge in span[:2]}))
    axes.spines["left"].set_visible(False)


def attrition(results: OnsetResults) -> list[tuple[str, list[tuple[str, str, str]]]]:
    return [
        (population, attrition_steps(table))
        for population, tables in results.tables.items()
        for table in tables.values()
        if table.name == "cohort"
    ]


def descriptions(results: OnsetResults) -> list[list[list[str]]]:
    """A table for each population, whose first row is its header."""
    found = []
    for name, tables in results.tables.items():
        names = ["label", "age", "sex", "race", "encounters"]
        cohort = tally(open_dataset(tables[deployed_prefix(tables) + "cohort"].path), names)
        is_case = cohort["label"].to_numpy() == 1
        parts = {"cases": cohort.filter(is_case), "others": cohort.filter(~is_case)}
        sizes = rounded_parts({title: _size(kinds) for title, kinds in parts.items()})
        columns = [{"members": sizes[title]} | _describe(parts[title]) for title in parts]
        facts = dict.fromkeys(fact for column in columns for fact in column)
        header = [f"{name} ({results.model.study.populations[name].role})", *parts]
        found.append([header, *([f, *(column.get(f, "") for column in columns)] for f in facts)])
    return found


def unknown_codes(results: OnsetResults, figures: Figures) -> dict[str, UnknownCodes]:
    found = {}
    for name, assessment in results.whole_sets.items():
        examples = assessment.on.examples
        share = float(examples.inputs.unknown_shares[examples.is_typical].mean())
        figures[f"{name}/unknown_share"] = share
        found[name] = UnknownCodes(share, [] if name == "test" else _shifts(results, assessment))
    return found


def missing_scores(results: OnsetResults) -> list[tuple[str, str, float]]:
    """Each set, existing score, and the share of members who lack it, if those are not few."""
    return [
        (name, score, float(np.average(missing, weights=stands_for(assessment.on.rows))))
        for name, assessment in results.whole_sets.items()
        for score in results.model.study.existing_scores
        if score in assessment.scores
        and (missing := np.isnan(assessment.on.rows[COLUMN + score].to_numpy())).sum() > SMALL_COUNT
    ]


def _size(kinds: pa.Table) -> int:
    return int(kinds["rows"].to_numpy().sum())


def _describe(kinds: pa.Table) -> dict[str, str]:
    """From a tally of the members."""
    facts: dict[str, str] = {}
    if _size(kinds) <= SMALL_COUNT:
        return facts
    rows = kinds["rows"].to_numpy()
    for name in ("age", "encounters"):
        mean = np.average(values := kinds[name].to_numpy(), weights=rows)
        spread = np.sqrt(np.average((values - mean) ** 2, weights=rows))
        facts[f"{name}, mean (SD)"] = f"{mean:.1f} ({spread:.1f})"
    for name in ("sex", "race"):
        named = kinds.select(["rows"]).append_column(name, kinds[name].fill_null("unknown"))
        counts = count_by(named, name)
        # A rare value may be free text, and so is not named.
        rare = sum(count for count in counts.values() if is_small_count(count))
        counts = {k: n for k, n in sorted(counts.items()) if n > SMALL_COUNT} | (
            {"rarer values": rare} if rare else {}
        )
        facts |= {f"{name}: {value}": text for value, text in rounded_parts(counts).items()}
    return facts


def _shifts(results: OnsetResults, assessment: Assessment[Histories]) -> list[list[str]]:
    examples = assessment.on.examples
    encoder, inputs = results.model.encoder, examples.where(examples.is_typical).inputs
    holders = np.bincount(inputs.totals().indices, minlength=len(encoder.tokens))
    before, after = np.array(encoder.prevalences), holders / len(inputs)
    spread = np.sqrt((before * (1 - before) + after * (1 - after)) / 2).clip(1e-9)
    shifts = (after - before) / spread
    order = [
        at
        for at in np.argsort(-abs(shifts)).tolist()
        if at >= encoder.demographics and not is_small_count(int(holders[at]))
    ]
    return [
        [encoder.name(at), f"{before[at]:.1%}", f"{after[at]:.1%}", f"{shifts[at]:+.2f}"]
        for at in order[:10]
    ]
