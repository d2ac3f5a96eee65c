"""A code matches however it is spelt, and an outcome that cannot be right is not called valid."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline_lib.readers.cell_formats import as_shown, changes_numbers
from pipeline_lib.study.code_sets import bundled_code_set
from pipeline_lib.terminology import icd
from pipeline_lib.terminology.codes import normalise_code, normalise_system
from pipeline_lib.terminology.patterns import CodeSet, normalise_patterns
from tests.helpers import case, members_and_cases


def picks(patterns, system, code):
    system = normalise_system(system)
    return bool(
        CodeSet(normalise_patterns(patterns)).matching(system, normalise_code(system, code))
    )


@pytest.mark.parametrize(
    ("system", "names"),
    {
        "ICD10CM": "ICD10 icd-10-cm ICD10CN ICD10GM ICD-10-AM CIM10 KCD7 "
        "http://hl7.org/fhir/sid/icd-10 http://fhir.de/CodeSystem/bfarm/icd-10-gm "
        "http://id.who.int/icd/release/10 urn:oid:2.16.840.1.113883.6.3",
        "ICD10PCS": "ICD10PCS http://www.cms.gov/Medicare/Coding/ICD10 "
        "http://hl7.org/fhir/sid/icd-10-pcs 2.16.840.1.113883.6.4",
        "ICD9CM": "icd9 http://hl7.org/fhir/sid/icd-9-cm urn:oid:2.16.840.1.113883.6.103",
        "ICD9Proc": "ICD9Proc ICD9ProcCN ICD-9-CM-3",
        "SNOMED": "SNOMED-CT http://snomed.info/sct",
        "LOINC": "loinc http://loinc.org",
        "ICDO3": "ICD-O-3",
    }.items(),
)
def test_names_of_systems(system, names):
    assert set(map(normalise_system, names.split())) == {system}


@pytest.mark.parametrize(
    ("system", "pattern", "matches", "others"),
    [
        (
            "ICD10",
            "I11.0",
            "I110 i11.0 I11.000 I11.001 I11.000x003 I11.00 I11.0† Ｉ１１.０",
            "I11 I11.900",
        ),
        ("ICD10", "J42", "J42X J42.x00 J42.x01 J42.x00x001 J42. J42.-", "J43 J41.0"),
        ("ICD10", "J42.x00", "J42 J42X", "J43"),
        ("ICD10", "J45.9", "J45.900 J45.901 J45.903", "J45.0"),
        ("ICD10", "I50.907", "I50.907 I50.907x001", "I50.9 I50.908"),
        ("ICD10", "E11.22", "E1122", "E11.2 E11.21 E11.200 E11.220"),
        ("ICD10", "I50", "I50 I50X", "I50.9"),
        ("ICD10", "I50.x", "I50 I50.22", "I51"),
        ("ICD10", "N08.3*", "N08.3* N08.301*", "N08.4"),
        ("ICD10", "T36.0X1A", "T360X1A", "T36.0X1D T36.0"),
        ("ICD10", "N18.3-N18.5", "N18.3 N18.32 N18.400 N18.5 N18.501", "N18 N18.2 N18.6 N19"),
        ("ICD10", "N17 – N19", "N17.0 N18 N19 N19.x00", "N16.0 N20.0"),
        ("ICD9", "496", "496 496.0 496.00", "49 0496"),
        ("ICD9", "250.00", "25000", "250 250.0 250.01"),
        ("ICD9", "401-405", "401.1 405.99", "040.1 410.0 V40.1"),
        ("CPT", "99201-99215", "99213", "99221"),
        ("LOINC", "4548-4", "4548-4", "4548 4548-5 4549-2"),
    ],
)
def test_what_a_pattern_matches(system, pattern, matches, others):
    codes = [*matches.split(), *others.split()]
    assert [code for code in codes if picks({system: [pattern]}, system, code)] == matches.split()


@pytest.mark.parametrize("system", ["ICD9CM", "ICD9Proc", "ICD10CM", "ICD10PCS"])
def test_no_official_code_is_changed(system):
    assert all(normalise_code(system, code) == code for code in icd.descriptions(system))


@given(st.from_regex(r"[A-Z][0-9]{2}\.?[0-9x]{0,3}(x[0-9]{3})?[*†+]?", fullmatch=True))
def test_a_stored_code_or_pattern_stays_as_it_is(written):
    code, patterns = normalise_code("ICD10CM", written), normalise_patterns({"ICD10": [written]})
    assert normalise_code("ICD10CM", code) == code
    assert normalise_patterns(patterns) == patterns
    assert CodeSet(patterns).matching("ICD10CM", code)


@pytest.mark.parametrize(
    "patterns",
    [
        {"LOINC": ["4548-4>=6.5"]},
        {"ICD10CM": ["428.0"]},
        {"ICD9CM": ["I50*"]},
        {"ICD10CM": ["heart_failure"]},
        {"ICD10CM": ["I50%"]},
        {"ICD10CM": ["N18.5-N18.3"]},
        {"ICD10CM": ["N18.3-5"]},
        {"ICD9CM": ["250.x0"]},
        {"SNOMED": ["3.68581E+14"]},
    ],
)
def test_a_pattern_that_cannot_be_a_code_is_refused(export, patterns):
    export.study["outcome"]["codes"] = patterns
    [[pattern]] = patterns.values()
    assert f"'{pattern}' is not one code" in export.refusal("check")


def test_every_stage_of_kidney_disease_counts():
    patterns = bundled_code_set("kidney_failure")
    assert all(picks(patterns, "ICD10", code) for code in ["I12.9", "I13.0", "I13.10", "E11.22"])
    assert all(picks(patterns, "ICD9", code) for code in ["403.90", "404.91", "404.10", "250.40"])
    assert not any(picks(patterns, "ICD10", code) for code in ["I11.0", "E11.21", "E11.9"])


@pytest.mark.parametrize(
    ("value", "number_format", "shown"),
    [
        (250, "0.00", "250.00"),
        (11.7, "000.0#", "011.7"),
        (250.02, "0", "250.02"),
        (401.90000000000003, "General", "401.9"),
        (7, "000", "007"),
        (7, '"P"0000', "P0007"),
        (45484, r"0\-0", "4548-4"),
        (1234567, "#,##0_);(#,##0)", "1234567"),
        (368581000119106, "0.00E+00", "368581000119106"),
        (110101199003071000, "0", "1.10101199003071E+17"),
    ],
)
def test_a_cell_is_what_it_shows(value, number_format, shown):
    assert as_shown(value, number_format) == as_shown(float(value), number_format) == shown
    assert changes_numbers(number_format) or as_shown(value) == shown


@pytest.mark.parametrize(
    "line",
    [
        "1e+05,2017-01-01,I10",
        "1.23457E+17,2017-01-01,I10",
        "2-Mar,2017-01-01,I10",
        "p01,2017-01-01,Apr-48",
    ],
)
def test_one_damaged_id_or_code_stops_the_build(export, line):
    export.write("events/all.csv", f"{export.everything}{line}\n")
    assert "as spreadsheets and R do" in export.refusal()


def test_long_ids_that_kept_only_15_digits_stop_the_build(export):
    for ending, status in [("123", 0), ("000", 2)]:
        for name, text in [
            ("patients.csv", export.patients),
            ("events/all.csv", export.everything),
        ]:
            export.write(name, re.sub(r"p(\d\d)", rf"1101011990030\g<1>{ending}", text))
        assert export.project.call("build", export.file).status == status
    assert "patient_id ends in zeros after 15 digits" in export.refusal()


def test_lost_zeros_stop_the_build_even_outside_the_outcome(export):
    def with_codes(codes):
        lines = [f"p12,2017-01-01,{code}" for code in codes]
        export.write("old.csv", "\n".join(["patient_id,date,code", *lines]))

    export.population["events"] = [export.population["events"]]
    export.population["events"] += [{"path": "old.csv", "codes": {"ICD9CM": "code"}}]
    undotted = ["0389", "00845", "0539", "07054", "0088", "4019"]
    dotted = ["272.0", "300.00", "414.00", "599.0", "786.50", "401.9"]
    for codes in (undotted, dotted):
        with_codes(codes)
        assert export.cohort() == (12, 4)
        with_codes(f"{float(code):g}" for code in codes)
        assert "old.csv: " in export.refusal()
    with_codes(["272", "300", "414", "599", "786", "401"])  # categories throughout
    assert export.cohort() == (12, 4)


def test_a_rounded_concept_code_may_not_hide_the_outcome(project):
    study = case(project, "omop_rounded_concept_code")
    study["outcome"]["codes"] = {"SNOMED": ["84114007", "123456789012345"]}
    assert "1.23457E+14 may be 123456789012345" in project.refusal("build", project.study(study))


def test_an_omop_event_matches_by_its_standard_concept(project):
    study = case(project, "omop_source_icd10cn")
    study["outcome"]["codes"] = {"SNOMED": "84114007"}
    assert members_and_cases(project.build(study)["site"]) == (12, 4)
    assert project.call("check", project.study(study)).status == 0


def test_check_counts_the_matches_of_each_pattern(export):
    export.study["outcome"]["codes"] = {"ICD10CM": ["I50*", "I11.0", "I05-I10"]}
    assert export.check()["outcome_patterns"] == {"ICD10CM": {"I05-I10": 72, "I110": 0, "I50*": 12}}
    assert "I05-I10: 72, I110: 0, I50*: 12" in export.project.call("check", export.file).out


def test_an_outcome_that_never_occurs_is_not_valid_unless_the_population_is_only_scored(export):
    export.write("other.csv", export.care)
    other = export.population | {"events": {"path": "other.csv", "codes": {"ICD10CM": "code"}}}
    export.study["populations"]["other"] = other | {"role": "external"}
    assert "Population 'other': The outcome never occurs" in export.refusal("check")
    export.study["populations"]["other"]["role"] = "scoring"
    assert export.check()["problems"] == []


@pytest.mark.parametrize(
    ("system", "codes"),
    [("ICD9CM", ["428.0"]), ("ICD9CM", ["401.9"] * 30), ("SNOMED", ["38341003"] * 40)],
)
def test_an_outcome_must_list_the_systems_of_the_diagnoses(export, system, codes):
    export.write(
        "old.csv", "patient_id,date,code\n" + "".join(f"p12,2016-02-01,{c}\n" for c in codes)
    )
    export.population["events"] = [export.population["events"]]
    export.population["events"] += [{"path": "old.csv", "codes": {system: "code"}}]
    export.study["outcome"]["codes"] = {"ICD10CM": "I50*"}
    for command in ("check", "run"):
        assert f"are in {system}" in export.refusal(command)
    export.study["outcome"]["codes"][system] = []
    assert export.check()["problems"] == []


def test_a_whole_code_with_others_below_it_is_questioned(export):
    export.write("events/more.csv", "patient_id,date,code\np12,2018-06-01,I50.22\n")
    export.study["outcome"]["codes"] = {"ICD10CM": ["I50.9", "I50.2"]}
    assert all("Write I502*" in export.refusal(command) for command in ("check", "run"))


def test_a_disease_that_is_coded_once_needs_one_encounter(export):
    people = [f"q{number},1950-01-01,F\n" for number in range(40)]
    export.write("patients.csv", export.patients + "".join(people))
    visits = [(f"2017-0{month}-01", "I10") for month in range(1, 7)] + [("2018-06-01", "I50.9")]
    lines = [f"q{number},{day},{code}\n" for number in range(40) for day, code in visits]
    export.write("events/all.csv", export.everything + "".join(lines))
    assert all("confirm: {encounters: 1}" in export.refusal(c) for c in ("check", "run"))
    export.study["outcome"]["confirm"] = {"encounters": 1}
    assert export.check()["problems"] == []
