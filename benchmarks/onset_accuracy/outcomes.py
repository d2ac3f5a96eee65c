"""The studies that are measured. Each has the defaults, but for its question."""

from pathlib import Path

from pipeline_lib.kinds.studies import parse_study
from pipeline_lib.study.load import read_document

PUBLIC = Path(__file__).parents[2] / "conf/public"
REAL = {
    "nafld": {"diabetes": {"ICD10CM": ["E11*"]}, "heart failure": {"ICD10CM": ["I50*"]}},
    "meps": {
        "heart failure": {"ICD9CM": ["428*"]},
        "kidney disease": {"ICD9CM": ["585*", "586*"]},
        "diabetes": {"ICD9CM": ["250*"]},
        "COPD": {"ICD9CM": ["491*", "492*", "496*"]},
        "hypertension": {"ICD9CM": ["401*"]},
        "coronary disease": {"ICD9CM": ["410*", "413*", "414*"]},
    },
}
SIMULATED = {
    "heart failure": "heart_failure",
    "kidney failure": "kidney_failure",
    "diabetes": "type_2_diabetes",
    "COPD": "copd",
}
# The defaults were chosen with seed 11. Most patients are for testing, to make intervals narrow.
SIMULATION = {"patients": 200_000, "notes": 0, "seed": 21}
SIMULATED_SPLIT = {"test": 0.8, "validation": 0.025}


def real_study(data, outcome, folds, seed):
    document = read_document(file := PUBLIC / f"{data}.yaml")
    document["outcome"]["codes"] = REAL[data][outcome]
    everyone = {"split": {"test": 0}, "cross_validation": {"folds": folds}, "seed": seed}
    return parse_study(document | everyone, file)


def simulated_study(folder, outcome):
    tables = {name: str(folder / "p1" / name) for name in ("patients", "events", "enrolment")}
    document = {
        "name": "simulated",
        "kind": "onset",
        "populations": {"p1": {"role": "development"} | tables},
        "outcome": {"codes": SIMULATED[outcome]},
        "split": SIMULATED_SPLIT,
    }
    return parse_study(document, None)
