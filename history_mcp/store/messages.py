"""Messages as rows: packing them before a transaction, and inserting, replacing and moving them within one."""

import sqlite3
import time
import zlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

import orjson

from history_mcp.core.model import TOOL_TEXT, Entry, FileUse, Outcome, Role, is_plan, stable_hash
from history_mcp.core.paths import last_part
from history_mcp.store.contents import EvidenceRow, insert_evidence, split_contents, with_contents
from history_mcp.store.parts import pack_parts, unpack_parts

_WORTH_COMPRESSING = 200
LATEST_TIME = 4_102_444_800_000  # the year 2100, in milliseconds
_CLOCK_ERROR_MILLISECONDS = 86_400_000


class Versions(NamedTuple):
    """The parser and the masking rules that made a row, so that an upgrade knows which rows to make again."""

    parser: int = 0
    redactor: int = 0


class Provenance(NamedTuple):
    """The columns of `messages` that say how a message came to be stored."""

    reading: int | None = None  # None for an import, a prompt from the log, a title or a note
    parser: int = 0
    redactor: int = 0
    asked: bool = False  # it caused a call to our own tools


class Packed(NamedTuple):
    """An entry with its hashing and compression done. All fields but the last two are columns of `messages`."""

    role: str
    time: int
    origin: int
    text_hash: int
    identity: int
    branch: str
    tool: str
    size: int
    body: str | bytes
    agent: str
    action: str
    call: str
    outcome: str
    undone: bool
    parts: bytes | None
    compacted: bool
    preview: bool
    files: tuple[FileUse, ...]
    evidence: tuple[EvidenceRow, ...]


_COLUMNS = ("conversation", "number", *Provenance._fields, *Packed._fields[:-2])
_INSERT = f"INSERT OR IGNORE INTO messages ({', '.join(_COLUMNS)}) VALUES ({','.join('?' * len(_COLUMNS))})"


def pack(entry: Entry, origin: int | None = None) -> Packed:
    origin = stable_hash(entry.origin) if origin is None else origin
    text_hash = stable_hash(entry.text)
    compress = entry.role in TOOL_TEXT and len(entry.text) > _WORTH_COMPRESSING
    parts, evidence = split_contents(entry.parts, entry.text)
    return Packed(
        role=entry.role.value,
        time=min(max(entry.time, 0), LATEST_TIME),
        origin=origin,
        text_hash=text_hash,
        identity=stable_hash(f"{origin} {entry.role} {text_hash}"),
        branch=entry.branch,
        tool=entry.tool,
        size=len(entry.text),
        body=zlib.compress(entry.text.encode(), 1) if compress else entry.text,
        agent=entry.agent,
        action=entry.action,
        call=entry.call,
        outcome=entry.outcome,
        undone=entry.undone,
        parts=pack_parts(parts, entry.text),
        compacted=entry.compacted,
        preview=entry.preview,
        files=entry.files,
        evidence=evidence,
    )


def repack(entry: Entry) -> Packed:
    """Pack an entry that `load_entry` gave."""
    return pack(entry, int(entry.origin))


def changed_nothing(action: str, outcome: str) -> bool:
    """Whether a call left its files unchanged. A command that fails may have written them all the same."""
    return outcome == "declined" or (outcome == "failed" and action != "command")


def unpack(body: str | bytes) -> str:
    return body if isinstance(body, str) else zlib.decompress(body).decode()


def moment(milliseconds: int) -> datetime:
    return datetime.fromtimestamp(milliseconds / 1000, UTC)


def file_name(path: str) -> str:
    return last_part(path).casefold()


def mend_times(entries: Sequence[Entry], written: int | None = None) -> None:
    """Date an entry from the future as the one before it, else the one after, else as its file was `written`."""
    now = time.time_ns() // 1_000_000
    horizon = now + _CLOCK_ERROR_MILLISECONDS
    last = next((entry.time for entry in entries if entry.time <= horizon), min(written or now, now))
    for entry in entries:
        last = entry.time = entry.time if entry.time <= horizon else last


def give_outcomes(
    entries: Sequence[Entry], outcomes: Iterable[tuple[str, str, Outcome]]
) -> list[tuple[str, str, Outcome]]:
    """Put outcomes on their calls before those are stored. Returns the ones whose calls came earlier."""
    calls = {(entry.agent, entry.call): entry for entry in entries if entry.role is Role.CALL or is_plan(entry)}
    left = []
    for agent, call, outcome in outcomes:
        if entry := calls.get((agent, call)):
            entry.outcome = outcome
        else:
            left.append((agent, call, outcome))
    return left


