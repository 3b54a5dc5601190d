"""What later records say of stored messages: how a call ended, that a turn was undone, that it used our own tools."""

import sqlite3

from history_mcp.core.model import Outcome, stable_hash
from history_mcp.store.messages import changed_nothing, last_number

_PLACE = (
    "SELECT agent, number, id, reading FROM messages INDEXED BY messages_by_origin "
    "WHERE conversation = ? AND origin = ? AND number ORDER BY agent, number, id"
)
_MARK_UNDONE = (
    "UPDATE messages SET undone = 1, amended = 1 "
    "WHERE conversation = ? AND agent = ? AND (number, id) >= (?, ?) AND NOT undone AND "
)


def amend(sql: sqlite3.Connection, message: int, outcome: str, *, undone: bool) -> None:
    """Change a message in place. `amended` is how a pool learns of that."""
    changed = sql.execute(
        "UPDATE messages SET outcome = ?1, undone = ?2, amended = 1 WHERE id = ?3 "
        "AND (outcome, undone) != (?1, ?2) RETURNING action",
        (outcome, undone, message),
    ).fetchall()
    if changed and changed_nothing(changed[0][0], outcome):
        sql.execute("UPDATE file_uses SET edited = 0 WHERE message = ?", (message,))


def later_outcome(stored: str, read: str) -> str:
    """A plan that was handed to a new conversation is approved, although its own transcript shows a rejection."""
    return stored if stored == "approved" else read or stored


def set_outcome(sql: sqlite3.Connection, conversation: int, agent: str, call: str, outcome: Outcome) -> None:
    found = sql.execute(
        "SELECT id, undone, outcome FROM messages WHERE conversation = ? AND +agent = ? AND +role IN ('call', 'recap') "
        "AND call = ? AND (role = 'call' OR action = 'plan') ORDER BY number DESC LIMIT 1",
        (conversation, agent, call),
    ).fetchone()
    if found and call:
        amend(sql, found[0], later_outcome(found[2], outcome), undone=found[1])


def rewind(
    sql: sqlite3.Connection, conversation: int, first: str, replacement: str, *, reading: int | None, written: int
) -> None:
    """Mark messages as undone, from the origin `first` up to the origin `replacement`.

    With no replacement yet, the mark ends where the reading has got to, or else at the time when its file was
    `written`. The store may hold later messages, which are not marked, since a file can be read a second time.
    """
    if not (start := sql.execute(_PLACE, (conversation, stable_hash(first))).fetchone()):
        return
    since = (conversation, *start[:3])
    if replacement:
        if end := sql.execute(_PLACE, (conversation, stable_hash(replacement))).fetchone():
            sql.execute(_MARK_UNDONE + "(number, id) < (?, ?)", (*since, *end[1:3]))
    elif reading is not None and start[3] == reading:
        sql.execute(_MARK_UNDONE + "number <= ?", (*since, last_number(sql, reading, start[0])))
    else:
        sql.execute(_MARK_UNDONE + "time <= ?", (*since, written))


def mark_asked(sql: sqlite3.Connection, conversation: int, agent: str, origin: str) -> None:
    """A prompt caused a call to our own tools. If it is a subagent's task, so did the person's prompt before it."""
    mark = (
        "UPDATE messages SET asked = 1 WHERE id = (SELECT id FROM messages WHERE conversation = ? AND agent = ? "
        "AND {} ORDER BY number DESC LIMIT 1) RETURNING time"
    )
    values = (conversation, agent, stable_hash(origin))
    marked = sql.execute(mark.format("origin = ? AND role IN ('user', 'task')"), values).fetchall()
    if agent and marked:
        sql.execute(mark.format("time <= ? AND role = 'user'"), (conversation, "", marked[0][0])).fetchall()
