"""The store's file: opening it safely, and sharing it between threads and processes."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from history_mcp.core.errors import DamagedStoreError, StoreError
from history_mcp.core.locking import locked
from history_mcp.core.settings import make_folder_for_store
from history_mcp.store import migration, rescue
from history_mcp.store.connection import (
    checked_version,
    checkpoint_if_due,
    connect_at_least_to_read,
    explained,
    refuse_newer,
)
from history_mcp.store.schema import FORMAT_VERSION, read_meta

_IDLE_CONNECTIONS = 4


class Database:
    """The SQLite file at a path. If it is deleted, replaced or set aside, the next use opens the file that is there."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._rescue_marker = rescue.marker_of(path)
        self._guard = threading.RLock()
        self._idle: list[sqlite3.Connection] = []
        self._inode: int | None = None
        self._damaged_inode: int | None = None
        self._id = ""
        self._follow_path()

    @property
    def id(self) -> str:
        self._follow_path()
        return self._id

    @contextmanager
    def connection(self) -> Iterator[sqlite3.Connection]:
        """A connection on which each statement is its own transaction."""
        with self._guard:
            self._follow_path()
            inode, sql = self._inode, self._idle.pop() if self._idle else None
        try:
            with explained(self.path):
                with self._guard:  # connections share SQLite's shared-memory file, so one at a time may make it
                    sql = sql or self._connect()
                yield sql
        except DamagedStoreError:
            self._damaged_inode = inode
            raise
        except StoreError:
            # Connections made on a full disk can only read, so none is kept.
            inode = None
            self.close()
            raise
        finally:
            if sql:
                self._give_back(sql, inode)

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        """A connection that sees one moment of the store."""
        with self.connection() as sql, sql:
            sql.execute("BEGIN")
            yield sql

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        """One transaction. Slow work belongs outside it."""
        with self.connection() as sql, sql:
            sql.execute("BEGIN IMMEDIATE")
            # A newer release may have migrated the file since this process opened it.
            refuse_newer(sql.execute("PRAGMA user_version").fetchone()[0], self.path)
            yield sql
        checkpoint_if_due(self.path)

    def mark_damaged(self) -> None:
        """Have the file set aside on its next use, as happens by itself once a statement meets damage."""
        self._damaged_inode = self._inode

    def shrink(self) -> None:
        with self._guard:
            for sql in self._idle:
                sql.execute("PRAGMA shrink_memory")

    def close(self) -> None:
        with self._guard:
            while self._idle:
                self._idle.pop().close()

    def _give_back(self, sql: sqlite3.Connection, inode: int | None) -> None:
        if inode == self._inode:  # checked outside the guard too, which a rescue holds while it waits for this close
            with self._guard:
                if inode == self._inode and not sql.in_transaction and len(self._idle) < _IDLE_CONNECTIONS:
                    self._idle.append(sql)
                    return
        sql.close()

    def _connect(self) -> sqlite3.Connection:
        sql = connect_at_least_to_read(self.path)
        sql.execute("PRAGMA synchronous = NORMAL")
        sql.execute("PRAGMA journal_size_limit = 4000000")
        return sql

    def _inode_now(self) -> int | None:
        try:
            return self.path.stat().st_ino
        except OSError:
            return None

    def _follow_path(self) -> None:
        with self._guard:
            is_same_file = self._inode is not None and self._inode == self._inode_now() != self._damaged_inode
            if is_same_file and not self._rescue_marker.exists():
                return
            self._inode = None
            self.close()
            try:
                self._open()
            except OSError as error:
                raise StoreError(
                    f"The store {self.path} cannot be opened ({error.strerror}); check its folder's permissions and "
                    "free space, or set HISTORY_MCP_HOME to another folder."
                ) from error
            self._damaged_inode = None

    def _open(self) -> None:
        if self._rescue_marker.exists() or self._version() != FORMAT_VERSION:
            make_folder_for_store(self.path.parent)
            with locked(self.path.with_suffix(".lock")):
                self._prepare()
        inode = self._inode_now()
        with explained(self.path):
            self._idle.append(sql := self._connect())
            self._id = str(read_meta(sql, "id"))
        self._inode = inode

    def _version(self) -> int | None:
        """The file's format: 0 if there is nothing yet, None if it is damaged."""
        inode = self._inode_now()
        if inode is None:
            return 0
        if inode == self._damaged_inode:
            return None
        # The file may be another program's. Closing a writable connection would copy its write-ahead log into it, and
        # a read-only connection would leave a log beside a file that has none.
        mode = "ro" if Path(f"{self.path}-wal").exists() else "rw"
        try:
            with explained(self.path), closing(connect_at_least_to_read(self.path, mode)) as sql:
                version = checked_version(sql, self.path)
                return None if version and read_meta(sql, "id") is None else version
        except DamagedStoreError:
            return None

    def _prepare(self) -> None:
        """Create, rescue or migrate the file, unless another process has just done so."""
        rescue.finish_interrupted(self.path)
        version = self._version()
        with explained(self.path):
            if version is None:
                rescue.set_aside_and_rescue(self.path)
            elif version == 0:
                rescue.create(self.path)
            elif version < FORMAT_VERSION:
                with closing(self._connect()) as sql:
                    migration.back_up_and_migrate(sql, self.path, version)
