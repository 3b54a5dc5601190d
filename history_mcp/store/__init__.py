"""The durable SQLite store. After Claude Code has deleted a transcript, this is the only copy."""

import sqlite3
from collections import Counter
from collections.abc import Iterable, Mapping
from os import fsdecode
from pathlib import Path

import orjson

from history_mcp.core.errors import DamagedStoreError
from history_mcp.core.model import Entry, Title
from history_mcp.core.results import Problem
from history_mcp.store import conversations, titles
from history_mcp.store.connection import explained
from history_mcp.store.database import Database
from history_mcp.store.feed import Feed
from history_mcp.store.merging import Incoming, Merge
from history_mcp.store.messages import Provenance, pack
from history_mcp.store.reads import LocalStorage, StoreFeed
from history_mcp.store.requests import Requests
from history_mcp.store.rescue import set_aside_files
from history_mcp.store.schema import read_meta, write_meta
from history_mcp.store.storage import Storage
from history_mcp.store.visibility import Visibility

_SHOWN = "coalesce(conversation, 0) NOT IN (SELECT value FROM json_each(:hidden))"


class Store:
    """Opens the file, creating, migrating or rescuing it as needed. Raises StoreError."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.database = Database(path)
        self._storage = LocalStorage(self.database)
        self.storage: Storage = self._storage
        self.feed: Feed = StoreFeed(self.database)
        self.requests = Requests(self.database)

    @property
    def id(self) -> str:
        """A random name for the store, which changes only if its file is replaced."""
        return self.database.id

    @property
    def visibility(self) -> Visibility:
        """Which conversations `storage` gives."""
        return self._storage.visibility

    def show_only(self, visibility: Visibility) -> None:
        self._storage.show_only(visibility)

    def revision(self, conversation: int | None) -> int:
        """A number that grows with each change to a conversation, or with None to any conversation."""
        return self._storage.revision(conversation)

    def check_integrity(self, *, set_aside: bool = False) -> list[str]:
        """What SQLite finds wrong with the file. With `set_aside`, a faulty file is replaced by what can be rescued."""
        with self.database.connection() as sql:
            try:
                with explained(self.path):
                    faults = [fault for (fault,) in sql.execute("PRAGMA integrity_check(5)") if fault != "ok"]
            except DamagedStoreError:
                faults = ["the file is malformed"]
        if faults and set_aside:
            self.database.mark_damaged()
        return faults

    def was_rescued(self) -> bool:
        return bool(set_aside_files(self.path))

    def problems(self) -> list[Problem]:
        """Files that could not be read, then the first damaged places in each file that was read."""
        with self.database.reading() as sql:
            found = [Problem(path, 0, cause) for path, cause in _passed_over(sql)]
            query = f"SELECT path, problems FROM readings WHERE path NOTNULL AND problems != '[]' AND {_SHOWN}"
            for path, places in sql.execute(query, self._hidden(sql)):
                found += [Problem(printable(fsdecode(path)), line, cause) for line, cause in orjson.loads(places)]
        return found

    def is_mostly_unread(self) -> bool:
        """Whether more files failed to be read than were read."""
        with self.database.connection() as sql:
            unread = len(_passed_over(sql))
            return bool(unread) and unread > sql.execute("SELECT count(path) FROM readings").fetchone()[0]

    def note_passed_over(self, problems: Iterable[Problem]) -> None:
        listed = orjson.dumps(sorted({(printable(problem.path), problem.cause) for problem in problems})).decode()
        with self.database.connection() as sql:
            unchanged = listed == (read_meta(sql, "passed_over") or "[]")
        if not unchanged:
            with self.database.writing() as sql:
                write_meta(sql, "passed_over", listed)

    def skipped(self) -> dict[str, int]:
        """How many records of live files were skipped, by cause."""
        total: Counter[str] = Counter()
        with self.database.connection() as sql:
            for (counts,) in sql.execute("SELECT skipped FROM readings WHERE path NOTNULL AND skipped != '{}'"):
                total.update(orjson.loads(counts))
        return dict(total.most_common())

    def counts(self) -> dict[str, int]:
        """Files, their bytes, messages and forgotten conversations, named as in Status. Hidden ones do not count."""
        with self.database.reading() as sql:
            row = sql.execute(
                f"SELECT count(*), coalesce(sum(offset), 0), (SELECT count(*) FROM messages WHERE {_SHOWN}), "
                "(SELECT count(*) FROM conversations WHERE forgotten) FROM readings "
                f"WHERE path NOTNULL AND conversation NOTNULL AND {_SHOWN}",
                self._hidden(sql),
            ).fetchone()
        return dict(zip(("files", "transcript_bytes", "messages", "forgotten"), row, strict=True))

    def close(self) -> None:
        self.database.close()

    def _hidden(self, sql: sqlite3.Connection) -> dict[str, str]:
        return {"hidden": orjson.dumps(list(self.visibility.hidden_keys(sql))).decode()}


def _passed_over(sql: sqlite3.Connection) -> list[list[str]]:
    """The path and cause of each file that could not be read."""
    return list(orjson.loads(str(read_meta(sql, "passed_over") or "[]")))


def put_conversation(
    sql: sqlite3.Connection,
    conversation_id: str,
    entries: Iterable[Entry],
    *,
    project: str = "",
    title: str = "",
    attributes: Mapping[str, str] | None = None,
) -> int:
    """Replace a whole conversation that has no transcript behind it. Returns its key."""
    key = conversations.find_or_add(sql, conversation_id).key
    conversations.clear(sql, key)
    Merge(sql, key, Provenance()).take(Incoming([pack(entry) for entry in entries]))
    titles.add_titles(sql, key, 0, [Title("custom", title)] if title else [])
    conversations.update(sql, key, project=project, attributes=orjson.dumps(attributes or {}).decode())
    conversations.summarize(sql, key)
    return key


def printable(path: str) -> str:
    """A path as valid Unicode, which a file's name need not be."""
    return path.encode(errors="replace").decode()
