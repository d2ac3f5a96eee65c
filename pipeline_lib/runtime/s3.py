"""S3, by boto3's own settings: its credentials chain, and AWS_ENDPOINT_URL for other stores."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import Any

import pyarrow.fs

from pipeline_lib.errors import InputError

# The public ones, which each library finds from the region. A VPC endpoint is none of them.
PUBLIC_ENDPOINT = re.compile(r"https://s3[\w.-]*\.amazonaws\.com")
_regions: dict[str, str] = {}
_streamed: dict[str, "S3Path"] = {}  # the last path that Arrow was given in each bucket


@lru_cache(maxsize=1)
def _connect(settings: tuple) -> tuple[Any, Any]:
    import boto3

    _streamed.clear()
    _regions.clear()
    # boto3 alone among AWS's libraries passes over AWS_REGION.
    session = boto3.Session(region_name=os.environ.get("AWS_REGION") or None)
    return session, session.client("s3")


def connection() -> tuple[Any, Any]:
    """The session and its client, for the settings that the environment now has."""
    return _connect(
        tuple(sorted(item for item in os.environ.items() if item[0].startswith("AWS_")))
    )


def custom_endpoint() -> str | None:
    endpoint = connection()[1].meta.endpoint_url
    return None if PUBLIC_ENDPOINT.fullmatch(endpoint) else endpoint


def region_of(bucket: str) -> str:
    """boto3 follows a bucket to its region, and the other libraries have to be told."""
    client = connection()[1]
    if bucket not in _regions:
        try:
            response = client.head_bucket(Bucket=bucket)
        except client.exceptions.ClientError as error:
            response = error.response  # a refusal names the region too
        headers = response["ResponseMetadata"]["HTTPHeaders"]
        _regions[bucket] = headers.get("x-amz-bucket-region", client.meta.region_name)
    return _regions[bucket]


def keys() -> Any:
    if (credentials := connection()[0].get_credentials()) is None:
        raise InputError("No AWS credentials were found. Set them as you would for boto3.")
    return credentials.get_frozen_credentials()


def require_reachable() -> None:
    """Raises boto3's error if S3 is down. Arrow's is a bare OSError, as for a damaged file."""
    if _streamed:
        connection()  # forgets the paths of other settings
    for path in list(_streamed.values()):
        path.head()


def arrow_filesystem(path: "S3Path") -> pyarrow.fs.S3FileSystem:
    """Arrow streams the bytes, with what boto3 resolved. It is made afresh, since keys expire."""
    frozen = keys()
    _streamed[path.bucket] = path
    return pyarrow.fs.S3FileSystem(
        access_key=frozen.access_key,
        secret_key=frozen.secret_key,
        session_token=frozen.token,
        region=region_of(path.bucket),
        endpoint_override=custom_endpoint(),
    )


@dataclass(frozen=True, order=True)
class S3Path:
    """The few parts of `pathlib.Path` that we use. There is no rename, because S3 has none."""

    bucket: str
    key: str

    def __str__(self) -> str:
        return f"s3://{self.bucket}/{self.key}"

    def as_uri(self) -> str:
        return str(self)

    def __truediv__(self, name: str) -> "S3Path":
        return S3Path(self.bucket, f"{self.key}/{name}".strip("/"))

    @property
    def name(self) -> str:
        return PurePosixPath(self.key).name

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.key).suffix

    @property
    def parent(self) -> "S3Path":
        return S3Path(self.bucket, self.key.rpartition("/")[0])

    def with_name(self, name: str) -> "S3Path":
        return self.parent / name

    def call(self, method: str, **options: Any) -> Any:
        return getattr(connection()[1], method)(Bucket=self.bucket, Key=self.key, **options)

    def _pages(self, **options: Any) -> Iterator[dict[str, Any]]:
        pages = connection()[1].get_paginator("list_objects_v2")
        return iter(
            pages.paginate(Bucket=self.bucket, Prefix=self.key and f"{self.key}/", **options)
        )

    def head(self) -> dict[str, Any] | None:
        try:
            return self.call("head_object") if self.key else None
        except connection()[1].exceptions.ClientError as error:
            if error.response["Error"]["Code"] not in ("404", "NoSuchKey"):
                raise
            return None

    def digest(self) -> str:
        return (self.head() or {}).get("ETag", "")

    def is_file(self) -> bool:
        return self.head() is not None

    def is_dir(self) -> bool:
        return bool(next(self._pages(PaginationConfig={"PageSize": 5})).get("KeyCount"))

    def entries(self) -> dict["S3Path", bool]:
        """Each child, and whether it is a folder."""
        found = []
        for page in self._pages(Delimiter="/"):
            found += [entry["Key"] for entry in page.get("Contents", []) if entry["Key"][-1] != "/"]
            found += [entry["Prefix"] for entry in page.get("CommonPrefixes", [])]
        return {S3Path(self.bucket, key.rstrip("/")): key.endswith("/") for key in found}

    def iterdir(self) -> Iterator["S3Path"]:
        return iter(self.entries())

    def sizes(self) -> dict[str, int]:
        """Of every object below, by its relative name."""
        return {
            entry["Key"].removeprefix(self.key).lstrip("/"): entry["Size"]
            for page in self._pages()
            for entry in page.get("Contents", [])
            if not entry["Key"].endswith("/")
        }

    def read_bytes(self) -> bytes:
        return self.call("get_object")["Body"].read()

    def upload(self, file: Path) -> None:
        connection()[1].upload_file(str(file), self.bucket, self.key)

    def write_bytes(self, content: bytes) -> None:
        self.call("put_object", Body=content)

    def unlink(self, missing_ok: bool = True) -> None:
        self.call("delete_object")


def object_store_options(bucket: str) -> dict[str, str]:
    """What boto3 resolved, so that a Rust library looks for no credentials of its own."""
    frozen = keys()
    options = {
        "AWS_ACCESS_KEY_ID": frozen.access_key,
        "AWS_SECRET_ACCESS_KEY": frozen.secret_key,
        "AWS_SESSION_TOKEN": frozen.token,
        "AWS_REGION": region_of(bucket),
        "AWS_ENDPOINT_URL": custom_endpoint(),
        "AWS_ALLOW_HTTP": custom_endpoint() and "true",
    }
    return {key: value for key, value in options.items() if value}
