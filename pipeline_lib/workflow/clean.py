"""Removes what has been superseded. Models, runs, scores and explanations are never touched."""

import time
from collections.abc import Iterator

from pipeline_lib.errors import InputError
from pipeline_lib.runtime.storage import AnyPath, children, read_cached_json, remove, sizes
from pipeline_lib.runtime.tables import find_table
from pipeline_lib.runtime.workspace import Workspace

DAY = 24 * 3600
# A retrain that has not ended by then is taken to be dead.
RETRAIN_DAYS = 7


def clean(workspace: Workspace, dry_run: bool) -> dict[str, int]:
    """The bytes of each folder that is removed."""
    with workspace.locks.exclusive("clean"):
        _require_idle(workspace)
        found = {}
        for folder in list(_superseded(workspace)):
            found[str(folder)] = sum(sizes(folder).values())
            if not dry_run:
                (folder / "manifest.json").unlink(
                    missing_ok=True
                )  # first, so no half table is read
                remove(folder)
    return found


def _entries(workspace: Workspace, name: str) -> list[AnyPath]:
    return [entry for entry in children(workspace.folder(name)) if entry.name != ".gitignore"]


def _require_idle(workspace: Workspace) -> None:
    for marker in _entries(workspace, "busy"):
        holder = read_cached_json(marker) or {"domain": workspace.locks.domain}
        visible = holder["domain"] == workspace.locks.domain
        if workspace.locks.is_held(marker.name) if visible else time.time() - holder["since"] < DAY:
            raise InputError(f"A job is using {workspace.root}. Clean it when that has ended.")
        marker.unlink(missing_ok=True)


def _superseded(workspace: Workspace) -> Iterator[AnyPath]:
    references = [file for study in _entries(workspace, "latest") for file in children(study)]
    fits = set()
    for retrain in _entries(workspace, "retrains"):
        notes = {file.name: file for file in children(retrain)}
        started = (read_cached_json(retrain / "plan.json") or {}).get("started", 0)
        if "result.json" in notes or time.time() - started > RETRAIN_DAYS * DAY:
            yield retrain
            continue
        references += [file for name, file in notes.items() if name.startswith("tables-")]
        fits |= {read_cached_json(retrain / "fits.json")}

    in_use = {
        tuple(table) for file in references for table in (read_cached_json(file) or {}).values()
    }
    yield from (fit for fit in _entries(workspace, "fits") if fit.name not in fits)
    yield from _entries(workspace, "scratch")
    for kind in _entries(workspace, "tables"):
        for home in children(kind):
            table = (
                find_table(workspace, kind.name, home.name)
                if (kind.name, home.name) in in_use
                else None
            )
            if table is None:
                yield home
            else:
                yield from (
                    old for old in children(home) if old.is_dir() and old != table.path.parent
                )
