"""Cohortline as it is installed here, for whatever takes a copy of it along."""

import shutil
from importlib.metadata import requires, version
from importlib.resources import as_file, files
from pathlib import Path

from packaging.requirements import Requirement


def dependencies() -> list[Requirement]:
    """Without those that have a marker, which are extras or serve training alone."""
    needed = [Requirement(line) for line in requires("cohortline") or []]
    return [one for one in needed if not one.marker]


def pin(package: str) -> str:
    return f"{package}=={version(package).split('+')[0]}"


def copy_package(name: str, target: Path) -> None:
    with as_file(files(name)) as package:
        shutil.copytree(package, target, ignore=shutil.ignore_patterns("__pycache__", "py.typed"))
