"""Reads a study of either kind. Airflow's parser imports this, so it needs no engine or library."""

from pathlib import Path
from typing import Any, cast

from pipeline_lib.errors import InputError
from pipeline_lib.notes.study import NotesStudy
from pipeline_lib.onset.study import OnsetStudy
from pipeline_lib.study.load import read_document, validate_document

Study = OnsetStudy | NotesStudy
KINDS: dict[str, type[Study]] = {"onset": OnsetStudy, "notes": NotesStudy}


def load_study(path: str | Path) -> Study:
    return parse_study(read_document(path), path)


def parse_study(document: dict[str, Any], file: str | Path | None) -> Study:
    if (kind := KINDS.get(str(document.get("kind")))) is None:
        raise InputError(f"{file or 'The study'}: a study needs `kind: onset` or `kind: notes`.")
    return cast(Study, validate_document(document, file, kind))


def study_from_dict(settings: dict[str, Any]) -> Study:
    """One that was stored, with a model or a run."""
    return KINDS[settings["kind"]].model_validate(settings, context={"stored": True})
