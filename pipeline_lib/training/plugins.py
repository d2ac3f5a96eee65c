"""Models of the user's own. A study or a stored model holds only a name, and never a module."""

import hashlib
import inspect
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any, Literal

import cloudpickle

from pipeline_lib.errors import InputError

Family = Literal["classifier", "network"]
GROUPS: dict[Family, str] = {
    "classifier": "cohortline.classifiers",
    "network": "cohortline.networks",
}
# Those that a call has registered. Each is a factory, or for a classifier also an estimator.
REGISTERED: dict[str, tuple[Family, Any]] = {}


@cache
def _installed() -> dict[str, tuple[Family, EntryPoint]]:
    return {
        entry.name: (family, entry)
        for family, group in GROUPS.items()
        for entry in entry_points(group=group)
    }


def family_of(name: str) -> Family | None:
    """Without importing it."""
    found = REGISTERED.get(name) or _installed().get(name)
    return found[0] if found else None


def load_plugin(name: str, family: Family) -> Any:
    if family_of(name) != family:
        raise InputError(
            f"The model '{name}' is not registered here. Install the package that has it under the "
            f"entry points of {GROUPS[family]}, or call `cohortline.register_{family}` first."
        )
    return REGISTERED[name][1] if name in REGISTERED else _installed()[name][1].load()


def requirements_of(names: Iterable[str]) -> list[str]:
    """The installed packages that provide these."""
    packages = (_installed()[name][1].dist for name in names if name in _installed())
    return sorted({f"{package.name}=={package.version}" for package in packages if package})


def plugin_fingerprint(name: str, family: Family) -> list[str]:
    """Changes with the plugin's parameters, its module's source or its package's version."""
    plugin, source = load_plugin(name, family), ""
    with suppress(OSError, TypeError):  # a notebook has no source, and is pickled by value
        source = inspect.getsource(inspect.getmodule(plugin) or plugin)
    digest = hashlib.sha256(cloudpickle.dumps(plugin) + source.encode()).hexdigest()
    return [digest, *requirements_of([name])]
