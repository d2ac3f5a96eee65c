"""How far the data being scored lies from the data that the model was trained on."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

# For each aspect, such as age, counts over bins that the model fixes. Profiles can be added up.
Profile = Mapping[str, Sequence[float] | np.ndarray]


def shares(profile: Profile) -> dict[str, list[float]]:
    return {
        name: (np.divide(bins, max(np.sum(bins), 1))).round(4).tolist()
        for name, bins in profile.items()
    }


def added(profiles: Iterable[Profile]) -> Profile:
    total: dict[str, np.ndarray] = {}
    for profile in profiles:
        total = {name: np.add(total.get(name, 0), bins) for name, bins in profile.items()}
    return total


def drift(training: Profile, scoring: Profile) -> dict[str, float]:
    """Total variation distance: the share that would have to move for the two to match."""
    now = shares(scoring)
    return {name: float(np.abs(np.subtract(now[name], training[name])).sum() / 2) for name in now}
