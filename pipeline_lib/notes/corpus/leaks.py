"""Signs that a corpus's labels are not what a model should learn from."""

import re
from collections.abc import Iterable, Mapping

import pyarrow as pa
import pyarrow.compute as pc

from pipeline_lib.notes.features.labels import LabelReader
from pipeline_lib.notes.study import NotesStudy
from pipeline_lib.study.notes import NotesPopulation
from pipeline_lib.terminology.labels import NEXT_LABEL, is_placeholder

MAX_SHARE_NAMED = 0.5
MAX_LABELS = 1000


def share_naming_their_label(records: pa.Table) -> float:
    """Of the labelled records, the share whose text holds the name of their first label."""
    labelled = records.select(["label", "text"]).drop_null()
    groups = labelled.group_by("label").aggregate([("text", "list")])
    named = 0
    for label, texts in zip(groups["label"].to_pylist(), groups["text_list"], strict=True):
        if pattern := _name_in(label.partition(NEXT_LABEL)[0]):
            named += pc.match_substring_regex(texts.values, pattern).true_count
    return named / max(len(labelled), 1)


def _name_in(label: str) -> str | None:
    """A pattern for 哮喘 from `J45.9 哮喘(急性)`. A number or one letter is anywhere by chance."""
    name = re.sub(
        r"^[a-z]\d\d[\d.x]*\s*(?=[^\d.x])|\s+[a-z]\d\d[\d.x]*$|(?<=..)\(.*\)$", "", label.lower()
    ).strip()
    if len(name) < 2 or not any(map(str.isalpha, name)):
        return None
    literal = re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", name)
    return f"(^|[^a-z]){literal}($|[^a-z])" if name.isascii() else literal


def labels_among(study: NotesStudy, name: str, cells: Iterable[str]) -> set[str]:
    reader = LabelReader(study.labels.several, study.populations[name].label_map)
    return {label for cell in cells for label in reader.labels_in(cell) or []}


def label_problems(study: NotesStudy, name: str, counts: Mapping[str, int]) -> list[str]:
    """`counts` is by cell."""
    population, labels = study.populations[name], labels_among(study, name, counts)
    problems = [_placeholder_question(population, counts), _too_many(study, population, labels)]
    return list(filter(None, problems))


def _too_many(study: NotesStudy, population: NotesPopulation, labels: set[str]) -> str | None:
    count = len(study.labels.only or labels)
    if population.role != "development" or min(count, study.labels.top or count) <= MAX_LABELS:
        return None
    return (
        f"There are {count:,} labels, and the limit is {MAX_LABELS:,}. Is the column free text? "
        "Keep the commonest with `labels.top`, or merge them with `label_map`."
    )


def _placeholder_question(population: NotesPopulation, counts: Mapping[str, int]) -> str | None:
    """Files often write -1 for a record that nobody labelled."""
    label = max(sorted(counts), key=counts.__getitem__, default="")
    if population.role == "scoring" or label in population.label_map or not is_placeholder(label):
        return None
    return (
        f"The commonest label is '{label}'. Does it mean that a record has no label? If so, write "
        f'`label_map: {{"{label}": null}}` under the population. If it is a real label, write '
        f'`label_map: {{"{label}": "{label}"}}`.'
    )


def leak_problem(share: float) -> str:
    return (
        f"{share:.0%} of the texts name their own label, so a model would read it off. Leave out "
        "the section that holds it"
    )
