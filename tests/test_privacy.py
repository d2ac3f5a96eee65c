"""Tries to get a small count, a rare text or a file's contents from what a run leaves."""

import json
import os
import re
import stat
from fractions import Fraction

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import load_file

from pipeline_lib.notes.features.ngram_counts import ngrams
from pipeline_lib.notes.features.readings import characters_of
from pipeline_lib.privacy import SMALL_COUNT, masked, masked_parts
from tests.helpers import notes_study, onset_study, tiny_onset_study


@given(
    st.integers(2 * SMALL_COUNT + 1, 999),
    st.lists(st.integers(2 * SMALL_COUNT + 1, 999), max_size=3),
)
def test_what_is_shown_is_the_same_whatever_the_masked_count(rest, others):
    """So nothing at all can be learnt of it, given the totals."""

    def masked_count(small):
        parts = {"small": small} | {f"part {n}": count for n, count in enumerate(others)}
        if others:
            largest = max(parts, key=parts.get)
            parts[largest] += SMALL_COUNT - small
        total = rest + sum(parts.values())
        return json.dumps(masked({"candidates": total, "excluded": parts}))

    assert len({masked_count(small) for small in range(1, SMALL_COUNT + 1)}) == 1


def test_a_small_count_cannot_be_had_by_subtraction():
    parts = {"a": 3, "b": 47, "c": 900, "d": 0}
    assert masked_parts(parts) == {"a": "≤10", "b": "40-49", "c": "900", "d": "0"}
    assert masked({"groups": {"a": 1, "b": 10, "c": 11}, "on": True}) == {
        "groups": {"a": "≤10", "b": "≤10", "c": 11},
        "on": True,
    }


def test_only_counts_of_patients_are_masked():
    summary = {"model_version": 1, "scored": 750, "not_scored": {"dead": 40}}
    assert masked(summary) == summary
    assert masked(summary | {"not_scored": {"dead": 4}})["scored"] == "744-753"


def logged(project, study):
    """Every metric of the study's runs, and the text of all that they hold."""
    runs = project.runs(study)
    metrics = {f"{run.info.run_name}/{k}": v for run in runs for k, v in run.data.metrics.items()}
    files = [p for p in (project.workspace / "mlartifacts").rglob("*") if p.is_file()]
    return metrics, {path: path.read_bytes() for path in [*files, project.workspace / "mlflow.db"]}


def test_four_cases_among_305_cannot_be_worked_out(project):
    def write(name, size, is_case):
        ids = [f"{name}{n}" for n in range(size)]
        births = [f"{1950 + n % 30}-0{1 + (name == 'e')}-01" for n in range(size)]
        patients = pd.DataFrame({"patient_id": ids, "birth_date": births, "sex": "F"})
        lines = [
            f"{p},2016-06-01,ICD10CM,{'I10' if is_case(n) or n % 3 == 0 else 'J06'}"
            for n, p in enumerate(ids)
        ]
        lines += [f"{p},2017-06-01,ICD10CM,I50.9" for n, p in enumerate(ids) if is_case(n)]
        days = pd.date_range("2016-06-01", periods=60).date
        lines += [f"{ids[n]},{day},LOCAL,Mrs-Smith" for n in (5, 6) for day in days]
        lines += [f"{p},2018-06-01,ICD10CM,J06" for p in ids]
        project.write(f"{name}/patients.csv", patients.to_csv(index=False))
        project.write(f"{name}/events.csv", "\n".join(["patient_id,date,system,code", *lines]))
        quiet = [f"{year}-{month:02}" for year in (2016, 2017, 2018) for month in range(1, 13)]
        files = {table: f"{name}/{table}.csv" for table in ("patients", "events")}
        return files | {"coverage": ["2016-01-01", "2018-12-31"], "quiet_months": quiet}

    study = tiny_onset_study(**write("d", 2000, lambda n: n % 7 == 0)) | {"models": "logistic"}
    study["populations"]["small"] = {"role": "external"} | write("e", 305, lambda n: n < 4)
    outcome = project.call("run", project.study(study | {"bootstrap": 20}))
    metrics, files = logged(project, "tiny")
    texts = [
        re.sub(rb"(?s)<(svg|style).*?</\1>", b"", text)
        for path, text in files.items()
        if path.suffix in (".html", ".json") and "models" not in path.parts
    ]
    everything = b" ".join(texts).decode() + outcome.out + outcome.err
    assert not [path for path, content in files.items() if b"smith" in content.lower()]
    assert "305" in everything
    assert not re.search(r"(?<![\w.,-])301(?![\w.,-])|0\.013", everything)
    of_small = {name: value for name, value in metrics.items() if "/small/" in name}
    assert of_small["tiny/small/auroc"] > 0.5
    assert not [
        n
        for n, value in of_small.items()
        if Fraction(value).limit_denominator(999) == Fraction(4, 305)
    ]
    assert not [name for name in of_small if re.search("prevalence|brier|loss|observed", name)]
    assert not [name for name in metrics if "held_out/prevalence" in name]


def test_text_of_fewer_than_three_patients_stays_in_the_workspace(project, simulated):
    secret, name = "肺炎 张三丰 13800138000", "欧阳锋"
    for clinic in ("clinic", "other"):
        notes = pd.read_csv(simulated / f"notes/{clinic}.csv")
        two = notes.patient.isin(notes.patient.unique()[:2])
        notes.loc[two, "present_history"] += f"，{name}" * 6
        once = notes.drop_duplicates("patient").index[10:40]
        notes.loc[once, "label"] = [f"{secret}{n}" for n in range(30)]
        project.write(f"notes/{clinic}.csv", notes.to_csv(index=False))
    settings = notes_study(
        project.folder,
        dictionary={"min_patients": 2},
        vectors={"min_count": 1, "size": 8, "epochs": 1},
        models=[{"ngram": {"min_patients": 1}}],
        split={"folds": 1},
    )
    outcome = project.call("run", project.study(settings))
    assert "rare labels" in outcome.out
    for path, content in (
        logged(project, "notes")[1] | {"": (outcome.out + outcome.err).encode()}
    ).items():
        for text in ("张三丰", "13800138000", name, name[:2]):
            assert text.encode() not in content, path
            assert json.dumps(text)[1:-1].encode() not in content, path
    [weights] = project.workspace.glob("mlartifacts/**/ngram/0.safetensors")
    assert not np.isin(ngrams(characters_of(pa.array([name])))[1][-1], load_file(weights)["grams"])


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.fixture
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def test_no_other_user_can_read_the_workspace_or_the_scores(project, simulated, usual_umask):
    study = project.study(onset_study(simulated, split={"folds": 1, "validation": 0.3}))
    project.json("run", study)
    assert mode(project.workspace) == 0o700

    for part in [project.workspace, *project.workspace.iterdir()]:  # as 0.2.0 left it
        part.chmod(0o755 if part.is_dir() else 0o644)
    shared = project.folder / "team"
    shared.mkdir()
    shared.chmod(0o2770)
    project.write("kept.csv", "").chmod(0o640)
    for name, expected in {"new.csv": 0o600, "kept.csv": 0o640, "team/new.csv": 0o660}.items():
        options = ["--population", "p2", "--model", 1, "--out", project.folder / name]
        project.json("score", study, *options)
        assert mode(project.folder / name) == expected
    assert [part.name for part in project.workspace.iterdir() if mode(part) & 0o077] == [
        "cohortline.json"
    ]
