"""The sections of an onset study's report."""

from pipeline_lib.onset.report import explanations, performance, populations
from pipeline_lib.report.html import Section, bullets
from pipeline_lib.report.run import RunResults, leaderboard

METRICS = ["auroc", "auprc", "prevalence", "brier", "calibration_slope", "observed_expected"]
LIMITS = [
    "The outcome is a code in a record, which is not the same as having the disease. A patient who "
    "dies without it is a non-case. The lost are taken to have the same risks as those who stay.",
    "A contribution is what a code does to this model's answer. It is no cause of the disease.",
]


def sections(results: RunResults) -> list[Section]:
    return [
        populations.question(results),
        populations.attrition(results),
        populations.description(results),
        leaderboard(results, METRICS),
        performance.plots(results),
        performance.in_use(results),
        performance.subgroups(results),
        performance.leak_checks(results),
        explanations.top_features(results),
        explanations.attention(results),
        Section("Limits").add(bullets(LIMITS)),
    ]
