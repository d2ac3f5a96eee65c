"""Counts of 1-10 patients could single someone out, so they stay inside the workspace."""

from collections.abc import Mapping
from typing import Any

FEW = 10
MASK = f"≤{FEW}"


def is_few(count: float) -> bool:
    return 0 < count <= FEW


def shown(count: int) -> str:
    return MASK if is_few(count) else f"{count:,}"


def shown_parts(parts: Mapping[str, int]) -> dict[str, str]:
    """For counts whose total is shown. A lone masked one could be had by subtraction."""
    texts = {name: shown(count) for name, count in parts.items()}
    larger = {name: count for name, count in parts.items() if count > FEW}
    if sum(map(is_few, parts.values())) == 1 and larger:
        name = min(larger, key=larger.__getitem__)
        tens = larger[name] // FEW * FEW
        texts[name] = f"{tens:,}-{tens + FEW - 1:,}"
    return texts


def masked(summary: Any) -> Any:
    """A JSON value with its small counts masked."""
    if isinstance(summary, Mapping):
        counts = {key: value for key, value in summary.items() if type(value) is int}
        hidden = {
            key: text for key, text in shown_parts(counts).items() if text != f"{counts[key]:,}"
        }
        return {key: hidden.get(key) or masked(value) for key, value in summary.items()}
    return summary
