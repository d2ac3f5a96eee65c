"""What MLflow's pages say of each experiment, run and version, in Markdown.

Counts and metrics must have been masked before they come here.
"""

from collections.abc import Mapping
from typing import Any

from pipeline_lib.privacy import WITHHELD, as_text
from pipeline_lib.report.html import title_of, with_titles
from pipeline_lib.report.sets import role_in_words, size_in_words
from pipeline_lib.study.base import BaseStudy
from pipeline_lib.text import in_markdown, shortened
from pipeline_lib.tracking.registry import LOGGED_MODEL, Registry
from pipeline_lib.tracking.tracker import DESCRIPTION, REPORT, Tracker

# It also marks a description as ours. One that a person has rewritten is left alone.
FOOTER = "Kept by Cohortline. For research; not a medical device."
MAX_LETTERS = 5000  # MLflow's limit


def _joined(paragraphs: list[str]) -> str:
    return shortened("\n\n".join(filter(None, paragraphs)), MAX_LETTERS - 1)


def describe_run(tracker: Tracker, run_id: str, *paragraphs: str) -> None:
    tracker.client.set_tag(run_id, DESCRIPTION, _joined(list(paragraphs)))


def version_link(tracker: Tracker, version: int) -> str:
    return f"[version {version}]({tracker.version_address(version)})"


def report_link(tracker: Tracker, run_id: str) -> str:
    return f"[Open the report]({tracker.address(run_id, REPORT)})"


def question(study: BaseStudy) -> str:
    return in_markdown(shortened(f"{study.description} {study.asked}", 1000))


def describe_study(registry: Registry, study: BaseStudy) -> None:
    """On the experiment and on the registered model."""
    tracker, client, aliases = registry.tracker, registry.client, registry.aliases()
    places = " ".join(
        f"The {alias} is {version_link(tracker, aliases[alias])}."
        for alias in sorted(aliases)[::-1]
    )
    links = f"[Runs]({tracker.address()}) · [Versions]({tracker.version_address()})"
    terms = "The champion is the version that scores. A challenger has not passed the gate."
    text = _joined([f"{places} {question(study)}", f"{links}. {terms}", FOOTER])

    def is_ours(old: str | None) -> bool:
        return not old or (old.endswith(FOOTER) and old != text)

    if is_ours(client.get_experiment(tracker.experiment_id).tags.get(DESCRIPTION)):
        client.set_experiment_tag(tracker.experiment_id, DESCRIPTION, text)
    if is_ours(client.get_registered_model(study.name).description):
        client.update_registered_model(study.name, text)


def figures(metrics: Mapping[str, Any], names: list[str]) -> str:
    """Such as: AUROC 0.801 (0.741 to 0.860). `metrics` has the intervals too."""

    def figure(name: str) -> str:
        if (value := metrics[name]) is None:
            return f"{title_of(name)} {WITHHELD} or not estimable"
        low, high = (metrics.get(f"{name}_{end}") for end in ("low", "high"))
        return f"{title_of(name)} {value:.3f}" + (f" ({low:.3f} to {high:.3f})" if high else "")

    return ", ".join(figure(name) for name in names if name in metrics)


def results(study: BaseStudy, result: Mapping[str, Any]) -> str:
    """The best model's, as a list."""
    metrics, intervals = (result[key][result["best"]] for key in ("metrics", "intervals"))
    lines = [
        f"{name} ({role_in_words(study, name)}; {size_in_words(facts)}): "
        + figures(metrics[name] | intervals[name], study.metric_names.summary)
        for name, facts in result["sets"].items()
        if "/" not in name
    ]
    return "\n".join(f"- {in_markdown(line)}" for line in lines)


def verdict(version: int, decision: Mapping[str, Any]) -> str:
    """In plain text."""
    if decision["promoted"]:
        return f"Version {version} passed the gate, and became the champion."
    failed = "; ".join(check["reason"] for check in decision["checks"] if not check["passed"])
    return f"The gate refused version {version}: {with_titles(failed)}."


def describe_version(registry: Registry, version: int, run_id: str, *paragraphs: str) -> None:
    """On the version, and on the run that made it."""
    tracker = registry.tracker
    own, its_run = version_link(tracker, version), f"[Its run]({tracker.address(run_id)})"
    describe_run(tracker, run_id, *paragraphs, f"Registered as {own}.")
    text = _joined([*paragraphs, f"{its_run}."])
    registry.client.update_model_version(registry.name, str(version), text)
    if model_id := registry.find(version).tags.get(LOGGED_MODEL):
        registry.client.set_logged_model_tags(model_id, {DESCRIPTION: text})


def describe_evaluation(
    tracker: Tracker, run_id: str, study: BaseStudy, result: Mapping[str, Any], where: str = ""
) -> None:
    version, report = version_link(tracker, result["version"]), report_link(tracker, run_id)
    describe_run(tracker, run_id, f"How {version} did{where}. {report}.", results(study, result))


def add_to_version(registry: Registry, version: int, sentence: str) -> None:
    old = registry.find(version).description or ""
    registry.client.update_model_version(registry.name, str(version), _joined([sentence, old]))


def _as_of(facts: Mapping[str, Any]) -> str:
    return f", as of {facts['as_of']}" if facts.get("as_of") else ""


def describe_scoring(
    tracker: Tracker, run_id: str, population: str, summary: Mapping[str, Any]
) -> None:
    version = version_link(tracker, summary["model_version"])
    files = dict.fromkeys(summary[key] for key in ("out", "ranked_list") if key in summary)
    describe_run(
        tracker,
        run_id,
        f"**Scored {as_text(summary['scored'])} of {in_markdown(population)}** with {version}"
        f"{_as_of(summary)}. Written to {in_markdown(' and '.join(files))}.",
        f"{summary['drift_in_words']} The model does not know {summary['unknown_share']:.1%} of "
        "its codes or words.",
        "\n".join(
            f"- Not scored: {as_text(count)} {in_markdown(reason)}"
            for reason, count in summary["not_scored"].items()
        ),
    )


def describe_refusal(
    tracker: Tracker, run_id: str, version: int, settings: Mapping[str, Any], cause: str | None
) -> None:
    unsaid = "Its input was faulty. The cause may quote a record, so only the job's log has it."
    describe_run(
        tracker,
        run_id,
        f"**Refused to score {in_markdown(settings['population'])}** with "
        f"{version_link(tracker, version)}{_as_of(settings)}.",
        in_markdown(cause or unsaid),
    )
