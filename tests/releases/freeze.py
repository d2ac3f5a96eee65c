"""Stores what a release writes, for `tests/test_releases.py` to open with every later one.

Run it with the release installed: `python tests/releases/freeze.py ARCHIVE`. It works in `HOME`,
because MLflow stores absolute paths and those should name nobody's machine.
"""

import json
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import mlflow
import pandas as pd
import yaml

HOME = Path("/srv/cohortline-release")
SECTIONS = ["age", "sex", "chief_complaint", "present_history", "past_history", "examination"]
SHARED = {"bootstrap": 20, "split": {"folds": 2}, "select_by": "log_loss"}


def cohortline(*words):
    command = [sys.executable, "-m", "pipeline_lib", *words, "--json"]
    return json.loads(subprocess.check_output(command, cwd=HOME))


def onset(name, events, **changes):
    files = {"patients": "data/p1/patients", "events": events, "enrolment": "data/p1/enrolment"}
    return SHARED | {
        "name": name,
        "kind": "onset",
        "populations": {"p": {"role": "development"} | files},
        "outcome": {"codes": "heart_failure"},
        "features": {"min_count": 10},
        **changes,
    }


def write_data():
    cohortline("simulate", "data", "--patients", "1500", "--notes", "240")
    shutil.rmtree(HOME / "data/p2")
    # Spellings that a later release may read differently: a national ICD-10, full-width labels.
    events = pd.read_parquet(HOME / "data/p1/events")
    chinese = events[events.system == "ICD10CM"].assign(system="ICD10CN")
    chinese["code"] = chinese.code.str.replace(".", "").str[:4].str.ljust(4, "x") + "00"
    chinese["code"] = chinese.code.str[:3] + "." + chinese.code.str[3:]
    chinese.to_parquet(HOME / "data/chinese.parquet", index=False)
    notes = pd.read_csv(HOME / "data/notes/clinic.csv", dtype=str)
    notes.assign(label=notes.label + "（门诊）").to_csv(HOME / "data/notes/clinic.csv", index=False)


def raw_rows(study):
    """Input for the served model."""
    if study["kind"] == "notes":
        return pd.read_csv(HOME / "data/notes/other.csv", dtype=str)[SECTIONS].head(20)
    patients = pd.read_parquet(HOME / "data/p1/patients").head(20)
    events = pd.concat(pd.read_parquet(HOME / one) for one in study["populations"]["p"]["events"])
    events = events.drop(columns="description", errors="ignore")
    return patients.merge(events).assign(as_of="2019-01-01").astype("string").fillna("")


def main(archive):
    HOME.mkdir()
    write_data()
    clinic = {"records": "data/notes/clinic.csv", "sections": SECTIONS, "patient": "patient"}
    studies = [
        onset(
            "onset",
            ["data/p1/events", "data/p1/labs", "data/p1/hospital"],
            models=["savehr", "lightgbm", "logistic", "ensemble"],
        ),
        onset(
            "national",
            ["data/chinese.parquet"],
            outcome={"codes": {"ICD10CN": ["I50*", "I11.000"]}},
            models=["logistic"],
        ),
        SHARED
        | {
            "name": "notes",
            "kind": "notes",
            "populations": {"p": {"role": "development"} | clinic},
            "vectors": {"size": 16},
            "models": [{"cnn": {"maps": 8}}, "ngram", "ensemble"],
        },
    ]
    mlflow.set_tracking_uri(f"sqlite:///{HOME}/workspace/mlflow.db")
    (HOME / "expected").mkdir()
    for study in studies:
        name, file = study["name"], f"{study['name']}.yaml"
        (HOME / file).write_text(yaml.safe_dump(study, allow_unicode=True), "utf-8")
        result = cohortline("run", file)
        assert result["best"] == "ensemble" or len(study["models"]) == 1
        cohortline("promote", file, "--model", "1")
        cohortline("export-model", file, "--out", f"{name}.zip")
        cohortline("score", file, "--population", "p", "--out", f"expected/{name}_scores.parquet")
        metrics = cohortline("evaluate", file, "--population", "p")
        (HOME / f"expected/{name}_metrics.json").write_text(json.dumps(metrics))
        raw = raw_rows(study)
        raw.to_parquet(HOME / f"expected/{name}_input.parquet")
        served = mlflow.pyfunc.load_model(f"models:/{name}@champion").predict(raw)
        served.to_parquet(HOME / f"expected/{name}_served.parquet")

    def worth_keeping(member):
        member.uid = member.gid = 0
        member.uname = member.gname = ""
        return None if Path(member.name).name in ("__pycache__", "fits") else member

    with tarfile.open(archive, "w:xz", preset=9) as tar:
        tar.add(HOME, ".", filter=worth_keeping)
    shutil.rmtree(HOME)


if __name__ == "__main__":
    main(sys.argv[1])
