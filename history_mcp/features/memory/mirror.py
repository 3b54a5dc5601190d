"""Keeping memory's store equal to the files. Any process may do so at any time."""

import math
import os
import sqlite3
import threading
import time
from collections.abc import Collection, Iterator, Mapping
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import orjson

from history_mcp.core.model import Entry, Role, stable_hash
from history_mcp.core.results import Problem, Progress
from history_mcp.core.settings import Settings
from history_mcp.features.memory import scan
from history_mcp.features.memory.items import FileFault, ParsedFile, ParsedItem
from history_mcp.features.memory.parsing import FileParser
from history_mcp.store import Store, conversations, printable, put_conversation
from history_mcp.store.schema import ask_all_to_purge, read_meta, write_meta
from history_mcp.store.visibility import Visibility

_Known = dict[str, tuple[str, int]]  # the stamp and the rules of each file, by path
_FILES_A_STEP = 100
_MOST_FAULTS = 20  # kept of one file

_TABLE = """
CREATE TABLE IF NOT EXISTS read_files (
    file_group TEXT NOT NULL,   -- see scan.py
    path BLOB NOT NULL,
    stamp TEXT NOT NULL,
    rules INTEGER NOT NULL,     -- a hash of the parser's version and the settings that it was read with
    items TEXT NOT NULL,        -- JSON: a hash of each item's content, by id
    faults TEXT NOT NULL,       -- JSON: lines and causes
    PRIMARY KEY (file_group, path)
) WITHOUT ROWID
"""


class _FileUpdate(NamedTuple):
    path: str
    stamp: str  # empty if the file is no longer in its group
    parsed: ParsedFile


class Mirror:
    """Safe to share between threads. Raises StoreError and SettingsError."""

    def __init__(self, settings: Settings) -> None:
        self.parser = FileParser(settings)
        self.store = Store(settings.data / scan.STORE_NAME)
        self._hide_other_accounts()
        self._prepared = ""
        self._guard = threading.Lock()

    def follow_settings(self) -> bool:
        """Take up edits of config.toml, since a server runs for weeks. True if there was one."""
        with self._guard:
            before, self.parser = self.parser, self.parser.reloaded()
            if self.parser is not before:
                self._hide_other_accounts()
            return self.parser is not before

    def sync_own(self) -> Iterator[Progress]:
        """Bring all notes and facts up to date."""
        # The store is asked first: a note that is remembered during the scan must not be taken for a deleted one.
        known = {group: self.known(group) for group in scan.OWN_GROUPS}
        for group, stamps in self.parser.scan_own().items():
            yield from self.sync(group, stamps, known[group])

    def sync_own_within(self, seconds: float = math.inf) -> set[str]:
        """Like `sync_own`, with a time limit. Returns the files whose stored copy is still out of date."""
        deadline = time.monotonic() + seconds
        if all(time.monotonic() < deadline for _ in self.sync_own()):
            return set()
        stale = set()
        for group, stamps in self.parser.scan_own().items():
            known, rules = self.known(group), self.parser.rules(group)
            stale |= {path for path in {*known, *stamps} if known.get(path) != (stamps.get(path), rules)}
        return stale

    def sync_paths(self, group: str, paths: Collection[str]) -> None:
        known = self.known(group, paths)
        for _ in self.sync(group, {path: stamp for path in paths if (stamp := scan.stamp(path))}, known):
            pass

    def sync(self, group: str, stamps: Mapping[str, str], known: _Known | None = None) -> Iterator[Progress]:
        """Make a group hold just these files. With `known`, only those may be removed. Progress counts bytes."""
        parser = self.parser
        rules, known = parser.rules(group), self.known(group) if known is None else known
        gone = [path for path in known if path not in stamps]
        if group == scan.CLAUDES:  # a process with other roots may share this home, and its notes must stay
            gone = [path for path in gone if known[path][0] != scan.stamp(path) or known[path][1] != rules]
        stale = [path for path, stamp in stamps.items() if known.get(path) != (stamp, rules)]
        if gone:
            self._save(group, rules, [_FileUpdate(path, "", ParsedFile()) for path in gone])
        done, total = 0, sum(_size(stamps[path]) for path in stale)
        waiting = iter(stale)
        while step := list(islice(waiting, _FILES_A_STEP)):
            self._save(group, rules, [_FileUpdate(path, stamps[path], _read(parser, group, path)) for path in step])
            done += sum(_size(stamps[path]) for path in step)
            yield Progress("reading", done, total)

    def known(self, group: str, among: Collection[str] | None = None) -> _Known:
        """The files of a group that have been read, or those of them that are `among` these paths."""
        query = "SELECT path, stamp, rules FROM read_files WHERE file_group = ?"
        self._prepare()
        with self.store.database.connection() as sql:
            if among is None:
                rows = sql.execute(query, (group,)).fetchall()
            else:
                rows = [
                    row for path in among for row in sql.execute(f"{query} AND path = ?", (group, os.fsencode(path)))
                ]
        return {os.fsdecode(path): (stamp, rules) for path, stamp, rules in rows}

    def groups(self) -> list[str]:
        self._prepare()
        with self.store.database.connection() as sql:
            return [group for (group,) in sql.execute("SELECT DISTINCT file_group FROM read_files")]

    def problems(self, *groups: str) -> list[Problem]:
        query = "SELECT path, faults FROM read_files INDEXED BY faulty_files WHERE file_group = ? AND faults != '[]'"
        self._prepare()
        with self.store.database.connection() as sql:
            rows = [row for group in groups for row in sql.execute(query, (group,))]
        return [
            Problem(printable(os.fsdecode(path)), line, cause)
            for path, faults in rows
            for line, cause in orjson.loads(faults)
        ]

    def last_own_message(self) -> int:
        """The id that an index must reach to have every note and fact."""
        query = "SELECT max(id) FROM messages WHERE id <= (SELECT value FROM meta WHERE key = 'last_own_message')"
        with self.store.database.connection() as sql:
            return sql.execute(query).fetchone()[0] or 0

    def ask_for_purge(self, quiet_seconds: float) -> None:
        """Have removed text wiped from the index and the vectors, if the last removal is `quiet_seconds` ago."""
        with self.store.database.connection() as sql:
            removed_at = int(read_meta(sql, "removed_at") or 0)
        if removed_at and abs(time.time() - removed_at) >= quiet_seconds:
            with self.store.database.writing() as sql:
                write_meta(sql, "removed_at", 0)
                ask_all_to_purge(sql)

    def _hide_other_accounts(self) -> None:
        """Two accounts may share the store. Each sees only those of Claude Code's notes whose folders it reads."""
        self.store.show_only(Visibility(config_folders=set(self.parser.claudes_folders)))

    def _prepare(self) -> None:
        if self._prepared == (store_id := self.store.id):
            return
        with self.store.database.connection() as sql:
            is_ready = sql.execute("SELECT 1 FROM sqlite_master WHERE name = 'faulty_files'").fetchone()
        if not is_ready:
            with self.store.database.writing() as sql:
                sql.execute("DROP TABLE IF EXISTS memory_files")  # its earlier form; the files are simply read again
                sql.execute(_TABLE)
                sql.execute("CREATE INDEX IF NOT EXISTS faulty_files ON read_files (file_group) WHERE faults != '[]'")
                if not sql.execute("SELECT 1 FROM read_files").fetchone():
                    # A store that was rescued from damage has items, but no record of their files.
                    for (name,) in sql.execute("SELECT id FROM conversations").fetchall():
                        _remove(sql, name)
        self._prepared = store_id

    def _save(self, group: str, rules: int, changes: list[_FileUpdate]) -> None:
        with self.store.database.writing() as sql:
            for change in changes:
                # If the file has changed again, another process may have stored the newer text already.
                if not change.stamp or change.stamp in (scan.stamp(change.path), scan.UNREADABLE):
                    _save_file(sql, group, rules, change)
            if group in scan.OWN_GROUPS:
                write_meta(sql, "last_own_message", sql.execute("SELECT max(id) FROM messages").fetchone()[0])


