"""Reading a transcript whose earlier records may change at any time, without parsing all of it again.

Loading records is cheap, and masking and storing them is not. So each reading leaves a checkpoint near the end. If the
records up to it are unchanged the next time, parsing goes on from there.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any
from zlib import crc32

import orjson

from history_mcp.core.batch import Batch, Position
from history_mcp.sources.dialogue import Dialogue
from history_mcp.sources.jsontext import Record

# This many records at the end may change while a turn is running, so the checkpoint goes at the first of them.
_CHANGING_RECORDS = 20

Records = Sequence[tuple[Record, bool]]  # each with whether its turn was undone


@dataclass
class _Checkpoint:
    index: int = 0  # of a record that gives a message, by which the store finds the place
    checksum: int = 0  # of the records up to and including that one
    state: dict[str, Any] = field(default_factory=dict)  # the parser's state just before that record


def read_rewritten(reader: Dialogue, records: Records, last_position: Position, end: Position | None = None) -> Batch:
    """The batch for all the records, or for those from the last reading's checkpoint on."""
    checkpoint = _Checkpoint(**orjson.loads(last_position.state or b"{}"))
    checksums = _checksums(records)
    if checkpoint.index and checksums[checkpoint.index : checkpoint.index + 1] == [checkpoint.checksum]:
        reader.restore(type(reader.state)(**checkpoint.state))
        reader.batch.start_unchanged = True
    else:
        checkpoint = _Checkpoint()
    candidates = range(max(len(records) - _CHANGING_RECORDS, 0), len(checksums))
    for index in range(checkpoint.index, len(records)):
        record, reader.undone = records[index]
        before, count = reader.saved_state() if index in candidates else b"", len(reader.batch.entries)
        reader.read(record)
        if before and len(reader.batch.entries) > count:
            checkpoint, candidates = _Checkpoint(index, checksums[index], orjson.loads(before)), range(0)
    batch = reader.whole(end)
    batch.position = batch.position._replace(state=orjson.dumps(checkpoint))
    return batch


def _checksums(records: Records) -> list[int]:
    """The running checksum after each record. The list ends at a record that is huge or that orjson cannot write."""
    found, checksum = [], 0
    for record in records:
        try:
            checksum = crc32(orjson.dumps(record, option=orjson.OPT_PASSTHROUGH_SUBCLASS), checksum)
        except orjson.JSONEncodeError:
            break
        found.append(checksum)
    return found
