"""Values, settings, history and the user's own columns, from the files to the reasons."""

import re
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import roc_auc_score

import cohortline
from pipeline_lib.errors import InputError
from pipeline_lib.kinds.serving import endpoint_for, load_predictor
from pipeline_lib.kinds.studies import parse_study
from pipeline_lib.runtime.engines import open_engine
from pipeline_lib.runtime.workspace import Workspace
from pipeline_lib.workflow.build import build_valid
from pipeline_lib.workflow.fitting import Fitting
from tests.helpers import Project, failures, onset_study, rows

SIZE = 1500
ONSET = "2018-06-01"


def write_records(project, age_effect=0.4, others=1.0):
    """The risk goes by a lab value, a code of long ago, a stay, two further columns and age."""
    rng, ids = np.random.default_rng(0), np.array([f"p{n}" for n in range(SIZE)])
    age, hba1c, poverty = (
        rng.integers(35, 79, SIZE),
        rng.normal(5.6, 0.4, SIZE),
        rng.normal(size=SIZE),
    )
    had, stayed, smokes, treated = rng.random((4, SIZE)) < 0.3
    log_odds = (hba1c - 5.6) * 3 + poverty * 0.8 + 1.5 * had + stayed + smokes - 1
    is_case = rng.random(SIZE) < expit(others * log_odds + age_effect * (age - 55) / 10 - 1.5)

    def events(who, day, system, code, **details):
        return pd.DataFrame(dict(patient_id=ids, date=day, system=system, code=code, **details))[
            who
        ]

    everyone = np.ones(SIZE, bool)
    parts = [
        events(everyone, "2017-03-01", "ICD10CM", "Z00.00", setting="outpatient"),
        events(everyone, "2015-11-01", "LOINC", "4548-4", value=5.4, unit="%"),
        events(everyone, "2017-11-01", "LOINC", "4548-4", value=hba1c.round(1), unit="%"),
        events(had, "2015-05-01", "ICD10CM", "O24.410"),
        events(stayed, "2017-08-01", "ICD10CM", "Z00.00", setting="inpatient"),
        events(treated, "2017-08-01", "RxNorm", "861007", description="metformin 500 mg"),
        events(is_case, ONSET, "ICD10CM", "E11.9"),
        events(rng.random(SIZE) < 0.2, ONSET, "ICD10CM", "Z00.00"),
        events(rng.random(SIZE) < 0.2, ONSET, "RxNorm", "861007"),
    ]
    people = {"patient_id": ids, "birth_date": [f"{2017 - one}-06-01" for one in age]}
    people |= {"sex": rng.choice(["F", "M"], SIZE), "race": rng.choice(["white", "black"], SIZE)}
    own = {"Patient ID": ids, "date": "2017-12-01", "Poverty": poverty.round(2)}
    own |= {"smoking": np.where(smokes, "Current", "never"), "old_score": -hba1c.round(3)}
    # An earlier answer, and one of the index date that tells the label.
    stale = {"Patient ID": ids, "date": "2016-01-01", "smoking": "current", "old_score": 0}
    late = {
        "Patient ID": ids,
        "date": "2018-01-01",
        "Poverty": 9 * is_case,
        "old_score": is_case * 1,
    }
    for name, table in {
        "patients": pd.DataFrame(people),
        "events": pd.concat(parts),
        "own": pd.concat(map(pd.DataFrame, [stale, own, late])),
    }.items():
        table.to_csv(project.folder / f"{name}.csv", index=False)


def study_of(population=None, **changes):
    files = {"patients": "patients.csv", "events": "events.csv", "dated_columns": "own.csv"}
    files |= {"coverage": ["2015-01-01", "2019-12-31"]}
    files["quiet_months"] = [f"{y}-{m:02}" for y in range(2015, 2020) for m in range(1, 13)]
    return {
        "name": "planted",
        "kind": "onset",
        "populations": {"p": {"role": "development"} | files | (population or {})},
        "outcome": {"codes": {"ICD10CM": "E11*"}, "confirm": {"encounters": 1}},
        "design": {"dates": "2018-01-01"},
        "eligibility": {"min_encounters": 1},
        "features": {"columns": ["poverty", "smoking"]} | changes.pop("features", {}),
        "existing_scores": "old_score",
        "split": {"folds": 2, "test": 0.3},
        "bootstrap": 50,
    } | changes


