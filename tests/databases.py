"""What must hold of every kind of database. A subclass's `database` fixture says which."""

from pathlib import Path

import pandas as pd
import pytest

from pipeline_lib.simulate.write import write_simulation
from tests.helpers import members_and_cases, rows, tiny_notes_study


def frames(folder):
    """An export's tables as a loader would type them, whatever their files."""
    tables = {}
    for path in Path(folder).iterdir():
        read = pd.read_parquet if path.is_dir() or path.suffix == ".parquet" else pd.read_csv
        tables[path.name.partition(".")[0].lower()] = read(path)
    return tables


class AnyDatabase:
    """`database` has `path`, `load(table, frame)` and `execute(sql)`."""

    @pytest.fixture
    def loaded(self, export, database):
        database.load("people", pd.read_csv(export.project.folder / "patients.csv"))
        database.load("Care Given", pd.read_csv(export.project.folder / "events/all.csv"))
        export.population["patients"] = f"{database.path}/people"
        export.population["events"]["path"] = f"{database.path}/Care Given"
        return export

    def test_tables_give_the_cohort_that_files_give(self, loaded):
        assert loaded.cohort() == (12, 4)
        assert loaded.check()["sources"]["patients"]["read"] == 12

    def test_only_a_change_of_rows_builds_again(self, loaded, database):
        first = loaded.build()
        assert loaded.build() == first
        database.execute(
            """UPDATE "Care Given" SET code = 'I10' WHERE patient_id = 'p01' AND code LIKE 'I50%'"""
        )
        assert loaded.cohort() == (12, 3)

    def test_two_tables_of_one_database_are_told_apart(self, loaded, database):
        database.execute("""CREATE VIEW fewer AS SELECT * FROM people WHERE patient_id <> 'p01'""")
        assert loaded.cohort() == (12, 4)
        loaded.population["patients"] = f"{database.path}/fewer"
        assert loaded.cohort() == (11, 3)

    def test_a_query_runs_in_the_database(self, loaded, database):
        query = 'SELECT c.* FROM "Care Given" c JOIN people USING (patient_id) {} -- a remark'
        events = loaded.population["events"]
        events |= {"path": str(database.path), "query": query.format("")}
        assert loaded.cohort() == (12, 4)
        events["query"] = query.format("WHERE patient_id <> 'p01'")
        assert loaded.cohort() == (11, 3)
        events["query"] = 'SELECT * FROM "Care Given";'
        assert loaded.cohort() == (12, 4)

    @pytest.mark.parametrize(
        ("changes", "message"),
        [
            ({"path": "{}/care"}, "/Care Given, "),
            ({"path": "{}", "query": "SELECT * FROM absent"}, "absent"),
            ({"path": "{}", "query": 'SELECT patient_id, code FROM "Care Given"'}, "'date'"),
            ({"path": "{}/people", "query": "SELECT 1"}, "must be a database"),
            ({"path": "{}", "query": "DELETE FROM people"}, ""),
        ],
    )
    def test_a_mistake_is_named_and_changes_nothing(self, loaded, database, changes, message):
        right = dict(loaded.population["events"])
        loaded.population["events"] |= changes | {"path": changes["path"].format(database.path)}
        assert message in loaded.refusal()
        loaded.population["events"] = right
        assert loaded.cohort() == (12, 4)

    def test_an_omop_schema_gives_what_its_export_gives(self, project, database):
        write_simulation(project.folder, patients=1200, notes=0, seed=1, exports=True)
        for name, frame in frames(project.folder / "p2/omop").items():
            database.load(name, frame)
        database.execute("CREATE VIEW condition_occurrence_2 AS SELECT * FROM condition_occurrence")

        def built(path):
            population = {"role": "development", "format": "omop", "path": str(path)}
            study = {"name": "omop", "kind": "onset", "populations": {"p": population}}
            return project.build(study | {"outcome": {"codes": "type_2_diabetes"}})["p"]

        from_files, from_tables = built("p2/omop"), built(database.path)
        assert members_and_cases(from_tables)[0] > 50
        for table in ("patients", "events", "enrolment", "cohort", "values"):
            assert rows(from_tables[table]) == rows(from_files[table])

    def test_notes_are_read_from_a_table(self, project, database):
        texts = [f"咳嗽{n}天\n无发热" for n in range(30)]
        database.load("notes", pd.DataFrame({"id": range(30), "label": "甲", "text": texts}))
        study = project.study(tiny_notes_study(records=f"{database.path}/notes"))
        assert project.json("check", study)["tiny"]["p"]["sources"]["records"]["kept"] == 30
