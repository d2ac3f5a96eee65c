"""Delta tables. `deltalake` reads the log, so removed files and deleted rows do not count."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa

from pipeline_lib.errors import InputError
from pipeline_lib.readers.reader import FileReader, Rows
from pipeline_lib.runtime.storage import AnyPath, storage_options


class DeltaReader(FileReader):
    @contextmanager
    def _table(self) -> Iterator[Any]:
        from deltalake import DeltaTable
        from deltalake.exceptions import DeltaError

        assert isinstance(self.file, AnyPath)
        options = storage_options(self.file)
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
