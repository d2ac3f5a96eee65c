"""A real PostgreSQL server as a source."""

import uuid
from dataclasses import dataclass

import pandas as pd
import pytest
import sqlalchemy

from tests.databases import AnyDatabase
from tests.helpers import onset_study, rows


@dataclass
class Server:
    engine: sqlalchemy.Engine

    @property
    def path(self):
        url = self.engine.url
        return f"postgresql://{url.username}@{url.host}:{url.port}/{url.database}"

    def load(self, table, frame):
        frame.to_sql(table, self.engine, index=False)

    def execute(self, sql):
        with self.engine.connect() as connection:
            connection.execute(sqlalchemy.text(sql))


class TestPostgres(AnyDatabase):
    @pytest.fixture
    def database(self, databases, monkeypatch):
        url, name = sqlalchemy.make_url(databases["mlflow"]), f"records_{uuid.uuid4().hex}"
        options = {"isolation_level": "AUTOCOMMIT", "poolclass": sqlalchemy.NullPool}
        Server(sqlalchemy.create_engine(url, **options)).execute(f"CREATE DATABASE {name}")
        monkeypatch.setenv("PGPASSWORD", url.password)
        return Server(sqlalchemy.create_engine(url.set(database=name), **options))

    def test_types_styles_and_partitions_change_nothing(self, loaded, database):
        expected = rows(loaded.build()["events"])
        database.execute(f"""
            ALTER DATABASE {database.engine.url.database} SET DateStyle = 'SQL, DMY';
            CREATE SCHEMA cdm;
            CREATE TYPE code AS ENUM ('I10', 'I50.9');
            CREATE TABLE cdm.care (patient_id char(8), date timestamp, code code)
                PARTITION BY RANGE (date);
            CREATE TABLE cdm.care_old PARTITION OF cdm.care
                FOR VALUES FROM (MINVALUE) TO ('2018-01-01');
            CREATE TABLE cdm.care_new PARTITION OF cdm.care DEFAULT;
            INSERT INTO cdm.care SELECT patient_id, date::timestamp, code::code FROM "Care Given"
        """)
        for path in ("cdm", "cdm/care*"):
            loaded.population["events"]["path"] = f"{database.path}/{path}"
            assert rows(loaded.build()["events"]) == expected

    def test_a_wrong_password_is_named(self, loaded, monkeypatch):
        monkeypatch.setenv("PGPASSWORD", "hunter2")
        refusal = loaded.refusal()
        assert "password authentication failed" in refusal and "hunter2" not in refusal

    def test_a_run_keeps_the_password_to_itself(self, project, simulated, database):
        study = onset_study(simulated)
        database.load("patients", pd.read_parquet(simulated / "p1/patients"))
        study["populations"]["p1"]["patients"] = f"{database.path}/patients"
        file, password = project.study(study), database.engine.url.password
        outcome = project.call("run", file)
        assert outcome.status == 0 and password not in outcome.err + outcome.out
        out = project.folder / "scores.csv"
        assert project.json("score", file, "--population", "p1", "--out", out)["scored"] > 4000
        for stored in filter(lambda path: path.is_file(), project.workspace.rglob("*")):
            assert password.encode() not in stored.read_bytes()
        for model in project.workspace.rglob("model.json"):
            assert "postgresql" not in model.read_text()
