"""What an evaluation set is, in words."""

from collections.abc import Mapping
from typing import Any

from pipeline_lib.privacy import as_text
from pipeline_lib.study.base import BaseStudy

_VARIANTS = {
    "case_control": "as a case-control cohort",
    "unseen_texts": "without the texts that training saw",
}


def role_in_words(study: BaseStudy, name: str) -> str:
    whole, _, variant = name.partition("/")
    role = "an external population, from outside the development data"
    if whole == "test":
        later = f", from {study.split.test_from} on" if study.split.test_from else ""
        role = f"the {study.split.test:.0%} of {study.development} kept out of training{later}"
    return f"{role}, {_VARIANTS[variant]}" if variant else role


def size_in_words(facts: Mapping[str, Any]) -> str:
    """From a set's masked facts."""
    rows = as_text(facts["rows"])
    if "cases" not in facts:
        return f"{rows} records"
    return f"{as_text(facts['cases'])} cases among {rows} members"
