"""What becomes of a reading's messages at its file's end, or when the file or some of its records are deleted.

A message belongs to the latest reading that gave it. One without a path holds messages that no file has now.
"""

import sqlite3
from collections.abc import Collection

from history_mcp.store import conversations, merging, titles, tracking
from history_mcp.store.tracking import Reading

_KEPT = """
SELECT conversation, (SELECT count(*) FROM messages WHERE reading = ended.id AND NOT undone)
FROM readings AS ended WHERE +path IS NULL AND EXISTS (
    SELECT 1 FROM readings WHERE conversation = ended.conversation AND agent = ended.agent
    AND path NOTNULL AND stamp != '' AND NOT rebuilt
) AND NOT rebuilt
"""


def complete(sql: sqlite3.Connection, reading: Reading, superseded: Collection[int]) -> None:
    """A reading has reached its file's end. What the `superseded` readings still hold is deleted."""
    assert reading.conversation is not None
    has_deleted = sum(_discard(sql, reading, earlier) for earlier in superseded)
    emptied = sql.execute(
        "SELECT id FROM readings WHERE conversation = ? AND agent = ? AND +path IS NULL "
        "AND NOT EXISTS (SELECT 1 FROM messages WHERE reading = readings.id)",
        (reading.conversation, reading.agent),
    )
    for (earlier,) in emptied.fetchall():
        sql.execute(
            "UPDATE OR REPLACE titles SET reading = 0 WHERE holder = ? AND reading = ?", (reading.conversation, earlier)
        )
        _discard(sql, reading, earlier)
    if _take_unsettled(sql, reading.id) or has_deleted:
        settle(sql, reading.conversation)


def retire(sql: sqlite3.Connection, reading: Reading, *, archive: bool) -> None:
    """A reading's file is gone or begins again. Its messages are kept or, with the archive off, deleted."""
    assert reading.conversation is not None
    archive = archive or reading.rebuilt  # it carries on an archived conversation, perhaps another account's
    tracking.end(sql, reading.id)
    is_unsettled = _take_unsettled(sql, reading.id)
    if not archive:
        _discard(sql, reading, reading.id)
        if not sql.execute(
            "SELECT 1 FROM messages WHERE conversation = ? AND number", (reading.conversation,)
        ).fetchone():
            conversations.clear(sql, reading.conversation)
    if is_unsettled or not archive:
        settle(sql, reading.conversation)
    mark_archived(sql, reading.conversation)


def retire_deleted(sql: sqlite3.Connection, reading: Reading, *, archive: bool) -> None:
    """`retire` for a deleted file. The conversation's copy in another folder may still have its messages."""
    if sql.execute("SELECT 1 FROM messages WHERE reading = ?", (reading.id,)).fetchone():
        _read_copies_again(sql, reading)
    if not (archive or reading.agent):
        _read_forks_again(sql, reading)
    retire(sql, reading, archive=archive)


def settle(sql: sqlite3.Connection, key: int) -> None:
    """Bring a conversation's numbers and its row up to date, after changes other than appends."""
    merging.renumber(sql, key)
    conversations.summarize(sql, key)


def move_to_pathless_reading(sql: sqlite3.Connection, reading: Reading, ids: Collection[int]) -> None:
    """These messages have left a transcript that is read whole. They pass to a reading that has no path."""
    kept = sql.execute(
        "INSERT INTO readings (conversation, agent, parser, state_parser, redactor) VALUES (?, ?, ?, ?, ?)",
        (reading.conversation, reading.agent, reading.state_parser, reading.state_parser, reading.redactor),
    ).lastrowid
    sql.executemany("UPDATE messages SET reading = ? WHERE id = ?", [(kept, message) for message in ids])
    _read_forks_again(sql, reading)


