"""The records on a damaged SQLite file's pages, read without SQLite.

SQLite needs the header, the schema and every page above a row to reach it. A page itself needs none of them.
https://www.sqlite.org/fileformat.html describes the layout.
"""

import mmap
import struct
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

PAGE_BYTES = 4096  # every store is made with this size
_TABLE_LEAF, _INDEX_LEAF, _INDEX_INTERIOR = 13, 10, 2
_LOG_HEADER, _FRAME_HEADER = 32, 24
_LEAST_LOCAL = (PAGE_BYTES - 12) * 32 // 255 - 23
_NUMBER_BYTES = (0, 1, 2, 3, 4, 6, 8, 8, 0, 0)

Value = int | str | bytes | None


def records(path: Path) -> Iterator[tuple[int | None, list[Value]]]:
    """Each readable record, with its rowid. One of an index or of a table without rowids has None."""
    with ExitStack() as stack:
        # The log comes first: a process that closes the store meanwhile folds it into the file, and deletes it.
        log = _mapped(stack, Path(f"{path}-wal"))
        pages = _pages(_mapped(stack, path), log)
        for number in sorted(pages):
            page = _read(pages, number)
            if page[0] not in (_TABLE_LEAF, _INDEX_LEAF, _INDEX_INTERIOR):
                continue
            pointers = 12 if page[0] == _INDEX_INTERIOR else 8
            count = min(int.from_bytes(page[3:5]), (PAGE_BYTES - pointers) // 2)
            for start in struct.unpack_from(f">{count}H", page, pointers):
                with suppress(LookupError, ValueError):
                    rowid, payload = _cell(pages, page, start)
                    yield rowid, _values(payload)


_Pages = dict[int, tuple[bytes | mmap.mmap, int]]  # by number: the file that has it, and where


def _mapped(stack: ExitStack, path: Path) -> bytes | mmap.mmap:
    try:
        with path.open("rb") as file:
            return stack.enter_context(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    except (FileNotFoundError, ValueError):  # an empty file cannot be mapped
        return b""


def _pages(file: bytes | mmap.mmap, log: bytes | mmap.mmap) -> _Pages:
    """A page that the write-ahead log has committed replaces the file's."""
    pages: _Pages = {n + 1: (file, start) for n, start in enumerate(range(0, len(file), PAGE_BYTES))}
    pending: _Pages = {}
    frame, size = _FRAME_HEADER + PAGE_BYTES, None
    for start in range(_LOG_HEADER, len(log) - frame + 1, frame):
        number, size_at_commit, salt = struct.unpack_from(">II8s", log, start)
        if salt != log[16:24]:  # left from before the log began again
            break
        pending[number] = (log, start + _FRAME_HEADER)
        if size_at_commit:
            pages.update(pending)
            pending, size = {}, size_at_commit
    return {number: place for number, place in pages.items() if size is None or number <= size}


def _read(pages: _Pages, number: int) -> bytes:
    data, start = pages[number]
    return data[start : start + PAGE_BYTES].ljust(PAGE_BYTES, b"\0")


def _cell(pages: _Pages, page: bytes, start: int) -> tuple[int | None, bytes]:
    size, start = _varint(page, start + 4 * (page[0] == _INDEX_INTERIOR))
    rowid, most = None, (PAGE_BYTES - 12) * 64 // 255 - 23
    if page[0] == _TABLE_LEAF:
        (rowid, start), most = _varint(page, start), PAGE_BYTES - 35
    if size <= most:
        return rowid, page[start : start + size]
    local = _LEAST_LOCAL + (size - _LEAST_LOCAL) % (PAGE_BYTES - 4)
    local = local if local <= most else _LEAST_LOCAL
    payload, link = bytearray(page[start : start + local]), page[start + local : start + local + 4]
    followed = set()
    while len(payload) < size and link not in followed:
        followed.add(link)
        overflow = _read(pages, int.from_bytes(link))
        payload += overflow[4:]
        link = overflow[:4]
    return rowid, bytes(payload[:size])


def _values(payload: bytes) -> list[Value]:
    """Raises ValueError or IndexError for a broken record. We store no floats, so one is taken for a large number."""
    header_end, place = _varint(payload, 0)
    start, values = header_end, list[Value]()
    while place < header_end:
        kind, place = _varint(payload, place)
        data = payload[start : (start := start + ((kind - 12) // 2 if kind >= 12 else _NUMBER_BYTES[kind]))]
        if kind >= 12:
            values.append(data.decode() if kind % 2 else data)
        else:
            values.append(None if kind == 0 else kind - 8 if kind >= 8 else int.from_bytes(data, signed=True))
    if start != len(payload):
        raise ValueError("the record's parts do not add up to its size")
    return values


def _varint(data: bytes, start: int) -> tuple[int, int]:
    """The number, and where it ends. Ours are sizes and rowids, which never need the ninth byte."""
    value = 0
    for place in range(start, start + 8):
        value = value << 7 | data[place] & 127
        if data[place] < 128:
            return value, place + 1
    raise ValueError("the number is too long")
