"""Intervals and paired differences, from resampling whole patients."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

# From how often each row is drawn to some metrics. One that the sample cannot support is NaN.
Statistic = Callable[[np.ndarray], Mapping[str, float]]
Interval = tuple[float, float]


@dataclass(frozen=True)
class Resamples:
    """Each model's metrics on the same resamples, which is what makes a difference paired."""

    draws: Mapping[str, Mapping[str, np.ndarray]]

    def interval(self, model: str, metric: str) -> Interval | None:
        return _middle_95(self.draws.get(model, {}).get(metric))

    def intervals(self, model: str, metrics: Iterable[str]) -> dict[str, float]:
        """As `<metric>_low` and `<metric>_high`."""
        return {
            f"{name}_{end}": bound
            for name in metrics
            for end, bound in zip(("low", "high"), self.interval(model, name) or (), strict=False)
        }

    def difference(self, model: str, other: str, metric: str) -> Interval | None:
        ours, theirs = (self.draws.get(name, {}).get(metric) for name in (model, other))
        return None if ours is None or theirs is None else _middle_95(ours - theirs)


def _middle_95(draws: np.ndarray | None) -> Interval | None:
    if draws is None or np.isfinite(draws).mean() < 0.5:
        return None
    low, high = np.quantile(draws[np.isfinite(draws)], [0.025, 0.975])
    return float(low), float(high)


def resample(
    statistics: Mapping[str, Statistic], groups: pa.Array, count: int, seed: int
) -> Resamples:
    encoded, rng = pc.dictionary_encode(groups), np.random.default_rng(seed)
    group_of_row, size = encoded.indices.to_numpy(), len(encoded.dictionary)
    draws: dict[str, dict[str, list[float]]] = {model: {} for model in statistics}
    for _ in range(count):
        times_drawn = np.bincount(rng.integers(size, size=size), minlength=size)
        weights = times_drawn.astype(np.float64)[group_of_row]
        for model, statistic in statistics.items():
            with np.errstate(divide="ignore", invalid="ignore"):
                for metric, value in statistic(weights).items():
                    draws[model].setdefault(metric, []).append(value)
    return Resamples({m: {k: np.array(v) for k, v in each.items()} for m, each in draws.items()})