def table(project, name):
    return pd.read_csv(project.folder / f"{name}.csv", dtype=str)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("features"))
    write_records(project)
    project.file = project.study(
        study_of(models=["savehr", "logistic", "lightgbm", "bg", "ensemble"])
    )
    project.result = project.json("run", project.file)
    project.scoring = ["--population", "p", "--as-of", "2018-01-01", "--model", "1"]
    out = project.folder / "scores.parquet"
    project.json("score", project.file, *project.scoring, "--out", out, "--reasons", "9")
    project.scores = pd.read_parquet(out).set_index("patient_id")
    return project


@pytest.fixture
def records(project):
    write_records(project)
    return project


def test_every_model_learns_from_them_and_none_from_the_index_date(trained):
    for model in ("savehr", "logistic", "lightgbm", "bg", "ensemble"):
        assert 0.78 < trained.result["metrics"][model]["test"]["auroc"] < 0.9, model


def test_reasons_name_values_columns_settings_earlier_codes_and_age(trained):
    reasons = trained.scores["reasons"].str.split("; ").explode()
    for pattern in [
        r"HbA1c 6\.3%, rising \[LOINC:4548-4, on 2017-11-01\]",
        r"poverty 1\.\d+ \[on 2017-12-01\]",
        r"smoking: current \[on 2017-12-01\]",
        r"setting:inpatient \[on 2017-08-01\]",
        r"ICD10CM:O24 .* \[O24\.410 .*, last 2015-05-01\]",
        r"age 77",
    ]:
        assert reasons.str.fullmatch(pattern).sum() > 10, pattern
    assert not reasons.str.contains(r"HbA1c [45]\.[0-3]|age 3\d|poverty -[12]|old_score").any()
    patient = reasons.index[reasons.str.startswith("HbA1c 6.3")][0]
    explained = trained.json("explain", trained.file, *trained.scoring, "--id", patient)
    assert explained["risk"] == pytest.approx(trained.scores["risk"][patient], rel=1e-4)
    assert set(reasons[patient]) <= set(explained["reasons"])


def test_the_leaderboard_has_age_and_sex_and_the_existing_score(trained):
    result, scores = trained.result, table(trained, "own").query("date == '2017-12-01'")
    cohort = pd.read_parquet(trained.json("build", trained.file)["planted"]["p"]["cohort"])
    tested = cohort.query("split == 'test'").merge(
        scores, left_on="patient_id", right_on="Patient ID"
    )
    by_hand = roc_auc_score(tested["label"], -tested["old_score"].astype(float))
    aurocs = {name: by_set["test"]["auroc"] for name, by_set in result["metrics"].items()}
    assert aurocs["old_score"] == pytest.approx(by_hand)
    assert aurocs["age_sex"] == pytest.approx(
        roc_auc_score(tested["label"], tested["age"]), abs=0.03
    )
    gain = result["gains"]["age_sex"]["test"]
    assert 0 < gain["auroc_low"] < gain["auroc"] < gain["auroc_high"]
    assert gain["auroc"] == pytest.approx(aurocs[result["best"]] - aurocs["age_sex"], abs=1e-3)
    assert trained.mlflow.get_run(result["run_id"]).data.metrics["gain/age_sex/test/auroc"] > 0
    page = Path(result["report"].removeprefix("file://")).read_text("utf-8")
    assert "<td>age_sex</td>" in page and "<td>old_score</td>" in page and "HbA1c" in page
    text = trained.call("evaluate", trained.file, "--population", "p", "--model", "1").out
    assert re.search(r"less that of age_sex is \+0\.\d+ \(\+0", text)


