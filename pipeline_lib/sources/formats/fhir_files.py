"""FHIR's files, as bulk NDJSON or as bundles, taken apart into entries."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import lru_cache
from types import MappingProxyType
from typing import Any, NamedTuple

from pipeline_lib.errors import InputError
from pipeline_lib.readers.files import JSON_LINES, File, open_text, suffix_of
from pipeline_lib.readers.json_lines import json_lines, parse_object

MAX_BUNDLE = 512 << 20
Resource = dict[str, Any]
_TYPE = re.compile(r'"resourceType"\s*:\s*"(\w+)"')
_REFERENCE = re.compile(r"(?:^urn:uuid:|(?:^|/)([A-Z]\w+)/)([^/?]+)(?:/_history/.*)?$")
NO_RESOURCE = "JSON that is no resource"
_NONE: Mapping[str, Any] = MappingProxyType({})


class Entry(NamedTuple):
    resource: Resource
    # In a bundle: the entry's own address, and the ids that those of the others stand for.
    url: str | None = None
    ids: Mapping[str, str] = _NONE
    deleted: bool = False
    medications: Mapping[str, Resource] = _NONE  # of the bundle, by id

    def id_at(self, path: str, kind: str) -> str | None:
        """The id of the resource that a reference points to."""
        reference = text(self.resource, path)
        return self.ids.get(reference or "") or _id_in(reference, kind)


def entries(
    file: File, encoding: str, kinds: list[str], others: Counter[str]
) -> Iterator[tuple[int, Entry | str]]:
    """Each entry of these kinds, or the text of a broken line. The `others` are counted."""
    is_bundle = suffix_of(file) not in JSON_LINES
    for number, document in _documents(file, encoding, kinds, others):
        if isinstance(document, str):
            yield number, document
            continue
        for offset, entry in enumerate(_entries_in(document)):
            if (kind := text(entry.resource, "resourceType")) in kinds:
                yield number + offset if is_bundle else number, entry
            else:
                others[kind or NO_RESOURCE] += 1


def _documents(
    file: File, encoding: str, kinds: list[str], others: Counter[str]
) -> Iterator[tuple[int, Resource | str]]:
    if suffix_of(file) in JSON_LINES:
        # Most of an export is other resources, which are not worth parsing.
        mention = re.compile("|".join(f'"{word}"' for word in [*kinds, "Bundle"]))
        number = 0
        for number, line in json_lines(file, encoding):
            whole = line.startswith("{") and line.endswith("}")
            if whole and not mention.search(line) and (kind := _TYPE.search(line)):
                others[kind[1]] += 1
            else:
                yield number, parse_object(line) or line
        if not number and any(kind.lower() in file.name.lower() for kind in kinds):
            raise InputError("the file is empty, as after a failed download. Fetch or remove it.")
        return
    with open_text(file, encoding) as stream:
        content = stream.read(MAX_BUNDLE)
    if len(content) == MAX_BUNDLE:
        raise InputError(f"a bundle may be {MAX_BUNDLE >> 20} MiB at most. Use a bulk export.")
    if (document := parse_object(content.lstrip("\ufeff").strip())) is None:
        raise InputError("not a JSON object. If it has a resource on each line, call it .ndjson.")
    if "resourceType" not in document and _TYPE.search(content):
        raise InputError("it holds resources, but is no Bundle. Export bundles or NDJSON.")
    yield 1, document


def _entries_in(document: Resource) -> Iterator[Entry]:
    if document.get("resourceType") != "Bundle":
        yield Entry(document)
        return
    held = []
    for entry in every(document, "entry"):
        if text(entry, "request.method") == "DELETE":
            yield _deletion(entry)
        elif isinstance(resource := get(entry, "resource"), dict):
            url = text(entry, "fullUrl")
            if url and "id" not in resource:
                resource["id"] = _id_in(url, text(resource, "resourceType") or "")
            held.append((url, resource))
    ids = {url: text(resource, "id") or "" for url, resource in held if url}
    drugs = (one for _, one in held if one.get("resourceType") == "Medication")
    medications = {text(drug, "id") or "": drug for drug in drugs if text(drug, "id")}
    for url, resource in held:
        is_bundle = resource.get("resourceType") == "Bundle"
        yield from (
            _entries_in(resource) if is_bundle else [Entry(resource, url, ids, False, medications)]
        )


def _deletion(entry: Resource) -> Entry:
    url = text(entry, "request.url") or ""
    if not (target := _REFERENCE.search(url)) or not target[1]:
        raise InputError(
            f"it deletes {url.partition('?')[0]} resources by a search, which only the server can "
            "resolve. Export deletions by id."
        )
    meta = {"lastUpdated": text(entry, "response.lastModified")}
    return Entry({"resourceType": target[1], "id": target[2], "meta": meta}, deleted=True)


@lru_cache(maxsize=10_000)
def _id_in(reference: str | None, kind: str) -> str | None:
    match = _REFERENCE.search(reference or "")
    return match[2] if match and match[1] in (None, kind) else None


def get(value: Any, path: str) -> Any:
    for key in path.split("."):
        if type(value) is not dict or (value := value.get(key)) is None:
            return None
    return value


def text(value: Any, path: str) -> str | None:
    return found if type(found := get(value, path)) is str else None


def every(value: Any, path: str) -> list[Any]:
    return found if type(found := get(value, path)) is list else []
