"""Consistent copies of the store, made while others use it."""

import os
import sqlite3
from collections.abc import Iterable
from contextlib import closing
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import NamedTuple

from history_mcp.core.files import drafting
from history_mcp.core.settings import make_private_folder
from history_mcp.store.connection import connect, database_uri


class SavedFile(NamedTuple):
    """A file that a backup holds beside the store."""

    place: str  # a feature's name for one of its files or folders
    name: bytes  # its path from there
    data: bytes


def _folder(store: Path) -> Path:
    return store.parent / "backups"


def default_path(store: Path, label: str = "") -> Path:
    name = "-".join(filter(None, (store.stem, label, f"{datetime.now():%Y%m%d-%H%M%S}")))
    candidates = (_folder(store) / f"{name}{f'-{n}' if n > 1 else ''}.sqlite3" for n in count(1))
    return next(path for path in candidates if not path.exists())


def left_by_upgrades(store: Path) -> list[Path]:
    return sorted(_folder(store).glob(f"{store.stem}-format-*.sqlite3"))


def write_copy(sql: sqlite3.Connection, target: Path, files: Iterable[SavedFile] = ()) -> None:
    """Write a whole store at `target`, or nothing, and note its path so that `forget` can edit it."""
    make_private_folder(target.parent)
    sql.execute("INSERT OR IGNORE INTO backups VALUES (?)", (os.fsencode(target),))
    with drafting(target) as draft:
        sql.execute("VACUUM INTO ?", (database_uri(draft),))
        with closing(connect(draft)) as copy:
            # Once restored, the copy counts ids on its own, so no index may mistake it for the original.
            copy.execute("UPDATE meta SET value = lower(hex(randomblob(6))) WHERE key = 'id'")
            with copy:
                copy.execute("BEGIN")
                copy.execute("DROP TABLE IF EXISTS saved_files")  # a store that was once a backup itself
                copy.execute("CREATE TABLE saved_files (place TEXT, name BLOB, data BLOB)")
                copy.executemany("INSERT INTO saved_files VALUES (?, ?, ?)", files)
            copy.execute("PRAGMA journal_mode = WAL")


def saved_files(backup: Path) -> list[SavedFile]:
    with closing(connect(backup)) as sql:
        return [*map(SavedFile._make, sql.execute("SELECT place, name, data FROM saved_files"))]


def workspace(store: Path) -> Path:
    """Where a backup is opened to be restored.

    The name is fixed, so that forgetting finds what a killed process left.
    """
    return store.with_name(".restoring")


def known_copies(sql: sqlite3.Connection, store: Path) -> list[Path]:
    """The paths at which backups were written. Some may be gone."""
    noted = {Path(os.fsdecode(path)) for (path,) in sql.execute("SELECT path FROM backups")}
    return sorted({*noted, *_folder(store).glob(f"{store.stem}-*.sqlite3")} - {store})
