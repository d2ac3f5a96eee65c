"""The columns in which scores give a record's labels."""

import re

import numpy as np
import pyarrow as pa

from pipeline_lib.training.label_sets import given

UNSURE = "unsure"
BETWEEN_LABELS = "; "


def label_columns(
    probabilities: np.ndarray, classes: list[str], several: bool, least_confidence: float | None
) -> pa.Table:
    order = np.argsort(-probabilities, axis=1, kind="stable")
    ranked, columns = np.take_along_axis(probabilities, order, axis=1), {}
    for at, suffix in enumerate([""] if several else ["", "_2", "_3"]):
        exists, nothing = at < len(classes), pa.nulls(len(order))
        columns[f"label{suffix}"] = pa.array(classes).take(order[:, at]) if exists else nothing
        columns[f"probability{suffix}"] = ranked[:, at] if exists else nothing

    def likeliest(counts: np.ndarray, otherwise: str | None) -> list[str | None]:
        rows = (own[:count] for own, count in zip(order, counts, strict=True))
        return [BETWEEN_LABELS.join(classes[at] for at in row) or otherwise for row in rows]

    counts = given(ranked).sum(axis=1) if several else np.ones(len(order), int)
    if several:
        columns["labels"] = likeliest(counts, None)
    if least_confidence is not None:
        sure = (ranked >= least_confidence).sum(axis=1)
        columns["answer"] = likeliest(np.minimum(counts, sure), UNSURE)
    if several:
        columns |= {f"probability_{name}": probabilities[:, at] for at, name in enumerate(classes)}
    types = {name: "double" if name.startswith("probability") else "str" for name in columns}
    return pa.table(columns).cast(pa.schema(types))


def labels_listed(cell: str) -> list[str]:
    """Of the column `labels`. A label has a semicolon only within brackets."""
    return re.split(rf"{BETWEEN_LABELS}(?![^(]*\))", cell)