def test_the_served_model_gives_the_risks_of_scoring_and_needs_its_columns(trained):
    fits = next(trained.workspace.glob("fits/[!.]*"))
    endpoint = endpoint_for(load_predictor(fits, f"model-{trained.result['best']}.json"))
    own = table(trained, "own").rename(columns={"Patient ID": "patient_id", "Poverty": "poverty"})
    rows_of_both = pd.concat([table(trained, "events"), own])
    raw = table(trained, "patients")[:30].merge(rows_of_both).assign(as_of="2018-01-01")
    slip = raw.query("code == '4548-4'").assign(date="2017-12-24", value="5600")
    for given in (raw, pd.concat([raw, slip])):
        served = endpoint.predict(given).set_index("patient_id")["risk"]
        difference = np.abs(served - trained.scores["risk"][served.index]).max()
        assert difference < (1e-5 if given is raw else 0.12)  # a further test is itself a code
    other_unit = endpoint.predict(raw.replace({"%": "mmol/mol"}))["unknown_share"]
    assert other_unit.tolist() == pytest.approx([1 / 3] * 30)
    for column in ("value", "unit", "setting", "smoking"):
        with pytest.raises(InputError, match=f"needs the column {column}"):
            endpoint.predict(raw.drop(columns=column))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda events: events.drop(columns="value"), "values 1.00"),
        (lambda events: events.replace({"%": "mmol/mol"}), "values 1.00"),
        (lambda events: events.drop(columns="setting"), "settings 1.00"),
        (lambda events: events.query("date > '2017'"), "history 1.00"),
    ],
)
def test_an_export_that_lacks_what_the_model_reads_is_not_scored(trained, change, cause):
    change(table(trained, "events")).to_csv(trained.folder / "other.csv", index=False)
    file = trained.study(study_of({"events": "other.csv"}), "other.yaml")
    assert cause in trained.refusal(
        "score", file, *trained.scoring, "--out", trained.folder / "x.csv"
    )


def test_what_is_left_out_changes_no_feature(records):
    leave_out = ["race", "age", "drugs", "settings", "ICD10CM:O24*"]
    file = records.study(study_of(features={"leave_out": leave_out}))

    def features():
        return cohortline.load(file, workspace=records.workspace).features()

    before = features()
    assert (
        "LOINC:4548-4 % (trend)" in before.names
        and "COLUMN:smoking=never (measured)" in before.names
    )
    assert not [name for name in before.names if re.search("race|age|RxNorm|setting|O24", name)]
    events = table(records, "events").query("system != 'RxNorm' and code != 'O24.410'")
    events.drop(columns="setting").to_csv(records.folder / "events.csv", index=False)
    patients = table(records, "patients").assign(race="other", birth_date="1960-01-01")
    patients.to_csv(records.folder / "patients.csv", index=False)
    assert (features().matrix != before.matrix).nnz == 0


def test_nothing_of_a_test_patient_reaches_the_model(records):
    study = study_of(models=[{"savehr": {"epochs": 2}}])

    def model_files():
        before = set(records.workspace.glob("fits/[!.]*"))
        records.json("run", records.study(study))
        [folder] = set(records.workspace.glob("fits/[!.]*")) - before
        return {
            f.name: f.read_bytes()
            for f in folder.rglob("*")
            if f.parent.name in ("savehr", "encoder")
        }

    before, tables = model_files(), records.build(study)["p"]
    assert re.search(rb'"tasks":\s*\[\s*"', before["vocabulary.json"])
    tested = [
        one for one, split in rows(tables["cohort"], "patient_id", "split") if split == "test"
    ]
    assert not set(tested) & {one for (one,) in rows(tables["next_codes"], "patient_id")}
    events = table(records, "events")
    theirs = events["patient_id"].isin(tested)
    events.loc[theirs & events["value"].notna(), "value"] = "9.9"
    events.loc[theirs & (events["date"] == ONSET) & (events["code"] == "Z00.00"), "code"] = (
        "O24.410"
    )
    events.to_csv(records.folder / "events.csv", index=False)
    assert model_files() == before


def test_the_gate_refuses_a_model_that_is_clearly_worse_than_age_and_sex(project):
    write_records(project, age_effect=1.6, others=0.5)
    own = table(project, "own")
    own[~own["Patient ID"].str.startswith("p1")].to_csv(project.folder / "own.csv", index=False)
    study = study_of(models="logistic", features={"leave_out": "age"})
    result = project.json("run", project.study(study))
    assert [reason for reason in failures(result) if "age and sex alone" in reason]
    assert result["alias"] == "challenger"
    page = Path(result["report"].removeprefix("file://")).read_text("utf-8")
    assert "the model is worse than age and sex alone" in page
    assert re.search(r"In test, [34]\d% of the members have no old_score", page)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"features": {"leave_out": "rase"}}, "did you mean 'race'"),
        ({"features": {"columns": "income"}}, "income"),
        ({"features": {"columns": "value"}}, "a name of ours"),
        ({"features": {"columns": []}, "existing_scores": []}, "say which of the `dated_columns`"),
        ({"population": {"dated_columns": None}}, "needs `dated_columns`"),
        ({"existing_scores": "logistic"}, "on the leaderboard twice"),
        ({"existing_scores": "smoking"}, "is a number for nobody"),
        ({"population": {"dated_columns": "late.csv"}}, "No member has a value in the column"),
        ({"population": {"dated_columns": "ids.csv"}}, "ids that are not among the patients"),
        ({"population": {"dated_columns": "commas.csv"}}, "unreadable number in poverty"),
    ],
)
def test_a_mistake_in_the_features_is_named(records, changes, cause):
    own = table(records, "own")
    own.assign(Poverty="1,250").to_csv(records.folder / "commas.csv", index=False)
    own.assign(date="2018-01-01").to_csv(records.folder / "late.csv", index=False)
    own.replace({"Patient ID": {"^p1": "P1"}}, regex=True).to_csv(
        records.folder / "ids.csv", index=False
    )
    assert cause in records.refusal("run", records.study(study_of(**changes)))


