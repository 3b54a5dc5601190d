"""Hashes of the texts that edits have replaced, so that an older copy of a transcript does not bring them back."""

import sqlite3
import time

from history_mcp.store.messages import LATEST_TIME


def note(sql: sqlite3.Connection, conversation: int, text_hash: int) -> None:
    values = (conversation, text_hash, time.time_ns() // 1_000_000)
    sql.execute("INSERT OR IGNORE INTO former_texts VALUES (?, ?, ?)", values)


def hashes(sql: sqlite3.Connection, conversation: int) -> set[int]:
    return {each for (each,) in sql.execute("SELECT hash FROM former_texts WHERE conversation = ?", (conversation,))}


def may_return(sql: sqlite3.Connection, conversation: int, text_hash: int, written: int) -> bool:
    """A text returns only from a file that was `written` after it was replaced, since that undoes the edit on purpose.

    A text that is refused once stays out. The older copy may be continued, which makes it look new.
    """
    chosen, values = "WHERE conversation = ? AND hash = ?", (conversation, text_hash)
    if sql.execute(f"DELETE FROM former_texts {chosen} AND replaced < ?", (*values, written)).rowcount:
        return True
    sql.execute(f"UPDATE former_texts SET replaced = ? {chosen}", (LATEST_TIME, *values))
    return False
