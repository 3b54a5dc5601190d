"""Masking stored text again when the rules have changed and no file is left to read it from."""

import sqlite3
from collections.abc import Callable, Iterator
from dataclasses import replace

from history_mcp.core.model import Entry, FileUse
from history_mcp.store import conversations, messages, readings
from history_mcp.store.database import Database
from history_mcp.store.schema import ask_all_to_purge, read_meta, write_meta

_MESSAGES_PER_STEP = 300
# The tables and columns whose text is not derived from messages or titles.
_LABELS = (("threads", "description"), ("usage", "branch"), ("usage", "model"), ("pull_requests", "url"))


def is_due(database: Database, redactor: int) -> bool:
    with database.connection() as sql:
        return read_meta(sql, "masked_with") != redactor


def remask(database: Database, redact: Callable[[str], str], redactor: int) -> Iterator[None]:
    """Yields after each transaction. It only ever masks more, so two releases cannot undo each other's work."""
    with database.writing() as sql:
        # In stores from before format 3, a branch's name may have been left out when its messages were masked again.
        for key, branch in sql.execute("SELECT conversation, branch FROM branches").fetchall():
            if redact(branch) != branch:
                sql.execute("UPDATE messages SET redactor = 0 WHERE conversation = ? AND branch = ?", (key, branch))
    with database.connection() as sql:
        query = "SELECT DISTINCT conversation FROM messages WHERE redactor != ? AND number"
        keys = [key for (key,) in sql.execute(query, (redactor,))]
    for key in keys:
        yield from _remask_conversation(database, key, redact, redactor)
    with database.writing() as sql:
        _remask_labels(sql, redact)
        if read_meta(sql, "rules_changed"):
            ask_all_to_purge(sql)
        write_meta(sql, "rules_changed", 0)
        write_meta(sql, "masked_with", redactor)


def _remask_conversation(database: Database, key: int, redact: Callable[[str], str], redactor: int) -> Iterator[None]:
    with database.connection() as sql:
        query = "SELECT id FROM messages WHERE conversation = ? AND redactor != ? AND number ORDER BY agent, number"
        ids = [message for (message,) in sql.execute(query, (key, redactor))]
    for start in range(0, len(ids), _MESSAGES_PER_STEP):
        step = ids[start : start + _MESSAGES_PER_STEP]
        with database.reading() as sql:
            entries = {message: entry for message in step if (entry := messages.load_entry(sql, message))}
        changed = [message for message, entry in entries.items() if _masked(entry, redact) != entry]
        with database.writing() as sql:
            sql.executemany("UPDATE messages SET redactor = ? WHERE id = ?", [(redactor, each) for each in step])
            for message in changed:  # loaded again, since another process may have changed it meanwhile
                if entry := messages.load_entry(sql, message):
                    messages.replace(sql, message, messages.repack(_masked(entry, redact)))
            if start + len(step) == len(ids):
                readings.settle(sql, key)
            write_meta(sql, "rules_changed", 1)
        yield


def _masked(entry: Entry, redact: Callable[[str], str]) -> Entry:
    return replace(
        entry,
        text=redact(entry.text),
        branch=redact(entry.branch),
        tool=redact(entry.tool),
        files=tuple(FileUse(redact(use.path), use.edited) for use in entry.files),
        parts=entry.parts.masked(redact),
    )


def _remask_labels(sql: sqlite3.Connection, redact: Callable[[str], str]) -> None:
    retitled = set()
    for title, holder, leaf, text in sql.execute("SELECT id, holder, leaf, text FROM titles").fetchall():
        if (masked := redact(text)) != text:
            sql.execute("UPDATE titles SET text = ? WHERE id = ?", (masked, title))
            about = sql.execute("SELECT conversation FROM leaves WHERE leaf = ?", (leaf,))
            retitled |= {holder, *(key for (key,) in about)}
    for key in retitled:
        conversations.summarize(sql, key, appended=())
    for table, column in _LABELS:
        for key, text in sql.execute(f"SELECT DISTINCT conversation, {column} FROM {table}").fetchall():
            if (masked := redact(text)) != text:
                change = f"UPDATE OR REPLACE {table} SET {column} = ? WHERE conversation = ? AND {column} = ?"
                sql.execute(change, (masked, key, text))
                conversations.update(sql, key)  # so that readers and a pool learn of it
