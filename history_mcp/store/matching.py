"""Matching each message that was just parsed to its stored row, if it has one."""

import sqlite3
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Collection, Hashable, Sequence
from operator import attrgetter
from typing import NamedTuple

import orjson

from history_mcp.store.messages import Packed
from history_mcp.store.tracking import Reading


class StoredRow(NamedTuple):
    """A row of `messages`, without its text."""

    number: int
    id: int
    reading: int | None
    parser: int
    redactor: int
    origin: int
    identity: int
    role: str
    time: int
    text_hash: int
    branch: str
    tool: str
    action: str
    call: str
    outcome: str
    undone: bool
    parts: bytes | None
    compacted: bool
    preview: bool


_SELECT = f"SELECT {', '.join(StoredRow._fields)} FROM messages"
_call_time = attrgetter("role", "call", "time")


def whole_thread(sql: sqlite3.Connection, conversation: int, agent: str) -> list[StoredRow]:
    query = f"{_SELECT} WHERE conversation = ? AND agent = ? AND number ORDER BY number, id"
    return [*map(StoredRow._make, sql.execute(query, (conversation, agent)))]


def stretch_of_thread(
    sql: sqlite3.Connection, conversation: int, agent: str, *, origins: Collection[int], after: int, until: int
) -> list[StoredRow]:
    """The rows with these origins, and those from the number `after` up to the first that is later than `until`.

    That is all that a batch needs to be compared with, so the cost of a batch does not grow with its thread.
    """
    of_origins = sql.execute(
        f"{_SELECT} INDEXED BY messages_by_origin WHERE conversation = ? "
        "AND origin IN (SELECT value FROM json_each(?)) AND agent = ? AND number",
        (conversation, orjson.dumps(list(origins)).decode(), agent),
    )
    rows = {row.id: row for row in map(StoredRow._make, of_origins)}
    furthest = max((row.number for row in rows.values()), default=0)
    following = sql.execute(
        f"{_SELECT} WHERE conversation = ? AND agent = ? AND number > ? ORDER BY number, id",
        (conversation, agent, after),
    )
    for row in map(StoredRow._make, following):
        rows[row.id] = row
        if row.time > until and row.number > furthest:
            break
    following.close()
    return sorted(rows.values())


def with_stored_agent(sql: sqlite3.Connection, reading: Reading, message: Packed) -> Packed:
    """The message, with the subagent id under which it is already stored.

    A subagent in the main file may take its id from its first record, so the id changes when the file's start is cut
    off.
    """
    if message.agent == reading.agent:
        return message
    query = (
        "SELECT messages.agent FROM messages INDEXED BY messages_by_origin JOIN readings ON readings.id = reading "
        "WHERE messages.conversation = ? AND origin = ? AND time = ? AND messages.agent != '' AND readings.agent = '' "
        "AND messages.parser = ? ORDER BY messages.agent != ?"
    )
    values = (reading.conversation, message.origin, message.time, reading.parser, message.agent)
    stored = sql.execute(query, values).fetchone()
    return message._replace(agent=stored[0]) if stored else message


def match(messages: Sequence[Packed], rows: Sequence[StoredRow], *, positional: bool) -> list[StoredRow | None]:
    """For each message, its stored row or None. No row is given twice, and the most reliable keys are tried first.

    A `positional` origin only counts records, so it names another record once the file's start is cut off. It is
    trusted only together with the time.
    """

    def record_key(message: Packed | StoredRow) -> tuple[int, int]:
        return message.origin, message.time if positional else 0

    keys: list[Callable[[Packed | StoredRow], Hashable]] = [
        lambda message: (message.identity, record_key(message)),
        lambda message: (message.role, message.text_hash, message.time),  # its record has a new id
        lambda message: message.identity,
        lambda message: (record_key(message), message.role, message.call),  # its text was edited
        lambda message: (record_key(message), message.role),
        record_key,  # a newer parser gives it another role
    ]
    if positional:  # it was edited and its origin has shifted too, so only a unique time can identify it
        alike = Counter(map(_call_time, rows))
        keys.insert(3, lambda message: _call_time(message) if alike[_call_time(message)] == 1 else id(message))
    matched: list[StoredRow | None] = [None] * len(messages)
    places, free = list(range(len(messages))), list(rows)
    for key in keys:
        if not (places and free):
            break
        by_key = defaultdict[Hashable, deque[StoredRow]](deque)
        for row in free:
            by_key[key(row)].append(row)
        for place in places:
            if candidates := by_key.get(key(messages[place])):
                matched[place] = candidates.popleft()
        places = [place for place in places if matched[place] is None]
        free = sorted(row for candidates in by_key.values() for row in candidates)
    return matched
