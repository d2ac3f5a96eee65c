"""An onset study's report."""

from functools import partial

from pipeline_lib.onset.question import question_in_words
from pipeline_lib.onset.report import (
    OnsetResults,
    charts,
    coefficients,
    explanations,
    performance,
    populations,
    subgroups,
)
from pipeline_lib.report.results import Figures, Report

LEADERBOARD = [
    ["auroc", "auprc"],
    ["prevalence", "brier", "calibration_slope", "observed_expected"],
]


def report(results: OnsetResults) -> Report:
    figures: Figures = {}
    study, linear = results.model.study, coefficients.coefficients(results)
    page = results.render(
        "onset/report/templates/run.html",
        LEADERBOARD,
        partial(performance.headlines, results.best),
        populations.periods(results),
        question=question_in_words(
            study.outcome, study.design, study.windows, study.eligibility, study.features
        ),
        further=populations.further_rows(results),
        codes=populations.codes(results.model),
        windows_chart=populations.windows_chart(study),
        attrition=populations.attrition(results),
        has_enrolment={name: "enrolment" in tables for name, tables in results.tables.items()},
        descriptions=populations.descriptions(results),
        unknown_codes=populations.unknown_codes(results, figures),
        missing_scores=populations.missing_scores(results),
        cases={name: one.on.facts["cases"] for name, one in results.assessments.items()},
        charts=charts.charts(results),
        miscalibrated=performance.miscalibrated(results),
        highest_risks=list(performance.highest_risks(results, figures)),
        recalibrations=dict(performance.recalibrations(results, figures)),
        subgroups=subgroups.subgroups(results, figures),
        subgroup_metrics=subgroups.METRICS,
        leak_checks=list(performance.leak_checks(results, figures)),
        models=list(results.predictors),
        top_features=explanations.top_features(results),
        coefficients=linear,
        attention=list(explanations.attention(results)),
    )
    return Report(page, figures, {one.file: one.as_csv() for one in linear})
