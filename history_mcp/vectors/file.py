"""One model's vectors for one store's texts: a disposable SQLite file that any number of processes may use.

A row is a text's hash and its chunks, packed as `chunk_type` records. Rows never change and their ids only
grow, so a reader's whole position is the last id that it saw and the file's epoch, which changes when rows go.
"""

import re
import secrets
import sqlite3
import threading
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from history_mcp.core.model import stable_hash
from history_mcp.core.settings import make_private_folder
from history_mcp.store.connection import checkpoint_if_due
from history_mcp.vectors.embedder import MeaningError

# Raise this when the packing or the splitting changes. It is part of the file's name.
FORMAT_VERSION = 2
SUFFIX = f"-v{FORMAT_VERSION}.sqlite3"
FORMAT_1_SUFFIX = "-v1.sqlite3"
_BUSY_SECONDS = 20
_SCHEMA = (
    "CREATE TABLE IF NOT EXISTS state (epoch INTEGER NOT NULL, dimensions INTEGER NOT NULL)",
    "CREATE TABLE IF NOT EXISTS texts"
    " (id INTEGER PRIMARY KEY AUTOINCREMENT, digest INTEGER NOT NULL UNIQUE, chunks BLOB NOT NULL)",
)
_SETTINGS = (
    "synchronous = NORMAL",
    "secure_delete = ON",
    "cache_size = -256",
    "page_size = 16384",
    "wal_autocheckpoint = 0",  # see checkpoint_if_due
)
_TEMPORARY_FAULTS = {
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_LOCKED,
    sqlite3.SQLITE_PERM,
    sqlite3.SQLITE_PROTOCOL,
    sqlite3.SQLITE_READONLY,
}


class DamagedVectorsError(MeaningError):
    """The file could not be read, and has been deleted so that it is made again."""


class FilePosition(NamedTuple):
    """How far a vector file has come. All zero while there are no vectors."""

    epoch: int = 0
    dimensions: int = 0
    last_id: int = 0


def chunk_type(dimensions: int) -> np.dtype[np.void]:
    """A chunk as stored: where it starts in its text, and a unit vector as `scale * vector`."""
    return np.dtype([("offset", "<i4"), ("scale", "<f4"), ("vector", "i1", (dimensions,))])


def pack(offsets: Sequence[int], vectors: NDArray[np.float32]) -> NDArray[np.void]:
    """One byte a dimension, which moves a cosine by about 0.001."""
    peaks = np.abs(vectors).max(axis=1, keepdims=True)
    rounded = np.rint(vectors / np.where(peaks > 0, peaks, 1) * 127)
    chunks = np.empty(len(vectors), chunk_type(vectors.shape[1]))
    chunks["offset"], chunks["vector"] = offsets, rounded
    chunks["scale"] = 1 / np.maximum(np.linalg.norm(rounded, axis=1), 1)
    return chunks


def file_name(model: str) -> str:
    return f"{re.sub(r'[^A-Za-z0-9]+', '-', model)[:48].strip('-')}-{stable_hash(model) % 2**48:012x}{SUFFIX}"


def delete(path: Path) -> None:
    for suffix in ("-wal", "-shm", "-journal", ""):
        path.with_name(path.name + suffix).unlink(missing_ok=True)


