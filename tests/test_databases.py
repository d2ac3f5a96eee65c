"""DuckDB and SQLite as sources. PostgreSQL is in tests/integration."""

import sqlite3
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import duckdb
import pytest

from pipeline_lib.kinds.studies import parse_study
from tests.databases import AnyDatabase


@dataclass
class DuckDbFile:
    path: Path

    def load(self, table, frame):
        with duckdb.connect(self.path) as database:
            database.from_df(frame).create(f'"{table}"')

    def execute(self, sql):
        with duckdb.connect(self.path) as database:
            database.execute(sql)


@dataclass
class SqliteFile:
    path: Path

    def load(self, table, frame):
        with closing(sqlite3.connect(self.path)) as database:
            frame.to_sql(table, database, index=False)

    def execute(self, sql):
        with closing(sqlite3.connect(self.path)) as database:
            database.executescript(sql)


class TestDuckDb(AnyDatabase):
    @pytest.fixture
    def database(self, project):
        return DuckDbFile(project.folder / "records.db")

    def test_a_table_in_another_schema(self, loaded, database):
        database.execute("CREATE SCHEMA records")  # the name of the file too
        database.execute("CREATE TABLE records.records.people AS FROM people OFFSET 1")
        loaded.population["patients"] = "records.db/records/people"
        assert loaded.cohort() == (11, 3)

    def test_a_file_that_is_no_database_is_named(self, loaded, database):
        database.path.write_text("patient_id,date\n" * 999)
        assert "records.db" in loaded.refusal()

    def test_a_query_stays_out_of_the_stored_model(self, loaded):
        loaded.population["events"] |= {"path": "records.db", "query": "SELECT 'secret'"}
        assert "secret" not in str(parse_study(loaded.study, None).without_sources())


class TestSqlite(AnyDatabase):
    @pytest.fixture
    def database(self, project):
        # Hive calls its folders so.
        (project.folder / "lake.db").mkdir()
        return SqliteFile(project.folder / "lake.db/records.sqlite")

    def test_a_change_that_is_still_in_the_log_counts(self, loaded, database):
        with closing(sqlite3.connect(database.path, isolation_level=None)) as writer:
            writer.execute("PRAGMA journal_mode = WAL")
            assert loaded.cohort() == (12, 4)
            writer.execute("DELETE FROM people WHERE patient_id = 'p01'")
            assert loaded.cohort() == (11, 3)


@pytest.mark.parametrize(
    "address",
    [
        "postgresql://me:hunter2@127.0.0.1/db/events",
        "postgresql://me:hun/ter2@127.0.0.1/db/events",
        "postgresql://127.0.0.1/db?password=hunter2",
        "postgresql+psycopg2://me:hunter2@127.0.0.1/db",
    ],
)
def test_a_password_in_an_address_is_refused_and_not_repeated(export, address):
    export.population["events"]["path"] = address
    refusal = export.refusal("check")
    assert "postgresql://" in refusal and "ter2" not in refusal
