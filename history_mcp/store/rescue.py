"""Starting a new store, and carrying over what can still be read of a damaged one."""

import sqlite3
import time
import zlib
from contextlib import closing, suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from history_mcp.core.errors import StoreError
from history_mcp.core.model import Role
from history_mcp.core.parts import Parts
from history_mcp.core.system import make_private
from history_mcp.store import salvage
from history_mcp.store.connection import connect
from history_mcp.store.contents import is_intact
from history_mcp.store.conversations import summarize
from history_mcp.store.merging import renumber
from history_mcp.store.messages import LATEST_TIME, file_name, unpack
from history_mcp.store.parts import unpack_parts
from history_mcp.store.schema import migrate, write_meta

# The other tables are derived from these.
# A row of `file_contents` has the same types as the start of a row of `readings`, so that table is tried first.
_NUMBERED_TABLES = ("file_contents", "conversations", "readings", "messages", "chains", "titles")
_KEYED_TABLES = ("file_uses", "threads", "pull_requests", "indexes", "backups", "usage", "file_evidence")
_CLOSING_SECONDS = 15
_TYPES = {"INTEGER": int, "TEXT": str, "BLOB": bytes, "": str | bytes}


def forgotten_list(store: Path) -> Path:
    """Forgotten ids are also kept beside the store, so that losing the store does not bring them back."""
    return store.with_suffix(".forgotten")


def set_aside_files(store: Path) -> list[Path]:
    return sorted(store.parent.glob(f"{store.stem}-damaged-*.sqlite3"))


def marker_of(store: Path) -> Path:
    """While this file exists, every process closes the store and waits. Windows does not rename an open file."""
    return store.with_suffix(".rescuing")


def create(path: Path) -> None:
    """Make an empty store. The caller holds the store's lock."""
    draft = _new_store(path)
    for leftover in ("-wal", "-shm"):
        Path(f"{path}{leftover}").unlink(missing_ok=True)
    _rename_when_closed(draft, path.resolve())


def set_aside_and_rescue(path: Path) -> None:
    """Replace a damaged store with one that holds its readable rows. The damaged file is kept as it is."""
    marker_of(path).touch()
    try:
        draft = _new_store(path)
        with closing(connect(draft)) as new, new:
            new.execute("BEGIN")
            forgotten = new.execute("DELETE FROM conversations RETURNING id").fetchall()
            _copy_records(path.resolve(), new)
            _mend(new)
            new.executemany("INSERT OR IGNORE INTO conversations (id, forgotten) VALUES (?, 1)", forgotten)
        draft.replace(_rescued_draft(path))
        aside = path.with_name(f"{path.stem}-damaged-{datetime.now():%Y%m%d-%H%M%S-%f}.sqlite3")
        for suffix in ("", "-wal", "-shm"):
            with suppress(FileNotFoundError):
                _rename_when_closed(Path(f"{path}{suffix}"), Path(f"{aside}{suffix}"))
    finally:
        finish_interrupted(path)


def finish_interrupted(path: Path) -> None:
    """Take a rescue's last step, in case the process was killed before it. The caller holds the store's lock."""
    rescued = _rescued_draft(path)
    if rescued.exists() and not path.exists():
        for leftover in ("-wal", "-shm"):
            Path(f"{path}{leftover}").unlink(missing_ok=True)
        rescued.replace(path)
    rescued.unlink(missing_ok=True)
    marker_of(path).unlink(missing_ok=True)


def _rescued_draft(store: Path) -> Path:
    return store.with_suffix(".rescued")


def _new_store(path: Path) -> Path:
    """An empty store under a draft name, so that nobody opens it half made."""
    draft = path.with_suffix(".new")
    for suffix in ("", "-wal", "-shm", "-journal"):
        Path(f"{draft}{suffix}").unlink(missing_ok=True)
    draft.touch(mode=0o600)
    make_private(draft)
    with closing(connect(draft)) as sql:
        sql.execute(f"PRAGMA page_size = {salvage.PAGE_BYTES}")
        migrate(sql)
        with suppress(FileNotFoundError):
            ids = forgotten_list(path).read_text("utf-8", errors="replace").splitlines()
            sql.executemany("INSERT OR IGNORE INTO conversations (id, forgotten) VALUES (?, 1)", zip(ids))
        sql.execute("PRAGMA journal_mode = WAL")
    return draft


def _rename_when_closed(path: Path, target: Path) -> None:
    """Other processes see the marker within a tick of their loops. Raises StoreError if one keeps the file open."""
    deadline = time.monotonic() + _CLOSING_SECONDS
    while True:
        try:
            path.replace(target)
            return
        except PermissionError as error:
            if time.monotonic() > deadline:
                raise StoreError(
                    f"The store {path} cannot be replaced ({error.strerror}), and was left as it is; close the other "
                    "programs that use it and try again."
                ) from error
            time.sleep(0.1)


