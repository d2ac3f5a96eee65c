"""JSON Lines, read a line at a time, and as a sheet."""

import json
from collections.abc import Collection, Iterator
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

from pipeline_lib.errors import InputError, RowError
from pipeline_lib.readers.files import File, open_text
from pipeline_lib.readers.reader import FileReader, Rows
from pipeline_lib.text import plain

MAX_LINE = 16 << 20
BATCH_LINES = 20_000
NOT_JSON = "not a JSON object"
# Numbers stay as they were written, since they are ids and codes.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str)


def json_lines(file: File, encoding: str) -> Iterator[tuple[int, str]]:
    """The number and the text of each line that is not blank."""
    with open_text(file, encoding) as text:
        for number, line in enumerate(iter(lambda: text.readline(MAX_LINE), ""), 1):
            if len(line) == MAX_LINE:
                raise RowError(f"line {number} is longer than the limit of {MAX_LINE >> 20} MiB.")
            if "\0" in line[:4]:
                raise UnicodeError
            if line := line.lstrip("\ufeff").strip("\x1a \t\n"):
                yield number, line


def parse_object(text: str) -> dict[str, Any] | None:
    """`text` has no space around it."""
    try:
        value, end = _DECODER.raw_decode(text)
    except (ValueError, RecursionError):
        return None
    return value if end == len(text) and isinstance(value, dict) else None


class JsonLinesReader(FileReader):
    def _read_headers(self) -> list[str]:
        """A key may be left out where it has no value, so this reads on until it has seen ours."""
        keys: dict[str, str] = {}
        for _, line in islice(json_lines(self.file, self.encoding), 100_000):
            fresh = {plain(key): key for key in parse_object(line) or {}}
            if fresh.keys() - keys.keys():
                keys = fresh | keys
                if self.column_spec.has_all(list(keys.values())):
                    break
        if not keys:
            raise InputError("no line is a JSON object. JSON Lines has one record on each line.")
        later = [self.column_spec.headers[name] for name in sorted(self.column_spec.incidental)]
        return [*keys.values(), *(header for header in later if plain(header) not in keys)]

    def read(self, part: int) -> Iterator[Rows]:
        lines = json_lines(self.file, self.encoding)
        while batch := dict(islice(lines, BATCH_LINES)):
            parsed = zip(batch, map(parse_object, batch.values()), strict=True)
            records = {number: record for number, record in parsed if record is not None}
            keys = set[str]().union(*records.values())
            columns = {at: _column(records.values(), keys, self.headers[at]) for at in self.used}
            yield self._rows(np.array(list(records), np.int64), columns)
            if len(records) < len(batch):
                broken = {number: [line] for number, line in batch.items() if number not in records}
                yield self._unusable_rows(broken, NOT_JSON)


def _column(records: Collection[dict[str, Any]], keys: set[str], header: str) -> pa.Array:
    """Records may differ in how they spell a key."""
    values: list[Any] = [None] * len(records)
    for key in sorted(key for key in keys if plain(key) == plain(header)):
        values = [record.get(key, other) for record, other in zip(records, values, strict=True)]
    cells = [one if type(one) is str and one.isascii() else _as_cell(one) for one in values]
    return pa.array(cells, pa.string())


def _as_cell(value: Any) -> str:
    if isinstance(value, dict):
        return "\n".join(f"{key}：{_as_cell(inner)}" for key, inner in value.items())
    if isinstance(value, list):
        return " ".join(map(_as_cell, value))
    # JSON can spell half of a surrogate pair, which UTF-8 cannot.
    return "" if value is None else str(value).encode(errors="replace").decode()