def mark_kept_as_undone(sql: sqlite3.Connection, reading: Reading, *, since: int, written: int) -> None:
    """For an agent that deletes the records of a turn that is undone.

    That only takes away a transcript's end, so `since` is the time of the last stored message that the file still has.
    A file that was `written` before a message is an older copy, and has not undone it.
    """
    sql.execute(
        "UPDATE messages SET undone = 1, amended = 1 WHERE NOT undone AND time BETWEEN ? AND ? AND reading IN "
        "(SELECT id FROM readings WHERE conversation = ? AND agent = ? AND +path IS NULL)",
        (since, written, reading.conversation, reading.agent),
    )


def kept_messages(sql: sqlite3.Connection) -> list[tuple[int, int]]:
    """Conversations' keys, each with a number of messages that have left a transcript which is still there."""
    return [(key, count) for key, count in sql.execute(_KEPT) if count]


def of_other_files(sql: sqlite3.Connection, reading: Reading) -> set[int]:
    """The ids of the readings of the other files that a reading's thread has."""
    query = "SELECT id FROM readings WHERE conversation = ? AND agent = ? AND +path NOTNULL AND id != ?"
    return {other for (other,) in sql.execute(query, (reading.conversation, reading.agent, reading.id))}


def message_ids(sql: sqlite3.Connection, reading: int) -> set[int]:
    return {message for (message,) in sql.execute("SELECT id FROM messages WHERE reading = ?", (reading,))}


def gave_first_message(sql: sqlite3.Connection, reading: Reading) -> bool:
    """Whether the conversation's first message is from this reading. Also true if no transcript has given one yet."""
    first = sql.execute(
        "SELECT reading FROM messages WHERE conversation = ? AND agent = '' AND number ORDER BY number, id LIMIT 1",
        (reading.conversation,),
    ).fetchone()
    return first in (None, (None,), (reading.id,))


def mark_archived(sql: sqlite3.Connection, key: int) -> None:
    """A conversation is archived once its main file is gone or, if only subagents were seen, once theirs are."""
    live = "SELECT 1 FROM readings WHERE conversation = key AND path NOTNULL AND NOT rebuilt"
    spoken = "SELECT 1 FROM messages WHERE conversation = key AND agent = '' AND number > 0"
    archived, marked = sql.execute(
        f"SELECT NOT EXISTS ({live} AND (agent = '' OR NOT EXISTS ({spoken}))) OR prompts_only, archived "
        "FROM conversations WHERE key = ?",
        (key,),
    ).fetchone()
    if archived != marked:
        conversations.update(sql, key, archived=archived)


def _take_unsettled(sql: sqlite3.Connection, reading: int) -> bool:
    return sql.execute("UPDATE readings SET unsettled = NULL WHERE id = ? AND unsettled", (reading,)).rowcount > 0


def _discard(sql: sqlite3.Connection, current: Reading, reading: int) -> bool:
    """Delete a reading of the `current` one's thread, with all that it still holds. True if that included messages."""
    assert current.conversation is not None
    for table in ("chains", "leaves"):
        sql.execute(f"DELETE FROM {table} WHERE conversation = ? AND reading = ?", (current.conversation, reading))
    titles.drop_titles(sql, current.conversation, reading)
    sql.execute("DELETE FROM readings WHERE id = ?", (reading,))
    if deleted := sql.execute("DELETE FROM messages WHERE reading = ?", (reading,)).rowcount > 0:
        _read_copies_again(sql, current)
    return deleted


def _read_copies_again(sql: sqlite3.Connection, reading: Reading) -> None:
    """Have the other files of a reading's thread read from their start, so that they take the messages they have."""
    others = "conversation = ? AND agent = ? AND id != ?"
    tracking.read_again(sql, others, reading.conversation, reading.agent, reading.id)


def _read_forks_again(sql: sqlite3.Connection, reading: Reading) -> None:
    """A fork or an import leaves out the messages that its original has, and must now give them itself."""
    forks = "SELECT key FROM conversations WHERE continues = (SELECT id FROM conversations WHERE key = ?)"
    tracking.read_again(sql, f"conversation IN ({forks})", reading.conversation)