def _read(parser: FileParser, group: str, path: str) -> ParsedFile:
    try:
        return parser.read(group, Path(path))
    except FileFault as fault:
        return ParsedFile(faults=[(fault.line, fault.cause)])
    except FileNotFoundError:
        return ParsedFile()


def _save_file(sql: sqlite3.Connection, group: str, rules: int, change: _FileUpdate) -> None:
    key = (group, os.fsencode(change.path))
    query = "DELETE FROM read_files WHERE file_group = ? AND path = ? RETURNING items, rules"
    listed, old_rules = sql.execute(query, key).fetchone() or ("{}", rules)
    old, new = orjson.loads(listed), {}
    for parsed in change.parsed.items:
        new[parsed.item.id] = stable_hash(repr(parsed))
        if new[parsed.item.id] != old.get(parsed.item.id):
            _put(sql, parsed, change)
    for name in old.keys() - new.keys():
        _remove(sql, name)
    # Old text is wiped after a removal or a changed note. That is too slow to do at each save of a document.
    if old.keys() - new.keys() or (old.items() - new.items() and (group in scan.OWN_GROUPS or old_rules != rules)):
        write_meta(sql, "removed_at", int(time.time()))
    if change.stamp:
        texts = (orjson.dumps(value).decode() for value in (new, change.parsed.faults[:_MOST_FAULTS]))
        sql.execute("INSERT INTO read_files VALUES (?, ?, ?, ?, ?, ?)", (*key, change.stamp, rules, *texts))


def _put(sql: sqlite3.Connection, parsed: ParsedItem, change: _FileUpdate) -> None:
    when = parsed.time or datetime.fromtimestamp(min(max(_modified(change.stamp), 0), 2**32))
    item, stamp = parsed.item, int(when.timestamp() * 1000)
    entries = (
        Entry(Role.USER, section.text, stamp, f"{item.id} {number}", tool=section.label)
        for number, section in enumerate(parsed.sections)
    )
    title = "" if item.kind == "fact" else item.title
    key = put_conversation(sql, item.id, entries, project=item.project, title=title, attributes=item.attributes())
    if item.is_claudes:
        conversations.add_paths(sql, key, "config_folders", [str(Path(change.path).parent)])


def _remove(sql: sqlite3.Connection, name: str) -> None:
    """Empty an item's conversation, its id included. The row stays, so that readers learn of the removal."""
    key = conversations.find_or_add(sql, name).key
    conversations.clear(sql, key)
    conversations.update(sql, key, id=f"removed:{key}", project="", attributes="{}", config_folders=b"")
    conversations.summarize(sql, key)


def _size(stamp: str) -> int:
    return 0 if stamp == scan.UNREADABLE else int(stamp.split()[0])


def _modified(stamp: str) -> float:
    return 0 if stamp == scan.UNREADABLE else int(stamp.split()[1]) / 1e9
