"""Files' contents, each distinct text once. Triggers delete one with the last message that has it as evidence."""

import sqlite3
import zlib
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

import orjson

from history_mcp.core.evidence import Evidence, content_hash
from history_mcp.core.parts import Parts
from history_mcp.core.paths import folded, last_part

_COMPRESSION_LEVEL = 4


class EvidenceRow(NamedTuple):
    """Says that a message has evidence on a file, and holds a text that is stored apart from the message."""

    name: str  # `evidence_name` of the file's path
    content: int = 0  # the text's hash, or 0 for none
    body: bytes = b""


def evidence_name(path: str) -> str:
    return folded(last_part(path))


def is_stored_apart(evidence: Evidence, message_text: str) -> bool:
    """A text that the message's own text holds, as a read's mostly does, is stored as its place there."""
    return evidence.text is not None and not evidence.first_line and evidence.text.strip() not in message_text


def split_contents(parts: Parts, message_text: str) -> tuple[Parts, tuple[EvidenceRow, ...]]:
    """The parts without the texts that are stored apart, and the rows to store beside their message."""
    if not parts.evidence:
        return parts, ()
    kept, rows = [], []
    for each in parts.evidence:
        if each.text is not None and is_stored_apart(each, message_text):
            rows.append(
                EvidenceRow(evidence_name(each.path), each.hash, zlib.compress(each.text.encode(), _COMPRESSION_LEVEL))
            )
            kept.append(replace(each, text=None))
        else:
            rows.append(EvidenceRow(evidence_name(each.path)))
            kept.append(each)
    return replace(parts, evidence=tuple(kept)) if any(row.content for row in rows) else parts, tuple(rows)


def insert_evidence(sql: sqlite3.Connection, message: int, rows: Sequence[EvidenceRow]) -> None:
    for row in rows:
        sql.execute("INSERT OR IGNORE INTO file_evidence VALUES (?, ?, ?)", (message, row.name, row.content))
        if row.content:
            sql.execute("INSERT OR IGNORE INTO file_contents (hash, body) VALUES (?, ?)", (row.content, row.body))


def with_contents(sql: sqlite3.Connection, message: int, parts: Parts) -> Parts:
    """A stored message's parts as they were before `split_contents`."""
    if not parts.evidence:
        return parts
    own = sql.execute("SELECT content FROM file_evidence WHERE message = ? AND content", (message,))
    texts = load_contents(sql, [content for (content,) in own])
    evidence = (replace(each, text=texts[each.hash]) if each.hash in texts else each for each in parts.evidence)
    return replace(parts, evidence=tuple(evidence))


def is_intact(content: int, body: bytes) -> bool:
    try:
        return content_hash(zlib.decompress(body).decode()) == content
    except (zlib.error, UnicodeError):
        return False


def load_contents(sql: sqlite3.Connection, hashes: Collection[int]) -> dict[int, str]:
    rows = sql.execute(
        "SELECT hash, body FROM file_contents WHERE hash IN (SELECT value FROM json_each(?))",
        (orjson.dumps(list(hashes)).decode(),),
    )
    return {content: zlib.decompress(body).decode() for content, body in rows}
