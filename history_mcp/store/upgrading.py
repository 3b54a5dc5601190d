"""Giving archived messages what a newer parser can tell from their stored text, as no file is left to read."""

import sqlite3
from collections.abc import Callable, Iterator
from copy import copy

from history_mcp.core.batch import Batch, Position
from history_mcp.store import conversations, messages, readings
from history_mcp.store.database import Database

_OUTDATED_READINGS = (
    "SELECT readings.id, conversation FROM readings JOIN conversations ON key = conversation "
    "WHERE +path IS NULL AND parser < :parser AND source = :source"
)


def upgrade(database: Database, source: str, parser: int, revise: Callable[[Batch], None]) -> Iterator[None]:
    """A transaction for each conversation, and a yield after each. With nothing to do, it costs one small query.

    `revise` gets a conversation's outdated messages, thread by thread and in order, and changes the batch in place.
    Each message keeps its thread and its number.
    """
    wanted = {"source": source, "parser": parser}
    with database.connection() as sql:
        keys = {key for _, key in sql.execute(_OUTDATED_READINGS, wanted)}
    for key in sorted(keys, reverse=True):
        with database.writing() as sql:
            rows = sql.execute(f"{_OUTDATED_READINGS} AND conversation = :key", wanted | {"key": key})
            _upgrade(sql, key, [reading for reading, _ in rows], source, parser, revise)
        yield


def _upgrade(
    sql: sqlite3.Connection, key: int, ended: list[int], source: str, parser: int, revise: Callable[[Batch], None]
) -> None:
    listed = f"IN ({','.join(map(str, ended))})"
    outdated = f"reading {listed} AND parser < ?"
    ids = sql.execute(f"SELECT id FROM messages WHERE {outdated} ORDER BY agent, number", (parser,)).fetchall()
    if stored := {message: entry for (message,) in ids if (entry := messages.load_entry(sql, message))}:
        about = "SELECT id, project, folder FROM conversations WHERE key = ?"
        name, project, folder = sql.execute(about, (key,)).fetchone()
        batch = Batch(Position(), name, [*map(copy, stored.values())], cwd=project, folder=folder, source=source)
        revise(batch)
        messages.give_outcomes(batch.entries, batch.outcomes)
        messages.mend_times(batch.entries)
        for (message, old), new in zip(stored.items(), batch.entries, strict=True):
            new.agent = old.agent
            if new != old:
                messages.replace(sql, message, messages.pack(new, int(old.origin)))
        sql.execute(f"UPDATE messages SET parser = ? WHERE {outdated}", (parser, parser))
        conversations.note_facts(sql, key, batch)
        readings.settle(sql, key)
    sql.execute(f"UPDATE readings SET parser = ?, parent = 0 WHERE id {listed}", (parser,))
