"""Tokens, by reply and model."""

import sqlite3
from collections.abc import Iterable, Sequence

import orjson

from history_mcp.core.model import Tokens, Usage, stable_hash
from history_mcp.store.messages import LATEST_TIME
from history_mcp.store.schema import SPOKEN_ROLES
from history_mcp.store.storage import TokenSum

# Each record of a reply repeats its counts, and older clients wrote growing ones, so the largest of each is kept.
_ADD = """
INSERT INTO usage VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET
    branch = coalesce(nullif(excluded.branch, ''), branch),
    input = max(input, excluded.input), output = max(output, excluded.output),
    cache_write = max(cache_write, excluded.cache_write), cache_read = max(cache_read, excluded.cache_read)
"""
# Few replies have copies, so those are found first, and only they are made into one row each.
# A quarter of an hour lies within one day in every time zone.
_LISTED = "json_each(:conversations) AS listed CROSS JOIN usage ON conversation = listed.value"
_SUM = f"""
WITH copied AS MATERIALIZED (SELECT reply FROM usage GROUP BY reply HAVING count(*) > 1)
SELECT place, min(time), branch, model, sum(input), sum(output), sum(cache_write), sum(cache_read) FROM (
    SELECT listed.key AS place, time, branch, model, input, output, cache_write, cache_read
    FROM {_LISTED} WHERE reply NOT IN copied
    UNION ALL
    SELECT min(listed.key), min(time), min(branch), min(model),
        max(input), max(output), max(cache_write), max(cache_read)
    FROM {_LISTED} WHERE +reply IN copied GROUP BY reply
) WHERE time BETWEEN :first AND :last GROUP BY place, time / 900000, branch, model
"""
_REPLY_TIME = (
    "SELECT time FROM messages INDEXED BY messages_spoken WHERE conversation = listed.value AND agent = '' "
    f"AND role IN {SPOKEN_ROLES} AND role = 'assistant' ORDER BY number"
)
_COUNTS = "FROM usage WHERE conversation = listed.value"
_LACKING = f"""
SELECT value FROM json_each(:conversations) AS listed
WHERE ({_REPLY_TIME} LIMIT 1) < coalesce((SELECT min(time) - :margin {_COUNTS}), {LATEST_TIME})
    OR ({_REPLY_TIME} DESC LIMIT 1) > (SELECT max(time) + :margin {_COUNTS})
"""


def add_usage(sql: sqlite3.Connection, conversation: int, replies: Iterable[Usage]) -> None:
    rows = (
        (conversation, stable_hash(reply), model, min(max(time, 0), LATEST_TIME), branch, *tokens)
        for reply, model, time, branch, tokens in replies
    )
    sql.executemany(_ADD, rows)


def sum_tokens(sql: sqlite3.Connection, conversations: Sequence[int], first: int, last: int) -> list[TokenSum]:
    """See `Storage.token_sums`."""
    rows = sql.execute(_SUM, {"conversations": orjson.dumps(conversations).decode(), "first": first, "last": last})
    return [
        TokenSum(conversations[place], time, branch, model, Tokens(given, output, written, read))
        for place, time, branch, model, given, output, written, read in rows
    ]


def lacking_tokens(sql: sqlite3.Connection, conversations: Sequence[int], margin: int) -> set[int]:
    """See `Storage.lacking_tokens`."""
    rows = sql.execute(_LACKING, {"conversations": orjson.dumps(conversations).decode(), "margin": margin})
    return {key for (key,) in rows}
