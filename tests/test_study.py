import json
from datetime import date

import pytest

from pipeline_lib.errors import InputError
from pipeline_lib.kinds.studies import load_study, study_from_dict
from tests.helpers import ROOT

MINIMAL = """\
name: s
kind: onset
populations:
  p: {role: development, patients: a/patients, events: a/events}
outcome:
  codes: heart_failure
"""


@pytest.mark.parametrize(
    "path",
    sorted(set(ROOT.glob("conf/*/*.yaml")) - set(ROOT.glob("conf/deployments/*"))),
    ids=lambda path: path.stem,
)
def test_our_studies_load_and_survive_being_stored(path):
    study = load_study(path)
    assert study_from_dict(json.loads(study.model_dump_json())) == study
    assert str(ROOT) not in json.dumps(stored := study.without_sources())
    assert study_from_dict(stored).models == study.models


def test_defaults_and_paths(project):
    study = load_study(project.write("deep/s.yaml", MINIMAL + "windows:\nsplit:  # later\n"))
    assert study.populations["p"].events[0].path == [str(project.folder / "deep/a/events")]
    assert list(study.models) == ["savehr", "logistic", "lightgbm", "ensemble"]
    assert (study.windows.slices, study.split.test, study.features.min_count) == (4, 0.2, 50)


@pytest.mark.parametrize("kind", ["onset", "notes"])
def test_a_starter_states_the_defaults_and_is_never_overwritten(project, kind):
    path = project.json("init", project.folder / "new.yaml", "--kind", kind)["study"]
    study = load_study(path)
    needed = study.model_dump(include={"name", "kind", "populations"})
    needed |= {"outcome": {"codes": "heart_failure"}} if kind == "onset" else {}
    assert study == study_from_dict(needed)
    assert "exists already" in project.refusal("init", path)


def test_codes_and_dates_stay_as_written(project):
    text = MINIMAL.replace("heart_failure", "{ICD9CM: [0117, 250.00, 428*], icd-10-cm: i50.9}")
    study = load_study(project.write("s.yaml", text + "design: {dates: 20170401}"))
    assert study.outcome.codes == {"ICD9CM": ["0117", "25000", "428*"], "ICD10CM": ["I509"]}
    assert study.design.dates == [date(2017, 4, 1)]


def test_a_model_takes_settings(project):
    study = load_study(project.write("s.yaml", MINIMAL + "models: [logistic, savehr: {hops: 2}]"))
    assert list(study.models) == ["logistic", "savehr"]
    assert study.models["savehr"].hops == 2


@pytest.mark.parametrize(
    ("addition", "message"),
    [
        ("windows:\n  slice_months: 3\n  bufer_months: 1", "line 9.*did you mean 'buffer_months'"),
        ("modles: [savehr]", "line 7.*did you mean 'models'"),
        ("models: [savher]", "line 7.*did you mean 'savehr'"),
        ("models: [{savehr: {hop: 2}}]", "savehr.*did you mean 'hops'"),
        ("models: [logistic, ensemble]", "two other models"),
        ("windows: {slice_months: 5}", "multiple of slice_months"),
        ("windows: {slice_months: three}", "windows.slice_months.*not 'three'"),
        ("windows: 3", "expected keys with values"),
        ("split: {test: 0}", "only if there is an external population"),
        ("design: {dates: [2017-02-30]}", "design.dates"),
        ("tuning: {space: {savehr: {hop: [1, 2]}}}", "did you mean 'hops'"),
        ("promotion: {floors: {test/auc: 0.7}}", "did you mean 'test/auroc'"),
        ("windows: {prediction_days: 30}", "buffer .3 months. must be shorter"),
        ("windows: {prediction_days: 200, prediction_months: 6}", "not both"),
        ("design: {after: {setting: inpatient}, dates: 2017-01-01}", "give one of"),
        ("design: {after: {setting: ward}}", "design.after.setting"),
        ("design: {type: case_control, cohort: c.csv}", "neither `after` nor `cohort`"),
        ("eligibility: {require: [{value: {min: 1}}]}", "line 7.*give `codes`"),
        ("eligibility: {require: [{codes: copd, lookback: 3}]}", "did you mean 'lookback_months'"),
        ("eligibility: {exclude: {codes: copd, value: {min: 2, max: 1}}}", "min is above max"),
        ("eligibility: {exclude: {codes: {atlas: s.yaml}}}", "not a concept set's JSON"),
        ("  any: [death]", "`codes` belongs in one of its branches"),
        ("  repeats: true\n  confirm: {encounters: 2}", "takes no `confirm`"),
        ("name: again", "line 7.*'name' appears twice"),
        ("windows: {a: [", "not valid YAML"),
        ("bootstrap: 100000000", "10,000 resamples are the limit"),
        ("windows: {observation_months: 600, slice_months: 1}", "120 are the limit"),
        ("description: " + "[" * 2000 + "]" * 2000, "30 levels of nesting"),
        (
            "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)),
            "1,048,576 values",
        ),
    ],
    ids=lambda text: text[:40],
)
def test_a_fault_is_named_with_its_place(project, addition, message):
    with pytest.raises(InputError, match=f"s.yaml.*{message}"):
        load_study(project.write("s.yaml", MINIMAL + addition))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("development", "external", "exactly one population"),
        ("name: s", "name: ../s", "only letters"),
        ("heart_failure", "heart", "code set 'heart'"),
        ("heart_failure", "{ICD9CM: '4*8'}", "prefix"),
        ("onset", "outset", "kind: onset"),
        (", events: a/events", "", "needs `events`"),
    ],
)
def test_a_wrong_value_is_refused(project, old, new, message):
    with pytest.raises(InputError, match=message):
        load_study(project.write("s.yaml", MINIMAL.replace(old, new)))
