"""Tokens, by reply and model."""

import sqlite3
from collections.abc import Iterable

from history_mcp.core.model import Usage, stable_hash
from history_mcp.store.messages import LATEST_TIME

# Each record of a reply repeats its counts, and older clients wrote growing ones, so the largest of each is kept.
_ADD = """
INSERT INTO usage VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET
    input = max(input, excluded.input), output = max(output, excluded.output),
    cache_write = max(cache_write, excluded.cache_write), cache_read = max(cache_read, excluded.cache_read)
"""


def add_usage(sql: sqlite3.Connection, conversation: int, replies: Iterable[Usage]) -> None:
    rows = (
        (conversation, stable_hash(reply), model, min(max(time, 0), LATEST_TIME), branch, *tokens)
        for reply, model, time, branch, tokens in replies
    )
    sql.executemany(_ADD, rows)
