"""The rows of a table or a query, as the database sends them."""

from collections.abc import Iterator

from pipeline_lib.readers.databases.paths import DatabasePath
from pipeline_lib.readers.reader import FileReader, Rows


class DatabaseReader(FileReader):
    file: DatabasePath

    def _read_headers(self) -> list[str]:
        return self.file.database.columns(self.file.relation)

    def read(self, part: int) -> Iterator[Rows]:
        names = [self.headers[at] for at in self.used]
        return self._of_batches(self.file.database.batches(self.file.relation, names))
