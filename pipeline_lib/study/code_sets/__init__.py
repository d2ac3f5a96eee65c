"""The code sets that a study may name. Each lists its SNOMED codes with their names."""

from functools import cache
from importlib.resources import files
from typing import Any

import yaml

from pipeline_lib.study.settings import UnknownName


@cache
def _code_sets() -> dict[str, dict[str, Any]]:
    return {
        file.name.removesuffix(".yaml"): yaml.load(file.read_bytes(), yaml.BaseLoader)["codes"]
        for file in files(__name__).iterdir()
        if file.name.endswith(".yaml")
    }


def bundled_code_set(name: str) -> dict[str, list[str]]:
    if name not in _code_sets():
        raise UnknownName("code set", name, sorted(_code_sets()))
    return {system: list(codes) for system, codes in _code_sets()[name].items()}


def bundled_descriptions() -> dict[str, str]:
    sets = _code_sets().values()
    return {f"SNOMED:{code}": name for one in sets for code, name in one["SNOMED"].items()}
