"""The question, and who was studied."""

import numpy as np
import pyarrow as pa
from markupsafe import Markup
from matplotlib.axes import Axes

from pipeline_lib.evaluation.assessment import Assessment
from pipeline_lib.onset.cohorts.attrition import attrition_steps
from pipeline_lib.onset.stages import PROSPECTIVE
from pipeline_lib.privacy import SMALL_COUNT, is_small_count, rounded_parts
from pipeline_lib.readers.values import value_counts
from pipeline_lib.report.html import Section, heading, side_by_side, table, tag
from pipeline_lib.report.plots import COLOURS, GREY, plot
from pipeline_lib.report.run import RunResults
from pipeline_lib.study.onset import OnsetStudy

MUCH_UNKNOWN = 0.1


def question(results: RunResults) -> Section:
    study: OnsetStudy = results.kind.study
    windows, rules, confirm = study.windows, study.eligibility, study.outcome.confirm
    section = Section("Question").add(*filter(None, [study.description]))
    section.add(
        f"Among patients aged {rules.min_age}-{rules.max_age} who have never had an outcome code, "
        f"who will get their first one {windows.buffer_months} to {windows.prediction_months} "
        f"months after the index date? It has to be confirmed: recorded on {confirm.encounters} "
        f"day(s) within {confirm.within_months} months. The model sees sex, race, age and the "
        f"codes of the {windows.observation_months} months before the index date.",
        plot(lambda axes: _draw_windows(axes, study), 9, 0.7, xlabel="months from the index date"),
        table(
            ["system", "outcome codes"],
            [(s, " ".join(c)) for s, c in study.outcome.codes.items()],
            "words",
        ),
    )
    if study.design.type == "case_control":
        section.add(
            "The models were trained on a case-control cohort, a design that flatters them. They "
            "were calibrated on the prospective cohort, and only the sets without 'case_control' "
            "in their name say how they would do in use."
        )
    return section


def _draw_windows(axes: Axes, study: OnsetStudy) -> None:
    windows = study.windows
    starts = range(-windows.observation_months, 0, windows.slice_months)
    spans = [
        (start, start + windows.slice_months, f"slice {at}", COLOURS[0])
        for at, start in enumerate(starts)
    ]
    spans += [
        (0, windows.buffer_months, "buffer", GREY),
        (windows.buffer_months, windows.prediction_months, "onset counts here", COLOURS[1]),
    ]
    for start, end, name, colour in spans:
        axes.barh(0, end - start, left=start, color=colour, edgecolor="white")
        if end - start > (windows.observation_months + windows.prediction_months) / 16:
            axes.text((start + end) / 2, 0, name, ha="center", va="center", color="white")
    axes.set(yticks=[], xticks=sorted({edge for span in spans for edge in span[:2]}))
    axes.spines["left"].set_visible(False)


def attrition(results: RunResults) -> Section:
    def diagram(population: str, steps: list[tuple[str, str, str]]) -> Markup:
        lines = [
            tag(
                "div",
                f"{sign.replace('-', '−').strip('=')} {count} {text}",
                style="step" if sign else "box",
            )
            for sign, text, count in steps
            if count != "0"
        ]
        return tag("div", heading(population), *lines, style="flow")

    diagrams = [
        diagram(population, attrition_steps(cohort))
        for population, tables in results.tables.items()
        for cohort in tables.values()
        if cohort.name == "cohort"
    ]
    section = Section("Attrition").add(side_by_side(diagrams))
    for population, tables in results.tables.items():
        if "enrolment" not in tables:
            section.add(
                f"{population} has no enrolment, so nobody there is lost to follow-up: a patient "
                "who leaves counts as a non-case, and risks are too low by as many as leave."
            )
    if any("enrolment" in tables for tables in results.tables.values()):
        section.add(
            "A patient whose enrolment ends before their label is known is lost to follow-up. The "
            "others are weighted to stand in for them, in fitting and in every figure."
        )
    return section


def description(results: RunResults) -> Section:
    section, prefix = Section("Populations"), PROSPECTIVE
    cohorts = {
        name: tables.get(prefix + "cohort", tables["cohort"]).read(
            ["label", "age", "sex", "race", "encounters"]
        )
        for name, tables in results.tables.items()
    }
    columns = {}
    for name, cohort in cohorts.items():
        is_case = cohort["label"].to_numpy() == 1
        parts = {"cases": cohort.filter(is_case), "others": cohort.filter(~is_case)}
        for title, size in rounded_parts({k: len(people) for k, people in parts.items()}).items():
            columns[f"{name}, {title}"] = {"patients": size} | _describe(parts[title])
    facts = list(dict.fromkeys(fact for column in columns.values() for fact in column))
    section.add(
        table(["", *columns], [[f, *(c.get(f, "") for c in columns.values())] for f in facts])
    )

    sets = {name: one for name, one in results.showable.items() if "/" not in name}
    for name, assessment in sets.items():
        unknown = float(assessment.on.examples.inputs.unknown_shares.mean())
        section.metrics[f"{name}/unknown_share"] = unknown
        section.add(
            f"In {name}, {unknown:.1%} of a patient's codes are outside the model's vocabulary."
        )
        if unknown > MUCH_UNKNOWN and name != "test":
            section.cautions.append(
                f"In {name}, the model does not know {unknown:.0%} of the codes."
            )
        if name != "test":
            section.add(
                heading(f"Codes that shift most, from training to {name}"),
                _shift(results, assessment),
            )
    return section


def _describe(people: pa.Table) -> dict[str, str]:
    facts: dict[str, str] = {}
    if len(people) <= SMALL_COUNT:
        return facts
    for name in ("age", "encounters"):
        values = people[name].to_numpy()
        facts[f"{name}, mean (SD)"] = f"{values.mean():.1f} ({values.std():.1f})"
    for name in ("sex", "race"):
        counts = value_counts(people[name].fill_null("unknown"))
        # A rare value may be free text, and so is not named.
        rare = sum(count for count in counts.values() if is_small_count(count))
        counts = {k: n for k, n in sorted(counts.items()) if n > SMALL_COUNT} | (
            {"rarer values": rare} if rare else {}
        )
        facts |= {f"{name}: {value}": text for value, text in rounded_parts(counts).items()}
    return facts


def _shift(results: RunResults, assessment: Assessment) -> Markup:
    encoder, inputs = results.model.encoder, assessment.on.examples.inputs
    holders = np.bincount(inputs.totals().indices, minlength=len(encoder.tokens))
    before, after = np.array(encoder.prevalences), holders / len(inputs)
    spread = np.sqrt((before * (1 - before) + after * (1 - after)) / 2).clip(1e-9)
    shifts = (after - before) / spread
    order = [
        at
        for at in np.argsort(-abs(shifts))
        if at >= encoder.demographics and not is_small_count(holders[at])
    ]
    rows = [
        [encoder.name(at), f"{before[at]:.1%}", f"{after[at]:.1%}", f"{shifts[at]:+.2f}"]
        for at in order[:10]
    ]
    return table(["code", "patients in training", "patients here", "standardised difference"], rows)
