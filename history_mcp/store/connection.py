"""Opening an SQLite connection, and explaining its failures in the user's terms."""

import os
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

from history_mcp.core.errors import DamagedStoreError, StoreError
from history_mcp.store.schema import APPLICATION_ID, FORMAT_VERSION

BUSY_SECONDS = 60
LONGEST_LOG_BYTES = 16_000_000
OLDEST_SQLITE = (3, 35)  # RETURNING

_ADVICE = {
    sqlite3.SQLITE_FULL: "free some disk space, and nothing will be lost",
    sqlite3.SQLITE_IOERR: "check that its disk is sound and has free space",
    sqlite3.SQLITE_BUSY: "another process is holding it, so try again or stop that process",
    sqlite3.SQLITE_PROTOCOL: "try again",
    sqlite3.SQLITE_READONLY: "check the permissions of the file and its folder, and that its disk has free space",
    sqlite3.SQLITE_CANTOPEN: "check the permissions of the file and its folder, or set HISTORY_MCP_HOME",
    sqlite3.SQLITE_PERM: "check the permissions of the file and its folder",
}


def database_uri(path: Path) -> str:
    """SQLite takes no host in a URI, so a drive or a network share is part of the path."""
    name = quote(os.fsencode(path.absolute().as_posix()), safe="/:")
    return f"file://{name}" if name.startswith("/") else f"file:///{name}"


def connect(path: Path, mode: str = "rw") -> sqlite3.Connection:
    if sqlite3.sqlite_version_info < OLDEST_SQLITE:
        raise StoreError(f"This Python has SQLite {sqlite3.sqlite_version}; use one with SQLite 3.35 or newer.")
    uri = f"{database_uri(path)}?mode={mode}"
    sql = sqlite3.connect(uri, uri=True, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False)
    sql.execute("PRAGMA secure_delete = ON")
    sql.execute("PRAGMA wal_autocheckpoint = 0")  # see checkpoint_if_due
    return sql


def checkpoint_if_due(path: Path) -> None:
    """Copy a long write-ahead log into the database, with the write lock held. Call it after a commit.

    SQLite before 3.51.3 can lose a commit that starts the log again while another connection's checkpoint is starting
    (https://www.sqlite.org/wal.html#walresetbug). Its automatic checkpoints take no write lock, so we make our own.
    """
    with suppress(OSError, sqlite3.Error):  # the log keeps what it has, and the next commit tries again
        if Path(f"{path.resolve()}-wal").stat().st_size > LONGEST_LOG_BYTES:
            with closing(connect(path)) as guard, closing(connect(path)) as sql:
                guard.execute("BEGIN IMMEDIATE")
                sql.execute("PRAGMA wal_checkpoint(PASSIVE)")


def connect_at_least_to_read(path: Path, mode: str = "rw") -> sqlite3.Connection:
    """On a full disk SQLite cannot make its shared-memory file, but can read without one."""
    sql = connect(path, mode)
    try:
        sql.execute("PRAGMA user_version")
    except sqlite3.Error as error:
        sql.close()
        if error.sqlite_errorname not in ("SQLITE_IOERR_SHMOPEN", "SQLITE_IOERR_SHMSIZE"):
            raise
        return connect(path, "ro&readonly_shm=1")
    return sql


def checked_version(sql: sqlite3.Connection, path: Path) -> int:
    """The file's format, 0 for an empty one. Refuses a foreign or newer file, having only read it."""
    try:
        application, version, tables = sql.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
        ).fetchone()
    except UnicodeDecodeError:  # SQLite's error message quotes the garbled schema
        raise _damaged(path) from None
    if application != APPLICATION_ID and (application or version or tables):
        raise StoreError(
            f"{path} is another program's database, and was left untouched; move it or set HISTORY_MCP_HOME."
        )
    refuse_newer(version, path)
    return int(version)


def refuse_newer(version: int, path: Path) -> None:
    if version > FORMAT_VERSION:
        raise StoreError(
            f"{path} has format {version}, newer than this history-mcp reads ({FORMAT_VERSION}), and was left "
            "untouched; upgrade history-mcp and restart it."
        )


def _damaged(path: Path) -> DamagedStoreError:
    return DamagedStoreError(
        f"The store {path} is damaged; try again, and it is set aside and what can be read of it is kept."
    )


@contextmanager
def explained(path: Path) -> Iterator[None]:
    """Translate the failures that a user can mend. Bugs stay as they are."""
    try:
        yield
    except (sqlite3.Error, zlib.error) as error:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        # A decoding error quotes the stored text, so SQLite's message is not passed on.
        if (
            code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
            or isinstance(error, zlib.error)
            or str(error).startswith(("unsupported file format", "Could not decode to UTF-8"))
        ):
            raise _damaged(path) from None
        if code in _ADVICE:
            raise StoreError(f"The store {path} cannot be used ({error}); {_ADVICE[code]}.") from error
        raise
