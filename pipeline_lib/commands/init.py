"""`init`."""

from argparse import Namespace
from importlib.resources import files
from pathlib import Path

from pipeline_lib.commands import Output
from pipeline_lib.errors import InputError


def init(options: Namespace) -> Output:
    path: Path = options.study
    if path.suffix not in (".yaml", ".yml") and not path.is_file():
        path /= "study.yaml"
    if path.exists():
        raise InputError(f"{path} exists already. Name another file.")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(
        files("pipeline_lib.study").joinpath(f"starters/{options.kind}.yaml").read_bytes()
    )
    return {
        "study": str(path)
    }, f"Wrote {path}. Point it at your data, then: cohortline check {path}"
