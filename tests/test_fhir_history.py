"""Only FHIR's current records count."""

import json

import pytest

from pipeline_lib.sources.formats.fhir_history import key_of
from tests.helpers import case, members_and_cases, rows


class Server:
    """The usual twelve patients, whose conditions are dated by their encounters."""

    def __init__(self, project):
        self.project, self.study = project, case(project, "fhir_date_on_encounter")
        self.study["outcome"]["confirm"] = {"encounters": 1}

    def add(self, name, *resources):
        self.project.write(f"export/{name}", "\n".join(map(json.dumps, resources)))

    def build(self):
        return self.project.build(self.study)["site"]

    def cohort(self):
        return members_and_cases(self.build())


@pytest.fixture
def server(project):
    return Server(project)


def onset(patient="p12", status="confirmed", **more):
    return {
        "resourceType": "Condition",
        "id": "new",
        "subject": {"reference": f"Patient/{patient}"},
        "code": {"coding": [{"system": "http://hl7.org/fhir/sid/icd-10", "code": "I50.9"}]},
        "recordedDate": "2018-06-01",
        "verificationStatus": {"coding": [{"code": status}]},
    } | more


def bundle(*entries):
    return {"resourceType": "Bundle", "entry": list(entries)}


def deletion(url, **more):
    return bundle({"request": {"method": "DELETE", "url": url}} | more)


@pytest.mark.parametrize("files", [("a", "b"), ("b", "a")])
@pytest.mark.parametrize(
    ("older", "newer"),
    [
        ({"versionId": "9"}, {"versionId": "10"}),
        ({"lastUpdated": "2020-01-01T09:00:00+08:00"}, {"lastUpdated": "2020-01-01T02:00:00Z"}),
        ({}, {"versionId": "2"}),
    ],
)
def test_the_newest_version_counts_wherever_it_lies(server, files, older, newer):
    for statuses, cases in [(("confirmed", "refuted"), 4), (("refuted", "confirmed"), 5)]:
        for file, status, meta in zip(files, statuses, (older, newer), strict=True):
            server.add(f"{file}.ndjson", onset(status=status, meta=meta))
        assert server.cohort() == (12, cases)


def test_a_new_version_may_move_a_condition_to_another_patient(server):
    server.add("a.ndjson", onset(meta={"versionId": "1"}), onset("p11", meta={"versionId": "2"}))
    assert {("p11", 1), ("p12", 0)} < set(rows(server.build()["cohort"], "patient_id", "label"))


def test_bundles_may_each_use_the_same_id(server):
    server.add("a.json", bundle({"resource": onset("p10", "refuted")}))
    server.add("b.json", bundle({"resource": onset("p11")}))
    server.add("c.json", bundle({"resource": onset("p12")}))
    assert server.cohort() == (12, 6)


def test_a_deletion_holds_until_the_resource_is_written_again(server):
    when = {"response": {"lastModified": "2020-02-01T00:00:00Z"}}
    server.add("deleted.ndjson", deletion("https://x.test/fhir/Condition/new", **when))
    for updated, cases in [("2020-01-01T00:00:00Z", 4), ("2020-03-01T00:00:00Z", 5)]:
        server.add("a.ndjson", onset(meta={"lastUpdated": updated}))
        assert server.cohort() == (12, cases)


def test_a_deleted_patient_goes_with_their_records(server):
    server.add("deleted.ndjson", deletion("Patient/p01"))
    assert server.cohort() == (11, 3)
    assert ("p01",) not in rows(server.build()["events"], "patient_id")
    server.add("deleted.ndjson", deletion("Condition?identifier=5"))
    assert "deletes Condition resources by a search" in server.project.refusal(
        "build", server.project.study(server.study)
    )


def test_merged_patients_have_one_history(server):
    def patient(name, how, other, **more):
        link = {"type": how, "other": {"reference": f"Patient/{other}"}}
        return {"resourceType": "Patient", "id": name, "link": [link]} | more

    server.add(
        "merges.ndjson",
        patient("older", "replaced-by", "old", birthDate="1901-01-01"),
        patient("old", "replaced-by", "p12"),
        onset("older", recordedDate="2015-01-01"),
        patient("p11", "replaces", "twin"),
        onset("twin", id="other"),
        patient("p10", "seealso", "p09"),
    )
    tables = server.build()
    assert members_and_cases(tables) == (11, 5)
    assert len(rows(tables["patients"])) == 12
    assert ("1901-01-01",) not in rows(tables["patients"], "birth_date")


@pytest.mark.parametrize("status", ["differential", "provisional", "unconfirmed"])
def test_a_suspected_condition_is_a_feature_and_no_outcome(server, status):
    earlier = onset("p01", status, id="earlier", recordedDate="2017-05-05")
    server.add(
        "a.ndjson", onset(status=status), earlier, onset("p02", status, id="x", recordedDate=None)
    )
    tables = server.build()
    assert members_and_cases(tables) == (12, 4)
    assert ("p01", "ICD10CM:I50") in rows(tables["counts"], "patient_id", "code")


def test_a_date_on_an_encounter_in_the_bundle_or_in_the_condition(server):
    visit = {"resourceType": "Encounter", "id": "v", "period": {"start": "2018-06-01"}}
    contained = onset("p11", id="c", recordedDate=None, contained=[visit])
    server.add(
        "a.json",
        bundle(
            {
                "fullUrl": "urn:uuid:1",
                "resource": visit | {"subject": {"reference": "Patient/p12"}},
            },
            {"resource": onset(recordedDate=None, encounter={"reference": "urn:uuid:1"})},
            {"resource": contained | {"encounter": {"reference": "#v"}}},
            {"resource": onset("p10", recordedDate=None, encounter={"reference": "Encounter/x"})},
        ),
    )
    assert server.cohort() == (11, 6)


def test_resources_whose_keys_collide_are_kept_apart(server):
    first, second = "plumless", "buckeroo"
    assert key_of("Condition", first) == key_of("Condition", second)
    before = server.cohort()
    server.add("a.ndjson", onset(id=first, meta={"versionId": "1"}))
    server.add("b.ndjson", onset(id=second, status="refuted", meta={"versionId": "2"}))
    assert server.cohort() != before


def test_other_resource_types_and_files_are_named(server):
    server.add("Claim.ndjson", *[{"resourceType": "Claim"}] * 3)
    server.add("manifest.json", {"transactionTime": "2020-01-01T00:00:00Z"})
    study = server.project.study(server.study)
    for command in ("build", "check"):
        outcome = server.project.call(command, study)
        assert "Claim (3), JSON that is no resource (1)" in outcome.out + outcome.err
    server.project.write("export/Condition.xml", "<Bundle/>")
    assert "Condition.xml: FHIR is read as" in server.project.refusal("build", study)


def test_an_empty_file_stops_the_build_only_if_it_should_hold_records(server):
    before = server.cohort()
    server.add("deleted.ndjson")
    assert server.cohort() == before
    server.add("Condition.002.ndjson")
    refusal = server.project.refusal("build", server.project.study(server.study))
    assert "Condition.002.ndjson: the file is empty" in refusal
