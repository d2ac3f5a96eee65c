"""Keeps the workspace's own MLflow database usable after an interruption, a move or a copy."""

import os
import re
import sqlite3
from contextlib import closing
from pathlib import Path
from urllib.parse import unquote

# MLflow stores where artifacts lie as absolute addresses, in these tables and columns.
_ADDRESSES = [
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
    ("experiments", "artifact_location"),
]
_IN_A_WORKSPACE = re.compile(r"file://.*/mlartifacts(?=/|$)")


def is_set_up(file: Path) -> bool:
    """The last thing that MLflow does to a new database is to add the default experiment."""
    if not file.is_file():
        return False
    with closing(sqlite3.connect(file, timeout=60)) as database:
        tables = {name for (name,) in database.execute("SELECT name FROM sqlite_master")}
        return any(
            database.execute(f"SELECT 1 FROM {table} LIMIT 1").fetchone()
            for table in tables & {"experiments", "runs", "model_versions"}
        )


def start_afresh(file: Path, mode: int) -> None:
    """MLflow cannot finish setting up a database that it has begun. Such a one holds nothing."""
    file.with_name(f"{file.name}-journal").unlink(missing_ok=True)
    file.unlink(missing_ok=True)
    file.touch(mode)
    file.chmod(mode)


def point_at(file: Path, artifacts: Path) -> None:
    """Rewrites the addresses that lead to where the workspace lay before."""

    def moved(address: str | None) -> str | None:
        here = _IN_A_WORKSPACE.sub(lambda _: artifacts.as_uri(), address or "", count=1)
        return here if address and here != address else None

    with closing(sqlite3.connect(file, timeout=60)) as database, database:
        experiments = database.execute("SELECT artifact_location FROM experiments").fetchall()
        if not any(moved(address) for (address,) in experiments):
            return
        for table, column in _ADDRESSES:
            for row, old in database.execute(f"SELECT rowid, {column} FROM {table}").fetchall():
                # What a copy has already written into its original has to be left there.
                if (new := moved(old)) and (table == "experiments" or _has(new) or not _has(old)):
                    database.execute(f"UPDATE {table} SET {column} = ? WHERE rowid = ?", [new, row])


def _has(address: str) -> bool:
    return os.path.exists(unquote(address.removeprefix("file://")))  # noqa: PTH110 - may be denied