def test_earlier_index_dates_add_training_rows_and_leave_the_cohort_alone(project, simulated):
    study = onset_study(simulated)
    del study["populations"]["p2"]
    tables = project.build(study)["p1"]
    earlier = pd.read_parquet(tables["further_cohort"])
    days = [date(2015, 4, 1), date(2016, 4, 1)]
    assert set(pd.read_parquet(tables["cohort"])["index_date"]) == {date(2017, 4, 1)}
    assert sorted(set(earlier["index_date"])) == days

    named = project.build(study | {"design": {"dates": days}})["p1"]
    assert (
        "further_cohort"
        not in named | project.build(study | {"design": {"earlier_dates": 0}})["p1"]
    )
    whole = pd.read_parquet(named["cohort"]).query("split != 'test'")
    cases = [one.query("label == 1").set_index("patient_id")["weight"] for one in (earlier, whole)]
    pd.testing.assert_series_equal(*(one.sort_index() for one in cases))
    assert len(earlier) < len(whole) / 2 and "test" not in set(earlier["split"])
    assert earlier["weight"].sum() == pytest.approx(whole["weight"].sum(), rel=0.06)


def test_prevalent_patients_teach_savehr_alone_and_never_from_a_held_out_fold(project, simulated):
    days = [date(2016, 4, 1), date(2017, 4, 1)]
    document = onset_study(simulated, models="savehr", design={"dates": days})
    study, workspace = parse_study(document, None), Workspace(project.workspace)
    with open_engine("embedded", workspace) as engine:
        tables = build_valid(study, "p1", engine, None)
    candidates = pd.read_parquet(tables["cohort"].path.with_name("candidates"))
    expected = candidates[candidates["excluded"].str.startswith("onset ", na=False)]
    expected = expected.query("split != 'test'")
    fitting = Fitting(study, tables, project.folder / "fit")
    fitting.prepare()
    folds = fitting.folds
    prevalent = folds.fitting.where(~folds.fitting.is_labelled)
    assert sorted(prevalent.groups.to_pylist()) == sorted(expected["patient_id"])
    assert (prevalent.auxiliary[:, -1] == 1).all()
    # A case of the first date is prevalent at the second.
    assert set(prevalent.groups.to_pylist()) & set(folds.calibrating.groups.to_pylist())
    for fold in range(folds.count):
        train, held_out = folds.train(fold, with_unlabelled=True), folds.held_out(fold)
        assert not set(train.groups.to_pylist()) & set(held_out.groups.to_pylist())
        assert not train.is_labelled.all()
        assert folds.train(fold).is_labelled.all() and held_out.is_labelled.all()

    by_time = document | {"split": {"test_from": "2017-04-01"}, "windows": {"prediction_months": 6}}
    assert "further_cohort" not in project.build(by_time)["p1"]


def test_a_champion_that_reads_a_dropped_column_is_not_compared_without_it(records):
    assert records.json("run", records.study(study_of(models="logistic")))["alias"] == "champion"
    fewer = study_of(models="logistic", features={"columns": "poverty"})
    [reason] = failures(records.json("run", records.study(fewer)))
    assert "the champion reads the column smoking" in reason


def test_a_case_control_model_cannot_learn_how_long_a_record_is(project, simulated):
    study = onset_study(simulated, design={"type": "case_control"})
    study["populations"] = {"p1": study["populations"]["p1"]}
    study["populations"]["p1"]["events"] = [
        str(simulated / "p1" / one) for one in ("events", "labs")
    ]
    features = cohortline.load(project.study(study), project.workspace).features()
    assert not [name for name in features.names if name.endswith("(earlier)")]
    ages = features.matrix[:, [name.endswith("(years ago)") for name in features.names]]
    assert 0.9 < np.expm1(ages.max()) <= 1
