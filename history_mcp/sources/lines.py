"""Reading a JSONL file from where we left off, whatever state it is in."""

import codecs
import errno
import io
import os
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import BinaryIO
from zlib import crc32

import orjson

from history_mcp.core.batch import Position
from history_mcp.core.results import Problem
from history_mcp.sources.files import open_regular
from history_mcp.sources.jsontext import LARGE_BYTES, Record, load
from history_mcp.sources.salvage import DAMAGED, salvage

BLOCK_BYTES = 256 << 10  # small enough for its records to stay in the processor's cache, which halves their cost
MAX_LINE_BYTES = 256 << 20
TOO_LONG = f"line longer than {MAX_LINE_BYTES >> 20} MiB"
NOT_UTF8 = "bytes that are not UTF-8"
INDENTED = "JSON that is indented, not one record a line"

_TAIL_BYTES = 4096
_MAX_PROBLEMS_A_CHUNK = 20
_MAX_BROKEN_LINES = 2000
_WIDE_OPENINGS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE, b'{\0"\0', b'\0{\0"')
_INDENTED = re.compile(rb'[ \t]++["{}\]]|[{}]\s*+$')


@dataclass
class RecordChunk:
    """The records in a stretch of a file, and the position after them."""

    path: str
    position: Position
    records: list[Record] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)
    problems: list[Problem] = field(default_factory=list)

    def skip(self, line: int, cause: str) -> None:
        self.skipped[cause] += 1
        if len(self.problems) < _MAX_PROBLEMS_A_CHUNK:
            self.problems.append(Problem(self.path, line, cause))


def is_intact(path: str, position: Position, *, thorough: bool) -> bool:
    """Whether the bytes before the position are those we read: all of them, or just the last. Raises OSError."""
    with open_regular(path) as file:
        if file.seek(0, io.SEEK_END) < position.offset:
            return False
        if crc32(_bytes_before(file, position.offset)) != position.tail:
            return False
        return not thorough or _checksum(file, 0, position.offset, 0) == position.checksum


def read_chunks(path: str, position: Position) -> Iterator[RecordChunk]:
    """The records after a position. An unfinished last one is left for the next time. Raises OSError.

    The file is closed between chunks, because Windows would not let its agent put another file in its place.
    """
    with open_regular(path) as file:
        status, reader = os.fstat(file.fileno()), _LineReader(file, path, position)
        chunk = reader.next_chunk()
    while chunk:
        yield chunk
        if chunk.position.offset >= status.st_size:
            return
        with open_regular(path) as reader.file:
            chunk = reader.next_chunk() if os.path.samestat(status, os.fstat(reader.file.fileno())) else None


def records_in(path: str) -> Iterator[Record]:
    """All of a file's records. Raises OSError."""
    return (record for chunk in read_chunks(path, Position()) for record in chunk.records)


def stream_chunks(file: io.BufferedIOBase, path: str) -> Iterator[RecordChunk]:
    """The records of a stream that can be read only once, from its start."""
    position = Position()
    while block := file.read(BLOCK_BYTES) + file.readline(MAX_LINE_BYTES):
        chunk = RecordChunk(path, position)
        _, lines = _parse_block(block, chunk, at_end=True)
        chunk.position = position = Position(position.offset + len(block), position.line + lines)
        yield chunk


