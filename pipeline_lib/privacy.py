"""What may leave the workspace. A count of 1-10 patients could single someone out, and so may not.

Nor may the counts and metrics from which such a count would follow by arithmetic.
"""

from collections.abc import Callable, Mapping
from typing import Any

SMALL_COUNT = 10
MASK = f"≤{SMALL_COUNT}"
# A word, a label or a code that fewer patients have may be a name.
MIN_PATIENTS = 3
WITHHELD = "withheld"
Counts = Mapping[str, int]

# The keys of summaries under which patients are counted: apart, and as the parts of a whole.
_COUNTS = ("unlabelled", "rows", "cases", "scored", "lost")
_SEPARATE = ("conflicts", "implausible", "dropped", "patient_rows_dropped")
_LEFT_OUT = ("overlap_left_out", "other_labels_left_out")
_PARTS = ("excluded", "groups", "splits", "not_scored")
# These go by ranks, and so say nothing of how many cases there are.
_OF_RANKS = ("auroc", "calibration_slope")


def is_small_count(count: float) -> bool:
    return 0 < count <= SMALL_COUNT


def masked_count(count: int) -> str:
    return MASK if is_small_count(count) else f"{count:,}"


def rounded_count(count: int) -> str:
    """For counts that overlap with those of another table, and could be subtracted from them."""
    return masked_count(count) if count <= SMALL_COUNT else f"≈{(count + 5) // 10 * 10:,}"


def _small(parts: Counts) -> list[int]:
    """The masked parts, if their sum would give them away."""
    small = [count for count in parts.values() if is_small_count(count)]
    latitude = min(sum(small) - len(small), SMALL_COUNT * len(small) - sum(small))
    return small if len(small) == 1 or latitude < 3 else []


def _cover(parts: Counts, choose: Callable = min) -> str | None:
    """The part that is blurred, so that the total does not tell the masked ones."""
    larger = [name for name, count in parts.items() if count > SMALL_COUNT]
    return choose(larger, key=parts.__getitem__) if larger and _small(parts) else None


def _blurred(count: int, small: list[int]) -> str:
    """Made from the sum alone, so that it rules out no value of the masked parts."""
    total = count + sum(small)
    return f"{max(total - SMALL_COUNT * len(small), SMALL_COUNT + 1):,}-{total - len(small):,}"


def masked_parts(parts: Counts, choose: Callable = min) -> dict[str, str]:
    """For counts whose total is shown."""
    texts = {name: masked_count(count) for name, count in parts.items()}
    if cover := _cover(parts, choose):
        texts[cover] = _blurred(parts[cover], _small(parts))
    return texts


def rounded_parts(parts: Counts) -> dict[str, str]:
    cover = _cover(parts)
    return {
        name: masked_parts(parts)[name] if name == cover else rounded_count(count)
        for name, count in parts.items()
    }


def hidden_parts(parts: Counts) -> set[str]:
    """Those of which no metric may be shown, since a metric is a ratio of counts."""
    cover = _cover(parts)
    return {name for name, count in parts.items() if is_small_count(count) or name == cover}


def masked(summary: Mapping[str, Any]) -> dict[str, Any]:
    """The summary of a table, an evaluation set or a scoring job. An exact count stays a number."""

    def kept(texts: Mapping[str, str], counts: Counts) -> dict[str, int | str]:
        return {k: counts[k] if text == f"{counts[k]:,}" else text for k, text in texts.items()}

    def apart(counts: Counts) -> dict[str, int | str]:
        return kept({name: masked_count(count) for name, count in counts.items()}, counts)

    left_out = {key: summary[key] for key in _LEFT_OUT if key in summary}
    public = dict(summary) | apart({k: summary[k] for k in _COUNTS if k in summary} | left_out)
    public |= {key: apart(summary[key]) for key in _SEPARATE if key in summary}
    for key in filter(summary.__contains__, _PARTS):
        # The largest, since a smaller one such as the cases is shown again elsewhere.
        public[key] = kept(masked_parts(summary[key], max), summary[key])
    if "unknown_labels" in summary:
        public["unknown_labels"] = rounded_parts(summary["unknown_labels"])

    left_out = left_out or summary.get("excluded", {})
    for key, beside in [("scored", summary.get("not_scored", {})), ("rows", left_out)]:
        if summary.get(key, 0) > SMALL_COUNT and (small := _small(beside)) and not _cover(beside):
            public[key] = _blurred(summary[key], small)
    if summary.get("cases", 0) > SMALL_COUNT and is_small_count(
        others := summary["rows"] - summary["cases"]
    ):
        public["cases"] = _blurred(summary["cases"], [others])
    if "candidates" in summary:
        public["candidates"] = _whole(summary["candidates"], summary["excluded"])
    return public


def as_text(count: int | str) -> str:
    """Of a count in a masked summary."""
    return count if isinstance(count, str) else f"{count:,}"


def _whole(count: int, parts: Counts) -> int | str:
    """A total, of which the rest is shown too. It is blurred where no part can be."""
    if is_small_count(count):
        return MASK
    if (small := _small(parts)) and not _cover(parts):
        rest = count - sum(small)
        return f"{rest + len(small):,}-{rest + SMALL_COUNT * len(small):,}"
    return count


def is_masked(facts: Mapping[str, Any]) -> bool:
    """Whether an evaluation set's size, or its number of cases, is not shown exactly."""
    return any(masked(facts).get(key) != facts.get(key) for key in ("rows", "cases"))


def masked_metrics(metrics: Mapping[str, Any], facts: Mapping[str, Any]) -> dict[str, Any]:
    """The metrics, or their intervals, of a set with these facts. One that is withheld is None."""
    if not is_masked(facts):
        return dict(metrics)
    is_small = is_small_count(facts["rows"]) or masked(facts).get("cases") != facts.get("cases")
    return {
        name: round(value, 3)
        if value is not None
        and (name.startswith(_OF_RANKS) if is_small else not name.startswith("prevalence"))
        else None
        for name, value in metrics.items()
    }


def rounded(metrics: Mapping[str, Any]) -> dict[str, Any]:
    """For patients whose number is not shown: an exact ratio would tell it."""
    return {
        name: value and float(format(value, ".2g" if name.startswith("prevalence") else ".4g"))
        for name, value in metrics.items()
    }


def held_out_metrics(metrics: Mapping[str, Any]) -> dict[str, Any]:
    """Their prevalence would tell the training cases, and the attrition then those of `test`."""
    return rounded({k: None if k.startswith("prevalence") else v for k, v in metrics.items()})
