"""Bringing an earlier release's store to today's format, after copying it."""

import math
import shutil
import sqlite3
from contextlib import suppress
from pathlib import Path

from history_mcp.core.errors import StoreError
from history_mcp.core.files import draft_of
from history_mcp.store import backups
from history_mcp.store.schema import migrate

# As a share of the store's size: the copy, and new indexes, which go first into the write-ahead log and then the file.
_ROOM_NEEDED = 1.5
_NO_ROOM = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR)


def back_up_and_migrate(sql: sqlite3.Connection, store: Path, version: int) -> None:
    """If the process is killed or the disk is full, the store stays as it was.

    Raises StoreError if space is lacking.
    """
    copy = backups.default_path(store, f"format-{version}")
    for draft in copy.parent.glob(draft_of(Path(f"{store.stem}-format-*")).name + "*"):  # left by a killed process
        draft.unlink()
    (size,) = sql.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size").fetchone()
    needed, free = size * _ROOM_NEEDED, shutil.disk_usage(store.parent).free
    if free < needed:
        raise _no_room(store, needed, f"only {free // 10**6:,} MB are free")
    try:
        backups.write_copy(sql, copy)
        migrate(sql)
    except sqlite3.Error as error:
        with suppress(OSError):
            copy.unlink()  # or each further attempt would take up more room
        if getattr(error, "sqlite_errorcode", 0) & 0xFF in _NO_ROOM:
            raise _no_room(store, needed, f"writing failed ({error})") from error
        raise


def _no_room(store: Path, needed: float, cause: str) -> StoreError:
    return StoreError(
        f"Upgrading the store {store} needs {math.ceil(needed / 10**6):,} MB of free space, and {cause}; "
        "free that much on its disk and try again. Nothing was changed."
    )
