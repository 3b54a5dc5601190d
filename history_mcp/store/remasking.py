"""Masking stored text again when the rules have changed and no file is left to read it from."""

import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterator

from history_mcp.core.model import FileUse
from history_mcp.store import conversations
from history_mcp.store.database import Database
from history_mcp.store.messages import Packed, load_entry, pack, replace, unpack
from history_mcp.store.requests import ask_all_to_purge
from history_mcp.store.schema import read_meta, write_meta

_MESSAGES_PER_STEP = 300
_MARK_MASKED = "UPDATE messages SET redactor = ? WHERE id = ? RETURNING conversation"


def is_due(database: Database, redactor: int) -> bool:
    with database.connection() as sql:
        return read_meta(sql, "masked_with") != redactor


def remask(database: Database, redact: Callable[[str], str], redactor: int) -> Iterator[None]:
    """Yields after each transaction. It only ever masks more, so two releases cannot undo each other's work."""
    after = 0
    while True:
        with database.connection() as sql:
            rows = sql.execute(
                "SELECT id, body, parts NOTNULL FROM messages "
                "WHERE id > ? AND redactor != ? AND number > 0 ORDER BY id LIMIT ?",
                (after, redactor, _MESSAGES_PER_STEP),
            ).fetchall()
            texts = {message: unpack(body) for message, body, _ in rows}
            with_parts = {message: load_entry(sql, message) for message, _, has_parts in rows if has_parts}
        if not texts:
            break
        masked = {message: redact(text) for message, text in texts.items()}
        # A file's text may be stored apart from its message's.
        in_parts = {m for m, entry in with_parts.items() if entry and entry.parts.masked(redact) != entry.parts}
        with database.writing() as sql:
            changed = defaultdict[int, list[Packed]](list)
            for message, text in masked.items():
                if (text != texts[message] or message in in_parts) and (entry := load_entry(sql, message)):
                    entry.text, entry.parts = text, entry.parts.masked(redact)
                    entry.files = tuple(FileUse(redact(use.path), use.edited) for use in entry.files)
                    (key,) = sql.execute(_MARK_MASKED, (redactor, replace(sql, message, entry))).fetchone()
                    changed[key].append(pack(entry, int(entry.origin)))
            sql.executemany("UPDATE messages SET redactor = ? WHERE id = ?", [(redactor, m) for m in texts])
            for key, replaced in changed.items():
                conversations.summarize(sql, key, replaced)
            write_meta(sql, "rules_changed", 1)
        after = max(texts)
        yield

    with database.writing() as sql:
        _remask_labels(sql, redact)
        if read_meta(sql, "rules_changed"):
            ask_all_to_purge(sql)
        write_meta(sql, "rules_changed", 0)
        write_meta(sql, "masked_with", redactor)


def _remask_labels(sql: sqlite3.Connection, redact: Callable[[str], str]) -> None:
    retitled = set()
    for title, holder, leaf, text in sql.execute("SELECT id, holder, leaf, text FROM titles").fetchall():
        if (masked := redact(text)) != text:
            sql.execute("UPDATE titles SET text = ? WHERE id = ?", (masked, title))
            about = sql.execute("SELECT conversation FROM leaves WHERE leaf = ?", (leaf,))
            retitled |= {holder, *(key for (key,) in about)}
    for key in retitled:
        conversations.summarize(sql, key, appended=())
    for key, agent, text in sql.execute("SELECT * FROM threads WHERE description != ''").fetchall():
        if (masked := redact(text)) != text:
            sql.execute("INSERT OR REPLACE INTO threads VALUES (?, ?, ?)", (key, agent, masked))
            conversations.update(sql, key)  # so that a pool learns of it
