"""Concept sets as ATLAS exports them."""

import json
from pathlib import Path
from typing import Any

from pipeline_lib.study.settings import Settings
from pipeline_lib.terminology.codes import normalise_code, normalise_system

MAX_BYTES = 64 << 20


class Concept(Settings):
    id: str
    system: str | None = None
    code: str | None = None
    descendants: bool = False
    excluded: bool = False


def read_concept_set(file: Path) -> list[Concept]:
    if not file.is_file():
        raise ValueError(f"{file} is no local file. Relative paths start at the study file")
    if file.stat().st_size > MAX_BYTES:
        raise ValueError(f"{file}: a concept set may be {MAX_BYTES >> 20} MiB at most")
    try:
        document = json.loads(file.read_bytes())
        # It may be the whole definition, its expression, or the expression's items.
        for key in ("expression", "items"):
            document = document.get(key, document) if isinstance(document, dict) else document
        concepts = [_concept(item) for item in document]
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise ValueError(
            f"{file} is not a concept set's JSON as ATLAS exports it, with `items` that each have "
            "a `concept` and its CONCEPT_ID"
        ) from None
    if all(concept.excluded for concept in concepts):
        raise ValueError(f"{file} includes no concept")
    return concepts


def _concept(item: dict[str, Any]) -> Concept:
    concept = item["concept"]
    system = normalise_system(concept.get("VOCABULARY_ID") or "")
    return Concept(
        id=str(int(concept["CONCEPT_ID"])),
        system=system or None,
        code=normalise_code(system, str(concept.get("CONCEPT_CODE") or "")) or None,
        descendants=item.get("includeDescendants") or False,
        excluded=item.get("isExcluded") or False,
    )
