"""Digests of whatever decides a result, by which it is stored and found again."""

import hashlib
import json
from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from importlib.resources.abc import Traversable
from typing import Any

from pydantic_core import to_jsonable_python


def fingerprint(*parts: Any) -> str:
    text = json.dumps(to_jsonable_python(parts), sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:20]


@cache
def source_code() -> str:
    """A digest of all our files, so that after any change of logic nothing stale is used."""

    def digests(folder: Traversable) -> Iterator[tuple[str, Any]]:
        for item in folder.iterdir():
            if item.name.endswith((".py", ".yaml", ".html")):
                yield item.name, hashlib.sha256(item.read_bytes()).hexdigest()
            elif item.is_dir() and item.name != "__pycache__":
                yield item.name, dict(digests(item))

    return fingerprint(dict(digests(files("pipeline_lib"))))
