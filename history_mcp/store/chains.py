"""The hashes of the ids of all records that were read, packed eight bytes each, in the table `chains`."""

import sqlite3
import struct
from collections.abc import Iterable

from history_mcp.core.model import stable_hash


def pack_records(uuids: Iterable[str]) -> bytes:
    return b"".join(struct.pack("<q", stable_hash(uuid)) for uuid in uuids)


def add_records(sql: sqlite3.Connection, conversation: int, reading: int, records: bytes) -> None:
    if records:
        sql.execute(
            "INSERT INTO chains (conversation, reading, records) VALUES (?,?,?)", (conversation, reading, records)
        )


def records_read(sql: sqlite3.Connection, conversation: int) -> set[int]:
    """The hashes of a conversation's records whose messages, if they gave any, the store is known to have."""
    rows = sql.execute(
        "SELECT records FROM chains JOIN readings ON readings.id = reading WHERE chains.conversation = ? AND offset",
        (conversation,),
    )
    return {record for (records,) in rows for record in unpack_records(records)}


def unpack_records(records: bytes) -> tuple[int, ...]:
    return struct.unpack_from(f"<{len(records) // 8}q", records)
