import pytest

from tests.integration import hadoop, services


@pytest.fixture(scope="session")
def databases():
    with services.postgres("airflow", "mlflow") as addresses:
        yield addresses


@pytest.fixture(scope="session")
def s3(tmp_path_factory, simulated):
    with services.S3(tmp_path_factory.mktemp("s3")) as server:
        server.upload(simulated, "lake")
        yield server


@pytest.fixture(scope="session")
def mlflow_server(tmp_path_factory, databases, s3):
    with services.Mlflow(tmp_path_factory.mktemp("mlflow"), databases["mlflow"], s3) as server:
        yield server


@pytest.fixture(scope="session")
def cluster(tmp_path_factory, s3):
    environment = s3.environment | hadoop.Spark().environment
    with services.spark_cluster(tmp_path_factory.mktemp("spark"), environment) as running:
        yield running
