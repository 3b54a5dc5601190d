"""access.sqlite3: the tokens, OAuth clients and passphrase. It holds only hashes and public keys, never a secret."""

import hashlib
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from history_mcp.core.errors import StoreError
from history_mcp.core.settings import make_private_folder

FILE_NAME = "access.sqlite3"
APPLICATION_ID = int.from_bytes(b"HMCA")
BUSY_SECONDS = 5

_FORMAT_1 = (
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
# Format 1 listed the grants that may not use the chat model, in a table that its first release did not have.
_FORMAT_2 = (
    "CREATE TABLE IF NOT EXISTS without_chat (grant_id TEXT)",
    "ALTER TABLE grants ADD may_chat INTEGER NOT NULL DEFAULT 0",
    "UPDATE grants SET may_chat = id NOT IN without_chat",
    "DROP TABLE without_chat",
    "ALTER TABLE facts RENAME TO meta",
)
_MIGRATIONS = (_FORMAT_1, _FORMAT_2)


def hash_of_secret(secret: str) -> str:
    """For secrets that we drew at random: they are too long to guess, so a fast hash is enough."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


class AccessFile:
    """Each use opens the file anew, so that a change made by a command applies at once in every running server."""

    def __init__(self, home: Path) -> None:
        self.path = home / FILE_NAME
        try:
            make_private_folder(home)
            if not self.path.exists():
                self.path.touch(0o600)
        except OSError as error:
            raise StoreError(f"{self.path} cannot be made ({error.strerror}); check the folder.") from error
        with self.writing() as database:
            self._migrate(database)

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

    def meta(self) -> dict[str, str | int]:
        """Single values by name: the passphrase's hash, the count of wrong attempts, the last server's URL."""
        with self.reading() as database:
            return dict(database.execute("SELECT name, value FROM meta"))

    def set_meta(self, **values: str | int) -> None:
        with self.writing() as database:
            write_meta(database, **values)

    def _migrate(self, database: sqlite3.Connection) -> None:
        if not database.execute("SELECT 1 FROM sqlite_schema").fetchone():
            database.execute(f"PRAGMA application_id = {APPLICATION_ID}")
        if database.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
            raise StoreError(f"{self.path} belongs to another program; move it away.")
        (version,) = database.execute("PRAGMA user_version").fetchone()
        if version > len(_MIGRATIONS):
            raise StoreError(f"{self.path} was written by a newer history-mcp; upgrade this one.")
        for reached, statements in enumerate(_MIGRATIONS[version:], version + 1):
            for statement in (*statements, f"PRAGMA user_version = {reached}"):
                database.execute(statement)


def write_meta(database: sqlite3.Connection, **values: str | int) -> None:
    database.executemany("INSERT OR REPLACE INTO meta VALUES (?, ?)", values.items())
