"""What the libraries beside boto3 are told, against a stand-in for AWS's regions on loopback."""

import os
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from pipeline_lib.runtime import s3, storage
from pipeline_lib.runtime.engines.spark import s3a_settings

REGIONS = {"dublin": "eu-west-1", "sydney": "ap-southeast-2", "unlisted": "ca-central-1"}


class Regional(BaseHTTPRequestHandler):
    """Every object is four bytes, for those who sign for its bucket's region."""

    def do_HEAD(self):
        bucket, _, key = self.path.strip("/").partition("/")
        signed_for = re.search(r"/([^/]+)/s3/aws4_request", self.headers["Authorization"])[1]
        refused = signed_for != REGIONS[bucket] if key else bucket == "unlisted"
        self.send_response(403 if refused else 200)
        self.send_header("x-amz-bucket-region", REGIONS[bucket])
        self.send_header("Content-Length", "0" if refused else "4")
        self.end_headers()
        if self.command == "GET" and not refused:
            self.wfile.write(b"data")

    do_GET = do_HEAD


@pytest.fixture(autouse=True)
def aws(monkeypatch):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    with ThreadingHTTPServer(("127.0.0.1", 0), Regional) as server:
        threading.Thread(target=server.serve_forever).start()
        for name, value in {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.server_port}",
            "AWS_REGION": "us-west-2",
            "AWS_ACCESS_KEY_ID": "key",
            "AWS_SECRET_ACCESS_KEY": "secret",
            "AWS_EC2_METADATA_DISABLED": "true",
        }.items():
            monkeypatch.setenv(name, value)
        yield
        server.shutdown()
    s3._streamed.clear()


@pytest.mark.parametrize("bucket", REGIONS)
def test_each_bucket_is_read_in_its_own_region(bucket):
    file = storage.as_path(f"s3://{bucket}/file")
    assert storage.open_file(file).read() == b"data"
    assert storage.storage_options(file)["AWS_REGION"] == REGIONS[bucket]
    assert s3a_settings(file)["spark.hadoop.fs.s3a.endpoint.region"] == REGIONS[bucket]
    assert s3.connection()[1].meta.region_name == "us-west-2"


@pytest.mark.parametrize(
    ("endpoint", "is_passed_on"),
    [
        ("https://bucket.vpce-0a1b2c.s3.eu-west-1.vpce.amazonaws.com", True),
        ("https://s3.eu-west-1.amazonaws.com", False),
    ],
)
def test_a_vpc_endpoint_is_no_public_one(endpoint, is_passed_on):
    assert bool(s3.PUBLIC_ENDPOINT.fullmatch(endpoint)) != is_passed_on
