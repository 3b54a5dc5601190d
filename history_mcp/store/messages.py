"""Messages as rows: packing them before a transaction, and adding, amending and replacing them within one."""

import sqlite3
import time
import zlib
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from history_mcp.core.model import TOOL_TEXT, Entry, FileUse, Outcome, Role, stable_hash
from history_mcp.core.paths import last_part
from history_mcp.store.contents import EvidenceRow, insert_evidence, split_contents, with_contents
from history_mcp.store.parts import pack_parts, unpack_parts
from history_mcp.store.schema import read_meta, write_meta

_WORTH_COMPRESSING = 200
LATEST_TIME = 4_102_444_800_000  # the year 2100, in milliseconds
_CLOCK_ERROR_MILLISECONDS = 86_400_000


class Versions(NamedTuple):
    """What made a row, so that an upgrade knows which rows to make again."""

    parser: int = 0
    redactor: int = 0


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
    files: tuple[FileUse, ...]
    evidence: tuple[EvidenceRow, ...]


_COLUMNS = ("conversation", "number", "reading", "asked", "parser", "redactor", *Packed._fields[:-2])
_INSERT = f"INSERT OR IGNORE INTO messages ({', '.join(_COLUMNS)}) VALUES ({','.join('?' * len(_COLUMNS))})"


def pack(entry: Entry, origin: int | None = None) -> Packed:
    origin = stable_hash(entry.origin) if origin is None else origin
    text_hash = stable_hash(entry.text)
    identity = stable_hash(f"{origin} {entry.role} {text_hash}")
    compress = entry.role in TOOL_TEXT and len(entry.text) > _WORTH_COMPRESSING
    body = zlib.compress(entry.text.encode(), 1) if compress else entry.text
    files = entry.files
    if _changed_nothing(entry.action, entry.outcome):
        files = tuple(FileUse(use.path, False) for use in files)
    parts, evidence = split_contents(entry.parts, entry.text)
    return Packed(
        entry.role.value, min(max(entry.time, 0), LATEST_TIME), origin, text_hash, identity, entry.branch, entry.tool,
        len(entry.text), body, entry.agent, entry.action, entry.call, entry.outcome, entry.undone,
        pack_parts(parts, entry.text), entry.compacted, files, evidence,
    )  # fmt: skip


def _changed_nothing(action: str, outcome: str) -> bool:
    """A command that fails may have written its files all the same."""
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
    calls = {
        (entry.agent, entry.call): entry
        for entry in entries
        if entry.role is Role.CALL or (entry.role is Role.RECAP and entry.action == "plan")
    }
    left = []
    for agent, call, outcome in outcomes:
        if entry := calls.get((agent, call)):
            entry.outcome = outcome
        else:
            left.append((agent, call, outcome))
    return left


