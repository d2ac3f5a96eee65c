"""Results as text for a terminal."""

from collections.abc import Mapping, Sequence
from typing import Any

from tabulate import tabulate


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
    metrics = result["metrics"]
    rows = [
        [name if at == 0 else "", model, *(by_set[name][column] for column in columns)]
        for name in metrics[result["best"]]
        for at, (model, by_set) in enumerate(metrics.items())
    ]
    table = tabulate(rows, ["on", "model", *columns], floatfmt=".3f", missingval="not estimable")
    sizes = [f"{name}: {in_words(facts)}" for name, facts in result["sets"].items()]
    return "\n".join([table, "", *sizes, f"Report: {result['report']}"])