class VectorFile:
    """Safe to share between threads. Only `add` creates the file. Every method may raise MeaningError."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = threading.RLock()
        self._db: sqlite3.Connection | None = None
        self._inode = 0

    def state(self) -> FilePosition:
        with self._opened() as db:
            return _state(db) if db else FilePosition()

    def count(self) -> int:
        with self._opened() as db:
            return int(db.execute("SELECT count(*) FROM texts").fetchone()[0]) if db and _state(db).epoch else 0

    def text_hashes(self, after: int, through: int) -> NDArray[np.int64]:
        """The texts in a range of ids."""
        with self._opened() as db:
            rows = db.execute("SELECT digest FROM texts WHERE id > ? AND id <= ?", (after, through)) if db else ()
            return np.fromiter((row[0] for row in rows), np.int64)

    def read(self, after: int, state: FilePosition, limit: int) -> list[tuple[int, int, bytes]]:
        """(id, text hash, packed chunks) of the first texts after an id, as far as the file had come in `state`."""
        return self._select("id > ? AND id <= ? ORDER BY id LIMIT ?", (after, state.last_id, limit), state)

    def get(self, text_hashes: Collection[int]) -> dict[int, NDArray[np.void]]:
        """The chunks of those texts that have been embedded."""
        state = self.state()
        rows = self._select("digest IN (SELECT value FROM json_each(?))", (str([*map(int, text_hashes)]),), state)
        return {key: np.frombuffer(packed, chunk_type(state.dimensions)) for _, key, packed in rows}

    def add(self, texts: Mapping[int, bytes], dimensions: int, still_stored: Callable[[], Collection[int]]) -> None:
        """`still_stored` is asked under the write lock, so that a text forgotten meanwhile cannot slip past a purge."""
        with self._opened(create=True) as db:
            assert db is not None
            db.execute("BEGIN IMMEDIATE")
            for statement in _SCHEMA:
                db.execute(statement)
            db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
            state = _state(db)
            if not state.epoch or (dimensions and not state.dimensions):
                db.execute("DELETE FROM state")
                db.execute("INSERT INTO state VALUES (?, ?)", (_new_epoch(), dimensions))
            elif dimensions:
                self.check_dimensions(state, dimensions)
            stored = set(still_stored())
            rows = [row for row in texts.items() if row[0] in stored]
            db.executemany("INSERT OR IGNORE INTO texts (digest, chunks) VALUES (?, ?)", rows)
            db.commit()
        checkpoint_if_due(self.path)

    def check_dimensions(self, state: FilePosition, dimensions: int) -> None:
        if dimensions != state.dimensions:
            raise MeaningError(
                f"The model now gives {dimensions} numbers a text, not {state.dimensions}, so it is another model; "
                f"restore the old one, or delete {self.path} to embed everything again."
            )

    def keep_only(self, stored: Callable[[], NDArray[np.int64]]) -> None:
        """Leave no byte of any other text's vectors. `stored` is asked under the write lock."""
        with self._opened() as db:
            if db is None or not _state(db).epoch:
                return
            db.execute("BEGIN IMMEDIATE")
            held = np.fromiter((row[0] for row in db.execute("SELECT digest FROM texts")), np.int64)
            gone = held[~np.isin(held, stored())].tolist()
            if gone:
                db.executemany("DELETE FROM texts WHERE digest = ?", [(key,) for key in gone])
                db.execute("UPDATE state SET epoch = ?", (_new_epoch(),))
            db.commit()
            if gone:
                db.execute("VACUUM")
            if db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                raise MeaningError(f"{self.path} is held by another program; close that and try again.")

    def close(self) -> None:
        with self._lock:
            if self._db is not None:
                self._db.close()
            self._db = None

    def _select(
        self, condition: str, values: tuple[int | str, ...], state: FilePosition
    ) -> list[tuple[int, int, bytes]]:
        with self._opened() as db:
            if db is None or not state.epoch:
                return []
            rows = db.execute(f"SELECT id, digest, chunks FROM texts WHERE {condition}", values).fetchall()
            size = chunk_type(state.dimensions).itemsize
            if any(type(key) is not int or type(packed) is not bytes or len(packed) % size for _, key, packed in rows):
                raise sqlite3.DatabaseError("a malformed row")
            return rows

    @contextmanager
    def _opened(self, *, create: bool = False) -> Iterator[sqlite3.Connection | None]:
        with self._lock:
            try:
                try:
                    yield self._connection(create=create)
                except sqlite3.DatabaseError as error:
                    if getattr(error, "sqlite_errorcode", 0) & 0xFF in _TEMPORARY_FAULTS:
                        raise
                    self.close()
                    delete(self.path)  # on Windows, the last process to notice the damage succeeds
                    raise DamagedVectorsError("The vectors were damaged and will be made again.") from error
                finally:
                    if self._db is not None:
                        self._db.rollback()
            except (sqlite3.Error, OSError) as error:
                cause = getattr(error, "strerror", None) or error
                raise MeaningError(f"{self.path} cannot be used ({cause}); check its disk and permissions.") from error

    def _connection(self, *, create: bool) -> sqlite3.Connection | None:
        try:
            inode = self.path.stat().st_ino
        except FileNotFoundError:
            self.close()
            if not create:
                return None
            make_private_folder(self.path.parent)
            self.path.touch(mode=0o600)
            inode = self.path.stat().st_ino
        if self._db is None or inode != self._inode:  # another process may have begun the file again
            self.close()
            self._inode = inode
            self._db = sqlite3.connect(self.path, _BUSY_SECONDS, isolation_level=None, check_same_thread=False)
            for setting in _SETTINGS:
                self._db.execute(f"PRAGMA {setting}")
        if create:
            _use_wal(self._db)
        return self._db


def upgrade(older: Path) -> None:
    """Move the rows of a file of format 1 into its successor, so that nobody pays a service for them again.

    That format kept at most 3, 8 or 16 chunks of a text, by its role, so rows of those sizes are left to be made anew.
    """
    newer = VectorFile(older.with_name(older.name.removesuffix(FORMAT_1_SUFFIX) + SUFFIX))
    with suppress(sqlite3.DatabaseError), closing(newer), closing(sqlite3.connect(older, _BUSY_SECONDS)) as db:
        for (dimensions,) in db.execute("SELECT dimensions FROM state WHERE dimensions BETWEEN 1 AND 1e5").fetchall():
            whole = "SELECT digest, stretches FROM texts WHERE length(stretches) / ? NOT IN (3, 8, 16) ORDER BY id"
            rows = db.execute(whole, (chunk_type(dimensions).itemsize,))
            while some := dict(rows.fetchmany(2048)):
                newer.add(some, dimensions, some.keys)
    delete(older)


def _use_wal(db: sqlite3.Connection) -> None:
    try:
        db.execute("PRAGMA journal_mode = WAL")
    except sqlite3.OperationalError as error:
        # SQLite does not wait here. The process in the way is making the same change, and the next write checks again.
        if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
            raise


def _state(db: sqlite3.Connection) -> FilePosition:
    version = db.execute("PRAGMA user_version").fetchone()[0]
    if version == 0:
        return FilePosition()
    row = db.execute("SELECT epoch, dimensions, (SELECT coalesce(max(id), 0) FROM texts) FROM state").fetchone()
    if version != FORMAT_VERSION or (row and not (type(row[1]) is int and 0 <= row[1] < 2**20)):
        raise sqlite3.DatabaseError("not a vector file")
    return FilePosition(*row or ())


def _new_epoch() -> int:
    return secrets.randbits(62) + 1