class Appender:
    """Adds messages to the ends of one conversation's threads, and amends them, within one transaction."""

    def __init__(self, sql: sqlite3.Connection, conversation: int, reading: int | None, versions: Versions) -> None:
        self._sql, self._conversation, self._reading, self._versions = sql, conversation, reading, versions
        self._last_numbers: dict[str, int] = {}
        self.added: list[Packed] = []
        self.amended = False  # whether an outcome or an `undone` mark of an earlier message has changed
        if versions.redactor and read_meta(sql, "masked_with") not in (None, versions.redactor):
            write_meta(sql, "masked_with", None)
            write_meta(sql, "rules_changed", 1)

    def append(self, message: Packed) -> bool:
        """False if its thread already has it."""
        if message.role == Role.TITLE:
            return self._insert(message, 0)
        if message.agent not in self._last_numbers:
            self._last_numbers[message.agent] = self._open_thread(message.agent)
        if added := self._insert(message, self._last_numbers[message.agent] + 1):
            self._last_numbers[message.agent] += 1
        return added

    def amend(self, message: Packed) -> None:
        """Give a message that its thread already has the outcome and the `undone` mark that it has now."""
        found = self._sql.execute(
            "SELECT id, outcome FROM messages WHERE conversation = ? AND agent = ? AND identity = ?",
            (self._conversation, message.agent, message.identity),
        ).fetchone()
        if found:
            self._amend(found[0], message.outcome or found[1], message.undone)

    def set_outcome(self, agent: str, call: str, outcome: Outcome) -> None:
        found = self._sql.execute(
            "SELECT id, undone FROM messages WHERE conversation = ? AND +agent = ? AND +role IN ('call', 'recap') "
            "AND call = ? AND (role = 'call' OR action = 'plan') ORDER BY number DESC LIMIT 1",
            (self._conversation, agent, call),
        ).fetchone()
        if found and call:
            self._amend(found[0], outcome, found[1])

    def rewind(self, first: str, replacement: str) -> None:
        """Mark as undone from one origin up to another, or to the thread's end if there is no replacement."""
        place = "SELECT agent, number FROM messages WHERE conversation = ? AND origin = ? AND number ORDER BY 1, 2"
        start = self._sql.execute(place, (self._conversation, stable_hash(first))).fetchone()
        end = self._sql.execute(place, (self._conversation, stable_hash(replacement))).fetchone()
        if start and (end or not replacement):
            marked = self._sql.execute(
                "UPDATE messages SET undone = 1, amended = 1 WHERE conversation = ? AND agent = ? AND number >= ? "
                "AND number < ? AND NOT undone",
                (self._conversation, *start, end[1] if end else 1 << 62),
            )
            self.amended |= marked.rowcount > 0

    def recount(self) -> None:
        """To be called after messages were deleted."""
        self._last_numbers.clear()

    def _amend(self, message: int, outcome: str, undone: bool) -> None:
        changed = self._sql.execute(
            "UPDATE messages SET outcome = ?1, undone = ?2, amended = 1 WHERE id = ?3 "
            "AND (outcome, undone) != (?1, ?2) RETURNING action",
            (outcome, undone, message),
        ).fetchall()
        self.amended |= bool(changed)
        if changed and _changed_nothing(changed[0][0], outcome):
            self._sql.execute("UPDATE file_uses SET edited = 0 WHERE message = ?", (message,))

    def _insert(self, message: Packed, number: int) -> bool:
        if added := _insert(self._sql, (self._conversation, number, self._reading, False, *self._versions), message):
            self.added.append(message)
        return added

    def _open_thread(self, agent: str) -> int:
        thread = (self._conversation, agent)
        if agent:
            self._sql.execute("INSERT OR IGNORE INTO threads VALUES (?, ?, '')", thread)
        found = self._sql.execute("SELECT max(number) FROM messages WHERE conversation = ? AND agent = ?", thread)
        return found.fetchone()[0] or 0


def load_entry(sql: sqlite3.Connection, message: int) -> Entry | None:
    """A stored message as an entry, whose origin is the stored hash of the real one."""
    row = sql.execute(
        "SELECT role, body, time, origin, agent, branch, tool, action, call, outcome, undone, parts, compacted "
        "FROM messages WHERE id = ?",
        (message,),
    ).fetchone()
    if row is None:
        return None
    role, body, when, origin, agent, branch, tool, action, call, outcome, undone, parts, compacted = row
    uses = sql.execute("SELECT path, edited FROM file_uses WHERE message = ?", (message,))
    files = tuple(FileUse(path, bool(edited)) for path, edited in uses)
    text = unpack(body)
    return Entry(
        Role(role), text, when, str(origin), agent, branch, tool, files, action, call, outcome, bool(undone),
        with_contents(sql, message, unpack_parts(parts, text)), bool(compacted),
    )  # fmt: skip


def replace(sql: sqlite3.Connection, message: int, entry: Entry) -> int:
    """Put an entry in a message's place under a new id, which is how followers learn of it. Returns the new id."""
    *place, origin, identity = sql.execute(
        "DELETE FROM messages WHERE id = ? "
        "RETURNING conversation, number, reading, asked, parser, redactor, origin, identity",
        (message,),
    ).fetchone()
    packed = pack(entry, origin)
    # Two messages of one record may have become alike, and each must keep its number.
    if not _insert(sql, place, packed):
        _insert(sql, place, packed._replace(identity=identity))
    return int(sql.execute("SELECT max(id) FROM messages").fetchone()[0])


def _insert(sql: sqlite3.Connection, place: Sequence[int | None], message: Packed) -> bool:
    cursor = sql.execute(_INSERT, (*place, *message[:-2]))
    if not cursor.rowcount:
        return False
    for use in message.files:
        sql.execute(
            "INSERT INTO file_uses VALUES (?,?,?,?,?) ON CONFLICT DO UPDATE SET edited = edited OR excluded.edited",
            (cursor.lastrowid, use.path, file_name(use.path), place[0], use.edited),
        )
    insert_evidence(sql, cursor.lastrowid or 0, message.evidence)
    return True
