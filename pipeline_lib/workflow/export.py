"""Tables for use elsewhere: a cohort in the MEDS label schema, and a dictionary to review."""

from datetime import date, datetime, time, timedelta

import pyarrow as pa
import pyarrow.compute as pc

from pipeline_lib.errors import InputError
from pipeline_lib.kinds.studies import Study
from pipeline_lib.notes.corpus.dictionary import for_review
from pipeline_lib.runtime.engines import Engine
from pipeline_lib.runtime.storage import AnyPath, write, write_parquet
from pipeline_lib.workflow.build import build_populations, build_valid, require_population
from pipeline_lib.workflow.output import check_destination

LABELS = pa.schema(
    {"subject_id": pa.int64(), "prediction_time": pa.timestamp("us"), "boolean_value": pa.bool_()}
)


def export_labels(
    study: Study, population: str, out: AnyPath, engine: Engine, as_of: date | None
) -> int:
    require_population(study, population)
    if study.kind != "onset" or study.populations[population].role == "scoring":
        raise InputError("Only a development or external population of an onset study has labels.")
    check_destination(out, study, (".parquet",))
    tables = build_valid(study, population, engine, as_of)
    # MEDS has no weights, and a lost patient's label 0 would read as a fact.
    cohort = tables["cohort"].read(
        ["patient_id", "index_date", "label"], filters=pc.field("weight") > 0
    )
    if not pc.all(
        pc.match_substring_regex(cohort["patient_id"], r"^(0|-?[1-9][0-9]{0,18})$")
    ).as_py():
        raise InputError(f"MEDS needs whole numbers as ids, and '{population}' has others.")

    # MEDS lets a model see events at the prediction time itself, and our windows exclude their end.
    days = pc.dictionary_encode(cohort["index_date"].combine_chunks())
    last_moments = [
        datetime.combine((-study.gap).after(day), time()) - timedelta(microseconds=1)
        for day in days.dictionary.to_pylist()
    ]
    columns = [cohort["patient_id"], pa.array(last_moments).take(days.indices), cohort["label"]]
    labels = pa.table(columns, LABELS.names).cast(LABELS)
    write_parquet(out, labels.sort_by([(name, "ascending") for name in LABELS.names]))
    return len(labels)


def export_dictionary(study: Study, out: AnyPath, engine: Engine, as_of: date | None) -> int:
    if study.kind != "notes" or not study.dictionary.mine:
        raise InputError("Only a notes study with `dictionary.mine` on has a mined dictionary.")
    check_destination(out, study, (".tsv", ".txt"))
    if out.is_file():
        raise InputError(f"{out} exists already, and may hold somebody's edits. Name another file.")
    tables = build_populations(study, [study.development], engine, as_of)
    text = for_review(tables[study.development]["dictionary"])
    write(out, text.encode())
    return text.count("\n") - 1
