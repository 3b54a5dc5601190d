"""Reading the index on this machine, from any process, while another one writes it."""

import sys
import threading
import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from history_mcp.core.errors import DamagedIndexError
from history_mcp.core.index import MessageTable, Postings, Snapshot
from history_mcp.keywords.batches import NO_MESSAGES, BatchReader, live_rows, read_table
from history_mcp.keywords.manifest import ROLE_GROUPS, Contents, Manifest, check_files, decode_manifest, read_contents
from history_mcp.keywords.whoosh_reader import WhooshIndex
from history_mcp.store.feed import Feed

_DELETION_WAIT_SECONDS = 0.05  # for a folder that is being deleted to lose its table of contents too
_SPARE_FILES = 256


class _Placed(NamedTuple):
    """A batch, and where its live rows are in a snapshot's table."""

    reader: BatchReader
    start: int
    end: int


class LocalSnapshot:
    def __init__(self, table: MessageTable, placed: list[_Placed]) -> None:
        self.table = table
        self.placed = placed

    def postings(self, term: str) -> Postings:
        rows, counts = [np.empty(0, np.intp)], [np.empty(0, np.uint8)]
        for reader, start, _ in self.placed:
            if found := reader.postings(term):
                rows.append(found[0] + start)
                counts.append(found[1])
        return Postings(np.concatenate(rows), np.concatenate(counts, dtype=np.float32))

    def terms(self, prefix: str) -> Collection[str]:
        return set[str]().union(*(segment.terms(prefix) for at in self.placed for segment in at.reader.segments))


class LocalIndex:
    """Implements Index. It only reads, and does not even make its folder."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._lock = threading.Lock()
        self._contents: Contents | None = None
        self._snapshot = LocalSnapshot(NO_MESSAGES, [])

    def snapshot(self) -> Snapshot:
        with self._lock:
            contents = read_contents(self._folder)
            while True:
                try:
                    self._move_to(contents)
                    return self._snapshot
                except DamagedIndexError:
                    # It is only damage if no later commit explains the missing files.
                    if read_contents(self._folder) == contents:
                        time.sleep(_DELETION_WAIT_SECONDS)
                    contents, failed = read_contents(self._folder), contents
                    if contents == failed:
                        raise

    def lag(self, feed: Feed) -> int:
        """How many of the store's messages are not indexed yet: all, if the index cannot be used."""
        try:
            return lag_of(decode_manifest(self._folder, read_contents(self._folder)), feed)
        except DamagedIndexError:
            return lag_of(Manifest(), feed)

    def _move_to(self, contents: Contents | None) -> None:
        if contents != self._contents:
            self._snapshot, self._contents = self._open(contents), contents

    def _open(self, contents: Contents | None) -> LocalSnapshot:
        """Only the batches that have changed since the last snapshot are read."""
        manifest = decode_manifest(self._folder, contents)
        if contents is None:
            return LocalSnapshot(NO_MESSAGES, [])
        index = WhooshIndex(self._folder, contents)
        _allow_open_files(sum(len(batch.segments) for batch in manifest.batches))
        known = {at.reader.batch.name: at for at in self._snapshot.placed}
        placed: list[_Placed] = []
        tables = [NO_MESSAGES]
        for batch in manifest.batches:
            if (old := known.get(batch.name)) and old.reader.batch == batch:
                reader = old.reader
                table = MessageTable._make(column[old.start : old.end] for column in self._snapshot.table)
            else:
                check_files(self._folder, batch, thorough=False)
                reader, table = BatchReader(index, batch), read_table(self._folder, batch)
                if batch.deleted:
                    live = live_rows(batch)
                    table = MessageTable._make(column[live] for column in table)
            start = placed[-1].end if placed else 0
            placed.append(_Placed(reader, start, start + len(table.message)))
            tables.append(table)
        table = MessageTable._make(map(np.concatenate, zip(*tables, strict=True)))
        for column in table:
            column.flags.writeable = False
        return LocalSnapshot(table, placed)


def lag_of(manifest: Manifest, feed: Feed) -> int:
    head = feed.head().message
    followed = manifest.followed if max(manifest.followed) <= head else Manifest().followed
    behind = [(after, roles) for after, roles in zip(followed, ROLE_GROUPS, strict=True) if after < head]
    return sum(len(feed.sizes(after, head, roles, head - after)) for after, roles in behind)


def _allow_open_files(segments: int) -> None:
    """Each segment is held open, and macOS starts a process with room for only 256 files."""
    if segments > 50 and sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= soft < (wanted := 2 * segments + _SPARE_FILES):
            with suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted if hard < 0 else min(wanted, hard), hard))
