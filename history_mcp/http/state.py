"""The file that says who may come in. It holds hashes and public keys, so a copy of it opens nothing."""

import hashlib
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from history_mcp.core.errors import StoreError
from history_mcp.core.settings import make_private_folder

FILE_NAME = "access.sqlite3"
APPLICATION_ID = int.from_bytes(b"HMCA")
FORMAT_VERSION = 1
BUSY_SECONDS = 5

_SCHEMA = (
    # A value has no type, so that text which looks like a number stays text.
    "CREATE TABLE facts (name TEXT PRIMARY KEY, value NOT NULL)",
    "CREATE TABLE keys (id TEXT PRIMARY KEY, public BLOB NOT NULL, needed_until INTEGER NOT NULL)",
    "CREATE TABLE clients (id TEXT PRIMARY KEY, record TEXT NOT NULL, secret_hash TEXT, approved INTEGER)",
    # client is NULL for a token made by command. For OAuth, secret_hash is of the part that all of a grant's refresh
    # tokens share, and refresh_hash of the one that is good now.
    """CREATE TABLE grants (
        id TEXT PRIMARY KEY, name TEXT NOT NULL, client TEXT, scopes TEXT NOT NULL, tenants TEXT NOT NULL,
        created INTEGER NOT NULL, expires INTEGER, last_used INTEGER, secret_hash TEXT UNIQUE, refresh_hash TEXT
    )""",
    """CREATE TABLE codes (
        hash TEXT PRIMARY KEY, grant_id TEXT NOT NULL REFERENCES grants ON DELETE CASCADE, request TEXT NOT NULL,
        expires INTEGER NOT NULL, used INTEGER NOT NULL DEFAULT 0
    )""",
)
# It lists the exceptions, so that grants made before this permission keep it, and the format stays the same.
_WITHOUT_CHAT = (
    "CREATE TABLE IF NOT EXISTS without_chat (grant_id TEXT PRIMARY KEY REFERENCES grants ON DELETE CASCADE)"
)


def hash_of_secret(secret: str) -> str:
    """For secrets that we drew at random: they are too long to guess, so a fast hash is enough."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


class State:
    """Each use opens the file anew, so what a command changes holds at once in every running server."""

    def __init__(self, home: Path) -> None:
        self.path = home / FILE_NAME
        try:
            make_private_folder(home)
            if not self.path.exists():
                os.close(os.open(self.path, os.O_CREAT | os.O_WRONLY, 0o600))
        except OSError as error:
            raise StoreError(f"{self.path} cannot be made ({error.strerror}); check the folder.") from error
        with self.writing() as database:
            self._prepare(database)

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        """Raises StoreError."""
        try:
            uri = f"{self.path.as_uri()}?mode=rw"
            with closing(sqlite3.connect(uri, uri=True, timeout=BUSY_SECONDS, isolation_level=None)) as database:
                database.row_factory = sqlite3.Row
                yield database
        except sqlite3.OperationalError as error:
            raise StoreError(f"{self.path} cannot be used ({error}); check its permissions and the disk.") from error
        except sqlite3.DatabaseError as error:
            raise StoreError(f"{self.path} is damaged ({error}); move it away and create tokens again.") from error

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        """One transaction, undone by any exception. Raises StoreError."""
        with self.reading() as database:
            database.execute("PRAGMA foreign_keys = ON")
            database.execute("BEGIN IMMEDIATE")
            yield database
            database.execute("COMMIT")

    def facts(self) -> dict[str, str | int]:
        with self.reading() as database:
            return read_facts(database)

    def note(self, **facts: str | int) -> None:
        with self.writing() as database:
            write_facts(database, **facts)

    def _prepare(self, database: sqlite3.Connection) -> None:
        if not database.execute("SELECT 1 FROM sqlite_schema").fetchone():
            for statement in _SCHEMA:
                database.execute(statement)
            database.execute(f"PRAGMA application_id = {APPLICATION_ID}")
            database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
        if database.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
            raise StoreError(f"{self.path} belongs to another program; move it away.")
        if database.execute("PRAGMA user_version").fetchone()[0] > FORMAT_VERSION:
            raise StoreError(f"{self.path} was written by a newer history-mcp; upgrade this one.")
        database.execute(_WITHOUT_CHAT)


def read_facts(database: sqlite3.Connection) -> dict[str, str | int]:
    return {row["name"]: row["value"] for row in database.execute("SELECT * FROM facts")}


def write_facts(database: sqlite3.Connection, **facts: str | int) -> None:
    database.executemany("INSERT OR REPLACE INTO facts VALUES (?, ?)", facts.items())
