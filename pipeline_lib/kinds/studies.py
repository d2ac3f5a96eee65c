"""Reads a study of either kind. Airflow's parser imports this, so it needs no engine or library."""

from pathlib import Path
from typing import Any, cast

from pipeline_lib.errors import InputError
from pipeline_lib.notes.study import NotesStudy
from pipeline_lib.onset.study import OnsetStudy
from pipeline_lib.study.load import load_settings

Study = OnsetStudy | NotesStudy
KINDS: dict[str, type[Study]] = {"onset": OnsetStudy, "notes": NotesStudy}


def load_study(path: str | Path) -> Study:
    def kind(document: dict) -> type[Study]:
        if str(document.get("kind")) not in KINDS:
            raise InputError(f"{path}: a study file needs `kind: onset` or `kind: notes`.")
        return KINDS[document["kind"]]

    return cast(Study, load_settings(path, kind))


def study_from_dict(settings: dict[str, Any]) -> Study:
    return KINDS[settings["kind"]].model_validate(settings, context={"stored": True})
