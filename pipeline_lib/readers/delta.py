"""Delta tables. `deltalake` reads the log, so removed files and deleted rows do not count."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa

from pipeline_lib.errors import InputError
from pipeline_lib.readers.archives import ZipPath
from pipeline_lib.readers.reader import FileReader, Rows
from pipeline_lib.runtime.s3 import S3Path, connection, custom_endpoint, keys


class DeltaReader(FileReader):
    @contextmanager
    def _table(self) -> Iterator[Any]:
        from deltalake import DeltaTable
        from deltalake.exceptions import DeltaError

        assert not isinstance(self.file, ZipPath)
        options = _s3_options() if isinstance(self.file, S3Path) else None
        try:
            yield DeltaTable(self.file.parent.as_uri(), storage_options=options)
        except DeltaError as error:
            raise InputError(f"not a readable Delta table: {str(error).splitlines()[0]}") from None

    def _read_headers(self) -> list[str]:
        with self._table() as table:
            return [field.name for field in table.schema().fields]

    def read(self, part: int) -> Iterator[Rows]:
        with self._table() as table:
            scan = table.scan([self.headers[at] for at in self.used])
            yield from self._of_batches(pa.RecordBatchReader.from_stream(scan))


def _s3_options() -> dict[str, str]:
    """What boto3 resolved, so that deltalake looks for no credentials of its own."""
    frozen = keys()
    options = {
        "AWS_ACCESS_KEY_ID": frozen.access_key,
        "AWS_SECRET_ACCESS_KEY": frozen.secret_key,
        "AWS_SESSION_TOKEN": frozen.token,
        "AWS_REGION": connection()[1].meta.region_name,
        "AWS_ENDPOINT_URL": custom_endpoint(),
        "AWS_ALLOW_HTTP": custom_endpoint() and "true",
    }
    return {key: value for key, value in options.items() if value}
