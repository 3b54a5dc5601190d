"""Tokens, by reply and model."""

import sqlite3
from collections.abc import Iterable, Sequence

import orjson

from history_mcp.core.model import Tokens, Usage, stable_hash
from history_mcp.store.messages import LATEST_TIME
from history_mcp.store.storage import TokenSum

# Each record of a reply repeats its counts, and older clients wrote growing ones, so the largest of each is kept.
_ADD = """
INSERT INTO usage VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET
    input = max(input, excluded.input), output = max(output, excluded.output),
    cache_write = max(cache_write, excluded.cache_write), cache_read = max(cache_read, excluded.cache_read)
"""
# The inner query makes one row of a reply and its copies. A quarter of an hour lies within one day in every time zone.
_SUM = """
SELECT place, min(time), branch, model, sum(input), sum(output), sum(cache_write), sum(cache_read) FROM (
    SELECT min(listed.key) AS place, min(time) AS time, min(branch) AS branch, min(model) AS model,
        max(input) AS input, max(output) AS output, max(cache_write) AS cache_write, max(cache_read) AS cache_read
    FROM json_each(?) AS listed CROSS JOIN usage ON conversation = listed.value GROUP BY reply
) WHERE time BETWEEN ? AND ? GROUP BY place, time / 900000, branch, model
"""


def add_usage(sql: sqlite3.Connection, conversation: int, replies: Iterable[Usage]) -> None:
    rows = (
        (conversation, stable_hash(reply), model, min(max(time, 0), LATEST_TIME), branch, *tokens)
        for reply, model, time, branch, tokens in replies
    )
    sql.executemany(_ADD, rows)


def sum_tokens(sql: sqlite3.Connection, conversations: Sequence[int], first: int, last: int) -> list[TokenSum]:
    """See `Storage.token_sums`."""
    rows = sql.execute(_SUM, (orjson.dumps(list(conversations)).decode(), first, last))
    return [
        TokenSum(conversations[place], time, branch, model, Tokens(*counts))
        for place, time, branch, model, *counts in rows
    ]