class _LineReader:
    def __init__(self, file: BinaryIO, path: str, position: Position) -> None:
        if file.read(4).startswith(_WIDE_OPENINGS):
            raise OSError(errno.EILSEQ, "it was saved as UTF-16 or UTF-32, and transcripts are UTF-8")
        self.file, self._path, self._position = file, path, position
        self._recent = _bytes_before(file, position.offset)
        # Whatever is appended from now on raises a new file event. Stopping here keeps a busy file from being read for
        # ever.
        self._size = file.seek(0, io.SEEK_END)

    def next_chunk(self) -> RecordChunk | None:
        start, chunk = self._position.offset, RecordChunk(self._path, self._position)
        size = min(BLOCK_BYTES, self._size - start)
        while size > 0:
            self.file.seek(start)
            block = self.file.read(size)
            at_end = len(block) < size or start + size == self._size
            used, lines = _parse_block(block, chunk, at_end=at_end)
            if used:
                taken = memoryview(block)[:used]
                return self._advance(chunk, used, lines, crc32(taken, self._position.checksum), taken)
            if at_end:
                break
            in_long_line = b"\n" not in block
            del block
            size = self._line_end(start + (size if in_long_line else 2 * size)) - start
            if size > MAX_LINE_BYTES:
                return self._skip_long_line(chunk, self._line_end(start) - start)
        return None

    def _skip_long_line(self, chunk: RecordChunk, size: int) -> RecordChunk | None:
        start = self._position.offset
        last = _bytes_before(self.file, start + size)
        if not last.endswith(b"\n"):
            return None
        chunk.skip(self._position.line + 1, TOO_LONG)
        checksum = _checksum(self.file, start, start + size, self._position.checksum)
        return self._advance(chunk, size, 1, checksum, memoryview(last)[-size:])

    def _advance(self, chunk: RecordChunk, size: int, lines: int, checksum: int, taken: memoryview) -> RecordChunk:
        self._recent = (self._recent + bytes(taken[-_TAIL_BYTES:]))[-_TAIL_BYTES:]
        offset, line = self._position.offset + size, self._position.line + lines
        chunk.position = self._position = Position(offset, line, checksum, crc32(self._recent))
        return chunk

    def _line_end(self, at: int) -> int:
        """The offset after the next line end, else the file's size."""
        self.file.seek(at)
        while at < self._size and (block := self.file.readline(BLOCK_BYTES)):
            at += len(block)
            if block.endswith(b"\n"):
                break
        return min(at, self._size)


def _parse_block(block: bytes, chunk: RecordChunk, *, at_end: bool) -> tuple[int, int]:
    """Put a block's finished records in the chunk; returns how many bytes and line ends they take."""
    lines = list(io.BytesIO(block))  # faster than `splitlines`, and a block of one line is not copied
    finished = block.endswith(b"\n")
    if lines and not finished and not at_end:
        lines.pop()
        finished = True
    index, count, add, loads = 0, len(lines), chunk.records.append, orjson.loads
    while index < count:
        line = lines[index]
        try:
            record = loads(line) if len(line) <= LARGE_BYTES else None
        except orjson.JSONDecodeError:
            record = None
        if type(record) is dict:
            add(record)
            index += 1
            continue
        after = index + 1
        if line.startswith(b'{"') and len(line) <= LARGE_BYTES:
            after = _end_of_broken_record(lines, index, at_end=at_end)
        if after > count:
            break
        found = salvage(b"".join(lines[index:after]))
        chunk.records += found.records
        unfinished = after == count and not finished
        loss = found.loss if unfinished else found.loss or found.loss_after or _undecodable(line)
        if loss or (record is not None and not found.records and not unfinished):
            chunk.skip(chunk.position.line + index + 1, INDENTED if _INDENTED.match(line) else loss or DAMAGED)
        if unfinished:
            return sum(map(len, lines[:index])) + found.end, after - 1 if found.end else index
        index = after
    return sum(map(len, lines[:index])), index - (0 < index == count and not finished)


def _undecodable(line: bytes) -> str:
    """The record is read all the same, with a replacement character for each such byte."""
    is_utf8 = len(line) > LARGE_BYTES or line.decode(errors="ignore").encode() == line
    return "" if is_utf8 else NOT_UTF8


def _end_of_broken_record(lines: list[bytes], first: int, *, at_end: bool) -> int:
    """The index after a record whose text holds raw line ends; beyond the lines if it may not have ended yet."""
    after = first + 1
    while after < min(len(lines), first + _MAX_BROKEN_LINES) and not lines[after].startswith(b'{"'):
        after += 1
    if after == len(lines) and not at_end:
        return after + 1
    with suppress(ValueError, RecursionError):
        if after > first + 1 and load(b"".join(lines[first:after])):
            return after
    return first + 1


def _bytes_before(file: BinaryIO, offset: int) -> bytes:
    return file.read(offset - file.seek(max(0, offset - _TAIL_BYTES)))


def _checksum(file: BinaryIO, start: int, end: int, checksum: int) -> int:
    file.seek(start)
    for at in range(start, end, BLOCK_BYTES):
        checksum = crc32(file.read(min(BLOCK_BYTES, end - at)), checksum)
    return checksum