class _TableShape:
    """Recognises a table's records by the types of their values, since a page does not name its table."""

    def __init__(self, sql: sqlite3.Connection, name: str) -> None:
        self.name = name
        columns = sql.execute(
            'SELECT name, type, "notnull" OR pk, dflt_value FROM pragma_table_info(?) ORDER BY NOT pk, pk, cid', (name,)
        ).fetchall()
        self.columns = [column for column, *_ in columns]
        self._types = [_TYPES[kind] if required else _TYPES[kind] | None for _, kind, required, _ in columns]
        # A row of an older format lacks the columns that were added since, each of which has a default.
        self._fewest = max(n for n, (_, _, required, default) in enumerate(columns, 1) if required and not default)
        if name in _KEYED_TABLES:
            self._fewest = len(columns)

    def fits(self, values: list[salvage.Value]) -> bool:
        return self._fewest <= len(values) <= len(self._types) and all(map(isinstance, values, self._types))


def _copy_records(path: Path, sql: sqlite3.Connection) -> None:
    numbered, keyed = ([_TableShape(sql, name) for name in names] for names in (_NUMBERED_TABLES, _KEYED_TABLES))
    for rowid, values in salvage.records(path):
        if rowid is not None and values[:1] == [None]:
            values[0] = rowid
        if table := next((each for each in (keyed if rowid is None else numbered) if each.fits(values)), None):
            row: dict[str, Any] = dict(zip(table.columns, values, strict=False))
            if _is_sound(table.name, row):
                if row.get("parts") and not _has_sound_parts(row):
                    row["parts"] = None
                query = f"INSERT OR IGNORE INTO {table.name} ({','.join(row)}) VALUES ({','.join('?' * len(row))})"
                sql.execute(query, [*row.values()])


def _is_sound(table: str, row: dict[str, Any]) -> bool:
    if table == "file_uses":  # an entry of the index of spoken messages has the same types
        return bool(row["name"] == file_name(row["path"]))
    if table in ("pull_requests", "usage"):
        return bool(0 <= row["time"] <= LATEST_TIME)
    if table == "file_contents":
        return is_intact(row["hash"], row["body"])
    if table != "messages":
        return True
    try:
        is_whole = len(unpack(row["body"])) == row["size"]
        return is_whole and row["role"] in tuple(Role) and 0 <= row["time"] <= LATEST_TIME and row["number"] >= -1
    except (zlib.error, UnicodeError):
        return False


def _has_sound_parts(message: dict[str, Any]) -> bool:
    try:
        return isinstance(unpack_parts(message["parts"], unpack(message["body"])), Parts)
    except (ValueError, TypeError):
        return False


def _mend(sql: sqlite3.Connection) -> None:
    """Make the rescued rows agree with each other, and have every live file read again."""
    sql.execute(
        "INSERT INTO conversations (key, id, archived) SELECT DISTINCT conversation, "
        "printf('%08x-rescued', conversation), 1 FROM messages "
        "WHERE conversation NOT IN (SELECT key FROM conversations)"
    )
    sql.execute(
        "DELETE FROM readings WHERE conversation NOT IN (SELECT key FROM conversations WHERE id NOT LIKE '%-rescued')"
    )
    sql.execute(
        "INSERT INTO readings (id, conversation) SELECT reading, min(conversation) FROM messages "
        "WHERE reading NOT IN (SELECT id FROM readings) GROUP BY reading"
    )
    for table in ("chains", "titles", "threads", "pull_requests", "usage"):
        column = "holder" if table == "titles" else "conversation"
        sql.execute(f"DELETE FROM {table} WHERE {column} NOT IN (SELECT key FROM conversations)")
    for table in ("file_uses", "pull_requests", "file_evidence"):
        sql.execute(f"DELETE FROM {table} WHERE message NOT IN (SELECT id FROM messages)")
    sql.execute("DELETE FROM file_contents WHERE hash NOT IN (SELECT content FROM file_evidence)")
    sql.execute("INSERT OR IGNORE INTO threads SELECT DISTINCT conversation, agent, '' FROM messages WHERE agent != ''")
    # Without its offset, a reading no longer says that the store has the messages of all the records that it read.
    sql.execute("UPDATE readings SET parser = 0, stamp = '', offset = 0, skipped = '{}', problems = '[]'")
    sql.execute("UPDATE conversations SET forgotten_span = '' WHERE forgotten_span GLOB '*[^0-9 -]*'")
    sql.execute("UPDATE conversations SET attributes = '{}' WHERE NOT json_valid(attributes)")
    write_meta(sql, "rescued", int(time.time()))
    for (key,) in sql.execute("SELECT key FROM conversations WHERE NOT forgotten").fetchall():
        renumber(sql, key)
        summarize(sql, key)
