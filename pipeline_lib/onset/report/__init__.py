"""The sections of an onset study's report."""

from pipeline_lib.onset.report import explanations, performance, populations
from pipeline_lib.report.html import Section, bullets
from pipeline_lib.report.run import Findings, leaderboard

METRICS = ["auroc", "auprc", "prevalence", "brier", "calibration_slope", "observed_expected"]
LIMITS = [
    "The outcome is a code in a record, which is not the same as having the disease. A patient who "
    "dies without it is a non-case. The lost are taken to have the same risks as those who stay.",
    "A contribution is what a code does to this model's answer. It is no cause of the disease.",
]


def sections(findings: Findings) -> list[Section]:
    return [
        populations.question(findings),
        populations.attrition(findings),
        populations.description(findings),
        leaderboard(findings, METRICS),
        performance.plots(findings),
        performance.in_use(findings),
        performance.subgroups(findings),
        performance.leak_checks(findings),
        explanations.top_features(findings),
        explanations.attention(findings),
        Section("Limits").add(bullets(LIMITS)),
    ]
