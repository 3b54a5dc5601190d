"""Writing and reading a batch: its table of messages, and its segments."""

import os
import zlib
from collections.abc import Iterable
from itertools import accumulate
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from history_mcp.core.index import ROLE_CODES, MessageTable
from history_mcp.keywords.analysis import MAX_COUNT
from history_mcp.keywords.budget import indexed_text, pieces
from history_mcp.keywords.manifest import (
    BATCH_PREFIX,
    Contents,
    IndexedBatch,
    Manifest,
    damaged,
    fingerprint,
    next_generation,
    segment_name,
    sweep,
    write_contents,
)
from history_mcp.keywords.whoosh_reader import DocumentCounts, WhooshIndex
from history_mcp.keywords.whoosh_schema import table_of_contents
from history_mcp.keywords.whoosh_writer import WhooshWriter
from history_mcp.store.feed import StoredMessage

BATCH_CHARS = 10_000_000
MESSAGE_CHARS = 150  # what a message costs to index beside its text, in characters

# The table is stored column after column, in the order of the fields of MessageTable.
_COLUMN_TYPES = tuple(map(np.dtype, ("<i8", "<i4", "<u4", "u1", "?", "<u4", "<i8", "<i8")))
_LAST_SECOND = 2**32 - 1

NO_MESSAGES = MessageTable._make(np.empty(0, kind) for kind in _COLUMN_TYPES)


def write_batch(folder: Path, messages: Iterable[StoredMessage]) -> IndexedBatch | None:
    """Index messages into new files that no commit uses yet. None if there are no messages."""
    name = BATCH_PREFIX + os.urandom(8).hex()
    try:
        return _write_batch(_Segments(folder, name), folder, name, messages)
    except Exception:
        sweep(folder, Manifest(), name)  # on a full disk, the room is needed
        raise


def read_table(folder: Path, batch: IndexedBatch) -> MessageTable:
    """All of a batch's rows, the deleted ones too."""
    try:
        data = (folder / batch.table_name).read_bytes()
    except OSError as error:
        raise damaged(folder, f"{batch.table_name}: {error.strerror}") from error
    if (len(data), zlib.crc32(data)) != tuple(batch.files[batch.table_name]):
        raise damaged(folder, f"{batch.table_name} has changed")
    starts = accumulate((kind.itemsize * batch.rows for kind in _COLUMN_TYPES), initial=0)
    return MessageTable._make(np.frombuffer(data, kind, batch.rows, at) for kind, at in zip(_COLUMN_TYPES, starts))  # noqa: B905


def live_rows(batch: IndexedBatch) -> NDArray[np.bool_]:
    live = np.ones(batch.rows, np.bool_)
    live[batch.deleted] = False
    return live


def commit(folder: Path, manifest: Manifest) -> Contents:
    """Make these batches the index, for us and for Whoosh."""
    listed = []
    for batch in manifest.batches:
        for number, documents in enumerate(batch.segments):
            deleted = np.flatnonzero(_live_row_of_documents(batch)[number] < 0).tolist() if batch.deleted else []
            listed.append((segment_name(batch.name, number), documents, set(deleted)))
    generation = next_generation(folder)
    return write_contents(folder, generation, table_of_contents(listed, generation), manifest)


class BatchReader:
    """A batch's postings, by its live rows."""

    def __init__(self, index: WhooshIndex, batch: IndexedBatch) -> None:
        self.batch = batch
        self.segments = [index.open_segment(segment_name(batch.name, n)) for n in range(len(batch.segments))]
        documents_are_rows = len(batch.segments) == 1 and not batch.splits and not batch.deleted
        self._rows = None if documents_are_rows else _live_row_of_documents(batch)

    def postings(self, term: str) -> DocumentCounts | None:
        if self._rows is None:
            return self.segments[0].postings(term)
        found = [
            (rows[hit[0]], hit[1])
            for segment, rows in zip(self.segments, self._rows, strict=True)
            if (hit := segment.postings(term))
        ]
        if not found:
            return None
        rows, counts = (np.concatenate(column) for column in zip(*found, strict=True))
        if self.batch.splits:
            rows, places = np.unique(rows, return_inverse=True)
            counts = np.bincount(places, counts).clip(max=MAX_COUNT).astype(np.uint8)
        live = rows >= 0
        return rows[live], counts[live]


def _live_row_of_documents(batch: IndexedBatch) -> list[NDArray[np.intp]]:
    """For each segment, where its documents come among the batch's live rows; -1 for the deleted."""
    live = live_rows(batch)
    documents = np.ones(batch.rows, np.intp)
    for row, count in batch.splits:
        documents[row] = count
    return np.split(
        np.where(live, np.cumsum(live) - 1, -1).repeat(documents), np.cumsum(batch.segments[:-1], dtype=int)
    )


class _Segments:
    """Spreads documents over as many segments as it takes to keep memory bounded: nearly always one."""

    def __init__(self, folder: Path, name: str) -> None:
        self._folder, self._name = folder, name
        self._writer: WhooshWriter | None = None
        self._chars = 0
        self.documents: list[int] = []
        self.files: list[Path] = []

    def add(self, message: int, text: str) -> int:
        if self._writer is None:
            self._writer = WhooshWriter(self._folder, segment_name(self._name, len(self.documents)))
            self.documents.append(0)
        length = self._writer.add(message, text)
        self.documents[-1] += 1
        self._chars += len(text)
        if self._chars > BATCH_CHARS or self._writer.full:
            self.finish()
        return length

    def finish(self) -> None:
        if self._writer is not None:
            self.files += self._writer.finish()
        self._writer, self._chars = None, 0


def _write_batch(
    segments: _Segments, folder: Path, name: str, messages: Iterable[StoredMessage]
) -> IndexedBatch | None:
    rows: list[tuple[int, ...]] = []
    splits = []
    size = 0
    for message, conversation, agent, _, role, time, text_hash, identity, tool, text in messages:
        text = indexed_text(role, tool, text)
        lengths = [segments.add(message, piece) for piece in pieces(text)]
        if len(lengths) > 1:
            splits.append((len(rows), len(lengths)))
        seconds = min(max(time // 1000, 0), _LAST_SECOND)
        rows.append((message, conversation, seconds, ROLE_CODES[role], bool(agent), sum(lengths), text_hash, identity))
        size += len(text) + MESSAGE_CHARS
    if not rows:
        return None
    segments.finish()
    columns = list(zip(*rows, strict=True))
    batch = IndexedBatch(name, len(rows), min(columns[0]), max(columns[0]), size, segments.documents, splits, {}, [])
    table = folder / batch.table_name
    table.write_bytes(b"".join(np.array(*column).tobytes() for column in zip(columns, _COLUMN_TYPES, strict=True)))
    batch.files.update({path.relative_to(folder).as_posix(): fingerprint(path) for path in (table, *segments.files)})
    return batch
