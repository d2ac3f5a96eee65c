"""The code sets that a study may name."""

from importlib.resources import files

import yaml

from pipeline_lib.study.settings import UnknownName


def bundled_code_set(name: str) -> dict[str, list[str]]:
    folder = files(__name__)
    known = sorted(
        file.name.removesuffix(".yaml") for file in folder.iterdir() if file.name.endswith(".yaml")
    )
    if name not in known:
        raise UnknownName("code set", name, known)
    return yaml.load((folder / f"{name}.yaml").read_text("utf-8"), yaml.BaseLoader)["codes"]
