"""Scores that were published, read back from any of the files that `score` writes."""

from collections.abc import Callable, Sequence
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from pipeline_lib.errors import InputError
from pipeline_lib.readers.columns import ColumnSpec
from pipeline_lib.readers.reader import Rows
from pipeline_lib.readers.values import as_text, map_distinct, to_mask
from pipeline_lib.sources.source import Source, file_source, listed_files
from pipeline_lib.sources.validation import RowValidator, TableSpec, schema
from pipeline_lib.study.base import Layout, Population

# `period` is what scores are followed up by: their day, or the month of each one's own index date.
RISKS = schema(
    patient_id="str", index_date="date32", risk="double", model_version="int32", period="str"
)
LABELS = schema(
    id="str", label="str", label_2="str", label_3="str", labels="str", model_version="int32"
)
_OURS = Population(role="scoring", max_dropped=0)


def published_risks(file: str) -> Source:
    names = ["patient_id", "as_of", "risk"]
    return _source(file, RISKS, names, ["index_date"], _raw_risks, _clean_risks)


def published_labels(file: str) -> Source:
    further = ["label_2", "label_3", "labels"]
    return _source(file, LABELS, ["id", "label"], further, _raw_labels, _clean_labels)


def _source(
    file: str,
    table: pa.Schema,
    names: Sequence[str],
    optional: Sequence[str],
    raw: Callable[[Rows], pa.Table],
    clean: Callable[[RowValidator], pa.Table],
) -> Source:
    headers = {name: name for name in [*names, *optional, "model_version"]}
    remedy = "Name a file that `cohortline score` wrote for this study."
    columns = ColumnSpec(headers, if_present=frozenset(optional), remedy=remedy)
    group = listed_files("scores", [file], Layout(), columns, raw, _OURS.encoding)
    return file_source(TableSpec("scores", table, clean), [group], _OURS, headers)


def _raw_labels(rows: Rows) -> pa.Table:
    cells = rows.cells
    if not (cells["labels"] or (cells["label_2"] and cells["label_3"])):
        raise InputError(f"{rows.file} needs the columns `label_2` and `label_3`, or `labels`.")
    return rows.table(**{name: rows[name] for name in cells})


def _raw_risks(rows: Rows) -> pa.Table:
    # The order of day and month is settled from the columns that end in "date".
    return rows.table(**{name.replace("as_of", "as_of_date"): rows[name] for name in rows.cells})


def _text(cells: pa.Array) -> pa.Array:
    """Without the ' that keeps a spreadsheet from running it."""
    return pc.replace_substring_regex(as_text(cells), r"^'([=+\-@＝＋－＠])", r"\1")


def _versions(validator: RowValidator) -> pa.Array:
    def number(text: str) -> int | None:
        digits = text.removesuffix(".0")
        return int(digits) if digits.isdecimal() and len(digits) < 9 else None

    versions = map_distinct(validator["model_version"], number, pa.int32())
    validator.drop(to_mask(versions.is_null()), "no model_version")
    return versions


def _risk(text: str) -> float | None:
    with suppress(ValueError):
        number = float(text.removesuffix("%").replace(",", ".")) / (100 if "%" in text else 1)
        return number if 0 <= number <= 1 else None
    return None


def _clean_risks(validator: RowValidator) -> pa.Table:
    try:
        as_of, own = validator.date("as_of_date"), validator.date("index_date", required=False)
    except InputError:
        raise InputError(
            "its dates do not say whether the day or the month comes first. Name the file as "
            "`score` wrote it, or save it as .xlsx."
        ) from None
    risks = map_distinct(validator["risk"], _risk, pa.float64())
    validator.drop(to_mask(risks.is_null()), "a risk that is no number from 0 to 1")
    return validator.table(
        patient_id=_text(validator.identifier("patient_id").dictionary_decode()),
        index_date=pc.coalesce(own, as_of),
        risk=risks,
        model_version=_versions(validator),
        period=pc.coalesce(pc.utf8_slice_codeunits(own.cast("str"), 0, 7), as_of.cast("str")),
    )


def _clean_labels(validator: RowValidator) -> pa.Table:
    labels = {name: _text(validator[name]) for name in LABELS.names[1:-1]}
    validator.drop(to_mask(labels["label"].is_null()), "no label")
    ids = _text(validator.identifier("id").dictionary_decode())
    return validator.table(id=ids, **labels, model_version=_versions(validator))
