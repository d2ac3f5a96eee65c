"""Reads a study file, and turns whatever is wrong with it into one message."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar, cast

import yaml
from pydantic import ValidationError

from pipeline_lib.errors import InputError
from pipeline_lib.study.settings import Settings, UnknownName

S = TypeVar("S", bound=Settings)
MAX_BYTES = 1 << 20
MAX_DEPTH = 30


class _TextLoader(yaml.SafeLoader):
    """Leaves scalars as text. YAML would read the code 0117 as 79, and 250.00 as 250.0."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        first: [(tag, pattern) for tag, pattern in rules if tag.endswith((":null", ":merge"))]
        for first, rules in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                problem = f"the key '{key.value}' appears twice"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def load_settings(path: str | Path, model: type[S]) -> S:
    return validate_document(read_document(path), path, model)


def read_document(path: str | Path) -> dict[str, Any]:
    """A file's keys, with every value as text."""
    path = Path(path)
    if not path.is_file():
        raise InputError(f"{path}: no such file. `cohortline init` writes a study to start from.")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path}: a study file may be 1 MiB at most. Is this the right file?")
    source = path.read_bytes()
    try:
        _require_modest(source)
        document = yaml.load(source, _TextLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(f"{path}, line {line}: not valid YAML: {error.problem}") from None
    except yaml.YAMLError:
        raise InputError(f"{path}: not UTF-8 text. Save the study file as UTF-8.") from None
    return document if isinstance(document, dict) else {}


def as_document(value: Any) -> Any:
    """Python's values, as they would be read from a file."""
    if isinstance(value, Mapping):
        return {str(key): as_document(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return list(map(as_document, value))
    return None if value is None else str(value)


def validate_document(document: dict[str, Any], file: str | Path | None, model: type[S]) -> S:
    """Relative paths start at the file, or without one at the working directory."""
    try:
        context = {"folder": Path(file).absolute().parent if file else Path.cwd()}
        return model.model_validate(document, context=context)
    except ValidationError as error:
        raise InputError(_explain(file, error)) from None


def _require_modest(source: bytes) -> None:
    """Brackets within brackets exhaust the stack, and aliases of aliases the memory."""
    sizes: dict[str | None, int] = {}  # of each anchor, in values
    opened: list[tuple[str | None, int]] = []
    values = 0
    for event in yaml.parse(source, _TextLoader):
        values += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, values))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            sizes[anchor] = values - before
        if len(opened) > MAX_DEPTH or values > MAX_BYTES:
            problem = f"the limits are {MAX_DEPTH} levels of nesting and {MAX_BYTES:,} values"
            mark = cast(yaml.Mark, event.start_mark)
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=mark)


def _explain(file: str | Path | None, error: ValidationError) -> str:
    problem = error.errors()[0]
    cause = problem.get("ctx", {}).get("error") or problem["msg"]
    steps = [*problem["loc"], *([cause.name] if isinstance(cause, UnknownName) else [])]
    if problem["type"] == "missing":
        cause = "this is required; add it"
    elif problem["type"] in ("model_type", "dict_type"):
        cause = "expected keys with values, such as {key: value}"
    elif not isinstance(cause, ValueError) and isinstance(problem["input"], str):
        cause = f"{cause}, not '{problem['input']}'"
    place = ".".join(step for step in problem["loc"] if isinstance(step, str) and step != "[key]")
    node = file and yaml.compose(Path(file).read_bytes(), _TextLoader)
    where = f"{file}, line {_line_of(node, steps)}" if node else str(file or "The study")
    return f"{where}: {place + ': ' if place else ''}{cause}"


def _line_of(node: yaml.Node, steps: list[str | int]) -> int:
    """The line of the deepest key on the way that the file really has."""
    line = node.start_mark.line
    for step in steps:
        if isinstance(node, yaml.SequenceNode) and isinstance(step, int) and step < len(node.value):
            node = node.value[step]
            line = node.start_mark.line
        elif isinstance(node, yaml.MappingNode):
            for key, value in node.value:
                if key.value == step:
                    node, line = value, key.start_mark.line
    return line + 1
