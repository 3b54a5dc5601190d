"""Finding the whole records in a line that is not one clean JSON object, in linear time."""

import re
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from history_mcp.sources.jsontext import LARGE_BYTES, STRING, Record, load, load_at, match_long

DAMAGED = "damaged record"
TOO_DEEP = "record nested too deeply"

# No JSON string can hold this, as its quotes would be escaped. So it marks the start of an object even
# after a write that was cut short, when there is no other way to tell the inside of a string from the outside.
_OBJECT_START = re.compile(rb'\{\s*+"[A-Za-z_$]\w*+"\s*+:')
_NEXT_BRACE = rb'(?:[^"{}]|' + STRING + rb")*[{}]"
_MORE_OF_THE_PARENT = re.compile(rb"\s*+[,\]}]")
_CONTENT = re.compile(rb"[^\s,\[\]\x1a\xef\xbb\xbf]")  # anything but space, list marks, end-of-file marks and BOMs
# Keys that a whole record has and an object inside one does not.
_RECORD_KEYS = frozenset({"sessionId", "parentUuid", "leafUuid", "display", "payload", "parentId", "$set", "$rewindTo"})
_MESSAGE_KEYS = frozenset({"id", "timestamp", "type"})
_MAX_OPEN_BRACES = 4096


class Salvage(NamedTuple):
    records: list[Record]
    end: int  # of the last record
    loss: str  # why something before `end` was passed over, or ""
    loss_after: str  # the same for the rest of the line, which may merely be unfinished


def salvage(line: bytes) -> Salvage:
    """The records in a line that may be torn, joined to others, badly encoded or huge."""
    if len(line) > LARGE_BYTES and line.startswith(b"{"):
        record, end, cause = _attempt(line, 0, len(line))
        if record and not _CONTENT.search(line, end):
            return Salvage([record], end, "", "")
        del record
    records, done, loss, cause = [], 0, "", DAMAGED
    after_damage = False
    for start, end in _objects(line):
        record, _, failure = _attempt(line, start, end)
        after_damage = after_damage or bool(_CONTENT.search(line, done, start))
        if failure == TOO_DEEP:
            cause = failure
        if record and (not after_damage or _RECORD_KEYS & record.keys() or record.keys() >= _MESSAGE_KEYS):
            records.append(record)
            done, loss = end, cause if after_damage else loss
            after_damage = False
    return Salvage(records, done, loss, cause if _CONTENT.search(line, done) else "")


def _attempt(line: bytes, start: int, end: int) -> tuple[Record, int, str]:
    try:
        record, end = load_at(line, start) if end - start > LARGE_BYTES else (load(line[start:end]), end)
    except ValueError:
        return {}, end, DAMAGED
    except RecursionError:
        return {}, end, TOO_DEEP
    return record, end, ""


def _objects(line: bytes) -> Iterator[tuple[int, int]]:
    """The spans of the balanced objects that no other object or list goes on after. They never overlap."""
    opened: deque[int] = deque(maxlen=_MAX_OPEN_BRACES)
    done = 0
    start = _OBJECT_START.search(line)
    while start:
        at, start = start.start(), _OBJECT_START.search(line, start.end())
        limit = start.start() if start else len(line)
        while at := match_long(_NEXT_BRACE, line, at, limit):
            if line[at - 1] == ord("{"):
                opened.append(at - 1)
            elif opened and (begin := opened.pop()) >= done and not (opened and _MORE_OF_THE_PARENT.match(line, at)):
                yield begin, at
                done = at