def last_number(sql: sqlite3.Connection, reading: int, agent: str) -> int:
    """The number of the last message that a reading has given in a thread, or 0."""
    query = "SELECT number FROM messages INDEXED BY messages_by_reading WHERE reading = ? AND agent = ? "
    found = sql.execute(query + "ORDER BY number DESC LIMIT 1", (reading, agent)).fetchone()
    return int(found[0]) if found else 0


def file_paths(sql: sqlite3.Connection, ids: Sequence[int]) -> dict[int, set[str]]:
    """The files that each of these messages names."""
    paths = defaultdict[int, set[str]](set)
    query = "SELECT message, path FROM file_uses WHERE message IN (SELECT value FROM json_each(?))"
    for message, path in sql.execute(query, (orjson.dumps(ids).decode(),)) if ids else ():
        paths[message].add(path)
    return paths


def load_text(sql: sqlite3.Connection, message: int) -> str:
    return unpack(sql.execute("SELECT body FROM messages WHERE id = ?", (message,)).fetchone()[0])


def load_entry(sql: sqlite3.Connection, message: int) -> Entry | None:
    """A stored message as an entry. Its origin is the stored hash of the real one: pack it with `repack`."""
    row = sql.execute(
        "SELECT role, body, time, origin, agent, branch, tool, action, call, outcome, undone, parts, compacted, "
        "preview FROM messages WHERE id = ?",
        (message,),
    ).fetchone()
    if row is None:
        return None
    role, body, when, origin, agent, branch, tool, action, call, outcome, undone, parts, compacted, preview = row
    uses = sql.execute("SELECT path, edited FROM file_uses WHERE message = ?", (message,))
    text = unpack(body)
    return Entry(
        Role(role),
        text,
        when,
        origin=str(origin),
        agent=agent,
        branch=branch,
        tool=tool,
        files=tuple(FileUse(path, bool(edited)) for path, edited in uses),
        action=action,
        call=call,
        outcome=outcome,
        undone=bool(undone),
        parts=with_contents(sql, message, unpack_parts(parts, text)),
        compacted=bool(compacted),
        preview=bool(preview),
    )


def insert(sql: sqlite3.Connection, conversation: int, number: int, message: Packed, provenance: Provenance) -> int:
    """Returns the new message's id, or 0 if its thread already has a message of that identity."""
    cursor = sql.execute(_INSERT, (conversation, number, *provenance, *message[:-2]))
    if not (cursor.rowcount and (added := cursor.lastrowid)):
        return 0
    for path, edited in message.files:
        has_changed = edited and not changed_nothing(message.action, message.outcome)
        sql.execute(
            "INSERT INTO file_uses VALUES (?,?,?,?,?) ON CONFLICT DO UPDATE SET edited = edited OR excluded.edited",
            (added, path, file_name(path), conversation, has_changed),
        )
    insert_evidence(sql, added, message.evidence)
    return added


def replace(sql: sqlite3.Connection, old: int, message: Packed, provenance: Provenance | None = None) -> int:
    """Put a message in a stored one's place under a new id, which is how followers learn of it. Returns that id."""
    conversation, number, identity, *columns = sql.execute(
        f"DELETE FROM messages WHERE id = ? RETURNING conversation, number, identity, {', '.join(Provenance._fields)}",
        (old,),
    ).fetchone()
    before = Provenance(*columns)
    provenance = (provenance or before)._replace(asked=before.asked)
    # Two messages of one record may have become alike, and each must keep its number.
    return insert(sql, conversation, number, message, provenance) or insert(
        sql, conversation, number, message._replace(identity=identity), provenance
    )


def move(sql: sqlite3.Connection, old: int, number: int) -> int:
    """Give a message a new id, and this number. A trigger takes its other rows along. Returns the new id."""
    (new,) = sql.execute("SELECT seq + 1 FROM sqlite_sequence WHERE name = 'messages'").fetchone()
    sql.execute("UPDATE sqlite_sequence SET seq = ? WHERE name = 'messages'", (new,))
    sql.execute("UPDATE messages SET id = ?, number = ? WHERE id = ?", (new, number, old))
    return int(new)
