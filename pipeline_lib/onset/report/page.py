"""An onset study's report."""

from pipeline_lib.onset.question import question_in_words
from pipeline_lib.onset.report import OnsetResults, explanations, performance, populations
from pipeline_lib.report.results import Figures, Report

METRICS = ["auroc", "auprc", "prevalence", "brier", "calibration_slope", "observed_expected"]


def report(results: OnsetResults) -> Report:
    figures: Figures = {}
    study = results.model.study
    page = results.render(
        "onset/report/templates/run.html",
        METRICS,
        version=results.version,
        question=question_in_words(
            study.outcome, study.design, study.windows, study.eligibility, study.features
        ),
        further=populations.further_rows(results),
        codes=populations.codes(study),
        windows_chart=populations.windows_chart(study),
        attrition=populations.attrition(results),
        has_enrolment={name: "enrolment" in tables for name, tables in results.tables.items()},
        description=populations.description(results),
        unknown_codes=populations.unknown_codes(results, figures),
        missing_scores=populations.missing_scores(results),
        cases={name: one.on.facts["cases"] for name, one in results.assessments.items()},
        charts=performance.charts(results),
        miscalibrated=list(performance.miscalibrated(results)),
        highest_risks=list(performance.highest_risks(results, figures)),
        recalibrations=list(performance.recalibrations(results, figures)),
        subgroups=performance.subgroups(results, figures),
        subgroup_metrics=performance.SUBGROUP_METRICS,
        leak_checks=list(performance.leak_checks(results, figures)),
        top_features=explanations.top_features(results),
        attention=list(explanations.attention(results)),
    )
    return Report(page, figures)
