"""From the label cells of a corpus to the labels that a model tells apart."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline_lib.privacy import MIN_PATIENTS
from pipeline_lib.readers.values import map_distinct, value_counts
from pipeline_lib.study.notes import Labels
from pipeline_lib.terminology.labels import NEXT_LABEL, code_and_name
from pipeline_lib.training.label_sets import NO_LABEL


@dataclass(frozen=True)
class LabelReader:
    several: bool
    label_map: Mapping[str, str | None]
    codes: Mapping[str, str] = field(default_factory=dict)  # of names that come without theirs

    def labels_in(self, cell: str) -> list[str] | None:
        """None if `label_map` leaves nothing of it."""
        if self.several:
            labels = [self._by_code(one) for one in cell.split(NEXT_LABEL)]
        else:
            labels = [self.label_map.get(cell, cell)]
        return list(dict.fromkeys(filter(None, labels))) or None

    def _by_code(self, diagnosis: str) -> str | None:
        for spelling in filter(None, (diagnosis, *code_and_name(diagnosis), self._key(diagnosis))):
            if spelling in self.label_map:
                return (mapped := self.label_map[spelling]) and self._key(mapped)
        return self._key(diagnosis)

    def _key(self, diagnosis: str) -> str:
        return code_and_name(diagnosis)[0] or self.codes.get(diagnosis, diagnosis)

    def labelled(self, records: pa.Table) -> pa.Table:
        """Adds the lists `labels`. `label` becomes the first of them, or as written if several."""
        cells = records["label"].combine_chunks()
        labels = map_distinct(cells, self.labels_in, pa.list_(pa.string()))
        first = pc.list_element(pc.split_pattern(cells, NEXT_LABEL) if self.several else labels, 0)
        at = records.schema.get_field_index("label")
        records = records.set_column(at, "label", pc.if_else(labels.is_valid(), first, None))
        return records.append_column("labels", labels)


def patients_of(corpus: pa.Table) -> pa.ChunkedArray:
    """Without a patient, each distinct text counts as one."""
    return pc.coalesce(corpus["patient"], corpus["text"])


def _nameable(lists: pa.ListArray, corpus: pa.Table) -> list[str]:
    patients = patients_of(corpus).combine_chunks().take(pc.list_parent_indices(lists))
    uses = pa.table({"label": lists.flatten(), "patient": patients})
    counts = uses.group_by("label").aggregate([("patient", "count_distinct")])
    counts = counts.sort_by([("patient_count_distinct", "descending"), ("label", "ascending")])
    return counts.filter(pc.field("patient_count_distinct") >= MIN_PATIENTS)["label"].to_pylist()


def nameable_labels(corpus: pa.Table) -> set[str]:
    """A rarer label may be free text about one patient, and so never leaves the workspace."""
    return set(_nameable(corpus["labels"].combine_chunks(), corpus))


def label_counts(corpus: pa.Table) -> dict[str, int]:
    return value_counts(corpus["labels"].combine_chunks().flatten())


def codes_of_names(train: pa.Table) -> dict[str, str]:
    """From cells as written: the names that go with one code only, the commonest first."""
    codes = defaultdict(set)
    written = pc.split_pattern(train["label"].combine_chunks(), NEXT_LABEL)
    for code, name in map(code_and_name, _nameable(written, train)):
        if code and name:
            codes[name].add(code)
    return {name: own.pop() for name, own in codes.items() if len(own) == 1}


def by_code(settings: Labels, codes: Mapping[str, str]) -> Labels:
    """Its lists may name a diagnosis by its code, its name or both."""
    reader, lists = LabelReader(True, {}, codes), settings.model_dump(include={"only", "exclude"})
    return settings.model_copy(
        update={key: reader.labels_in(NEXT_LABEL.join(own)) for key, own in lists.items() if own}
    )


def choose_classes(train: pa.Table, settings: Labels) -> list[str]:
    counts = Counter(label_counts(train))
    allowed = set(settings.only or nameable_labels(train)) - set(settings.exclude or [])
    return sorted(sorted(allowed, key=lambda label: (-counts[label], label))[: settings.top])


def with_only(corpus: pa.Table, classes: list[str], several: bool) -> pa.Table:
    """Of labelled records. Where a record may have several, one with none of these still counts."""
    if not several:
        return corpus.filter(pc.field("label").isin(classes))
    lists = corpus["labels"].combine_chunks()
    is_kept = pc.is_in(lists.flatten(), pa.array(classes))
    sizes = np.bincount(pc.list_parent_indices(lists).filter(is_kept), minlength=len(lists))
    kept = pa.ListArray.from_arrays(np.append(0, sizes.cumsum()), lists.flatten().filter(is_kept))
    return corpus.drop_columns("labels").append_column("labels", kept)


def numbered(lists: pa.ListArray, names: list[str], several: bool) -> np.ndarray:
    """As `label_sets.py` has them, or one number for each record."""
    numbers = pc.index_in(lists.flatten(), pa.array(names, pa.string())).to_numpy().astype(np.int64)
    if not several:
        return numbers
    sizes = pc.list_value_length(lists).to_numpy()
    sets = np.full((len(lists), sizes.max(initial=1)), NO_LABEL)
    sets[np.arange(sets.shape[1]) < sizes[:, None]] = numbers
    return sets
