"""The token that stands for each code among the features, such as `ICD9CM:428` for 428.0."""

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from pipeline_lib.onset.cohorts.matching import Codings
from pipeline_lib.sources.validation import schema
from pipeline_lib.study.features import Features
from pipeline_lib.terminology import icd

_TOKENS = schema(system="str", code="str", token="str")
# Ingest has removed the dot, so a category is a prefix of known length.
_CATEGORY_LENGTHS = {"ICD9CM": 3, "ICD10CM": 3, "ICD9Proc": 2}


def token_table(codings: Codings, features: Features) -> pa.Table:
    """A diagnosis that is mapped goes by its code or else its category. The rest keep theirs."""
    codes = codings.codes["system", "code"]
    mapped, rows = _mapped(features, {system for system, _ in codes}), []
    for system, code in codes:
        full = f"{system}:{code}"
        own = full if features.codes == "full" else f"{system}:{_category(system, code)}"
        token = features.respelt.get(full) or mapped.get(full) or mapped.get(own, own)
        rows.append({"system": system, "code": code, "token": token})
    return pa.Table.from_pylist(rows, _TOKENS)


def _category(system: str, code: str) -> str:
    is_external_cause = system == "ICD9CM" and code.startswith("E")
    return code[: 4 if is_external_cause else _CATEGORY_LENGTHS.get(system)]


def _mapped(features: Features, systems: set[str]) -> dict[str, str]:
    if features.codes == "ccs":
        return {code: f"CCS:{group}" for code, group in icd.ccs_groups().items()}
    if features.codes == "icd10_category" and "ICD9CM" in systems:
        return {f"ICD9CM:{old}": f"ICD10CM:{new}" for old, new in icd.icd10_categories().items()}
    return {}


def with_tokens(events: DataFrame, tokens: DataFrame) -> DataFrame:
    """`code` becomes the token, and `full` the event's own system and code."""
    return events.join(F.broadcast(tokens), ["system", "code"], "inner").withColumns(
        {"full": F.concat_ws(":", "system", "code"), "code": F.col("token")}
    )
