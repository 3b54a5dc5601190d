"""The work of whichever process holds an index's lock."""

import os
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from pathlib import Path

from history_mcp.core.errors import DamagedIndexError
from history_mcp.core.results import Progress
from history_mcp.indexer.follow import Follower
from history_mcp.indexer.lock import IndexLock
from history_mcp.indexer.workers import Workers
from history_mcp.store import Store, erasure
from history_mcp.store.feed import Head
from history_mcp.store.requests import Tasks
from history_mcp.store.schema import FORMAT_VERSION

_IDLE_SECONDS = 20.0


class IndexWriter:
    def __init__(self, store: Store, folder: Path) -> None:
        self._store, self._folder = store, folder
        store.requests.register(folder)
        _remove_orphans(store, folder)
        self._follower = Follower(store, folder)
        self._followed: Head | None = None
        self._last_change = time.monotonic()
        self._merges_due = {False: True, True: True}  # by whether the indexer is idle

    def begin(self, tasks: Tasks) -> None:
        self.verify()
        if tasks.rebuild:
            self._followed = None
            self._follower.rebuild()

    def verify(self) -> None:
        try:
            self._follower.verify()
        except DamagedIndexError:
            self.reset()

    def reset(self) -> None:
        self._followed = None
        self._follower.reset()

    def index_own_words(self) -> None:
        self._follower.index_own_words()

    def follow(self, workers_for: Callable[[int], Workers]) -> Iterator[Progress]:
        if (head := self._store.feed.head()) == self._followed:
            return
        self._last_change, self._merges_due = time.monotonic(), {False: True, True: True}
        lag = self._follower.lag()
        yield from self._follower.catch_up(workers_for(lag))
        self._followed = head

    def finish(self, tasks: Tasks, workers: Workers) -> None:
        if tasks.purge:
            self._follower.purge(workers)
            with self._store.database.connection() as sql:
                if erasure.needs_scrub(sql):
                    erasure.scrub(sql, self._store.path)
        self._store.requests.note_served(self._folder, tasks.ticket)

    def tidy(self) -> bool:
        """One step of merging, if any is due. True if there is more."""
        idle = time.monotonic() - self._last_change > _IDLE_SECONDS
        if self._merges_due[idle]:
            self._merges_due[idle] = self._follower.tidy(idle=idle)
        return self._merges_due[idle]

    def close(self) -> None:
        with suppress(OSError, DamagedIndexError):
            self._follower.close()


def _remove_orphans(store: Store, folder: Path) -> None:
    """A store that was deleted, replaced or migrated leaves indexes that nothing would use. Each names its store."""
    ours, in_use = os.fsencode(store.path.resolve()), f"{store.id}-{FORMAT_VERSION}-"
    with suppress(OSError):
        (folder / "store").write_bytes(ours)
    for label in folder.parent.glob("*/store"):
        with suppress(OSError), closing(IndexLock(label.parent)) as lock:
            if not label.parent.name.startswith(in_use) and label.read_bytes() == ours and lock.acquire():
                shutil.rmtree(label.parent)
