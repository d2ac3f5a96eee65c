"""Results as text for a terminal."""

from collections.abc import Mapping, Sequence
from typing import Any

from tabulate import tabulate

from pipeline_lib.privacy import WITHHELD, as_text


def in_words(value: Any) -> str:
    if isinstance(value, Mapping):
        parts = [
            f"{key.replace('_', ' ')}: "
            + ("({})" if isinstance(inner, Mapping) else "{}").format(in_words(inner))
            for key, inner in value.items()
        ]
        return ", ".join(parts) or "none"
    if isinstance(value, list):
        return ", ".join(map(in_words, value)) or "none"
    return format(value, {int: ",", float: ".3f"}.get(type(value), ""))


def leaderboard(result: Mapping[str, Any], columns: Sequence[str]) -> str:
    def cell(name: str, value: float | None) -> str:
        if value is not None:
            return f"{value:.3f}"
        # Cross-validation has no sizes of its own, and is masked where any set is.
        sizes = [result["sets"][name]] if name in result["sets"] else result["sets"].values()
        is_masked = any(isinstance(one.get(k), str) for one in sizes for k in ("rows", "cases"))
        return WITHHELD if is_masked else "not estimable"

    metrics = result["metrics"]
    rows = [
        [name if at == 0 else "", model, *(cell(name, by_set[name][column]) for column in columns)]
        for name in metrics[result["best"]]
        for at, (model, by_set) in enumerate(metrics.items())
        if name in by_set
    ]
    table = tabulate(
        rows,
        ["on", "model", *columns],
        disable_numparse=True,
        colalign=["left", "left", *["right"] * len(columns)] if rows else None,
    )
    sizes = [f"{name}: {in_words(facts)}" for name, facts in result["sets"].items()]
    first = columns[0]
    gains = [
        f"{name}: {first} of {result['best']} less that of {baseline} is {gain[first]:+.3f} "
        f"({gain[f'{first}_low']:+.3f} to {gain[f'{first}_high']:+.3f})"
        for baseline, by_set in result["gains"].items()
        for name, gain in by_set.items()
        if gain
    ]
    return "\n".join([table, "", *gains, *sizes, f"Report: {result['report']}"])


def scoring_in_words(population: str, summary: Mapping[str, Any]) -> str:
    """Its counts may be masked."""
    when = f", as of {summary['as_of']}" if "as_of" in summary else ""
    files = {summary["out"]: "Scores"} | (
        {summary["ranked_list"]: "Ranked list"} if "ranked_list" in summary else {}
    )
    lines = [
        f"Scored {as_text(summary['scored'])} of {population} with version "
        f"{summary['model_version']} ({summary['model']}){when}.",
        *(f"{what}: {file}" for file, what in files.items()),
        summary["drift_in_words"],
        f"The model does not know {summary['unknown_share']:.1%} of its codes or words.",
        *(f"not scored: {as_text(rows)} {why}" for why, rows in summary["not_scored"].items()),
    ]
    return "\n  ".join(lines)


def follow_up_in_words(result: Mapping[str, Any]) -> str:
    batches = [
        "\n  ".join([f"{one['name']}: {one['status']}", *one["words"]]) for one in result["batches"]
    ]
    alerts = [f"ALERT: {alert}" for alert in result["alerts"]]
    return "\n".join([*alerts, *batches]) or "No published scores are waiting for their outcomes."
