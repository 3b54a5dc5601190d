"""The indexer: one background thread that syncs the store and, while it holds the lock, writes the index.

There is no daemon. Every server runs this loop. All but one find the lock taken, and try again each tick; they do not
import the index's writer, which brings numpy and Whoosh.
"""

import logging
import os
import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from history_mcp.core.errors import DamagedIndexError, DamagedStoreError, HistoryError, describe_bug
from history_mcp.core.heap import release_free_memory
from history_mcp.core.results import Progress
from history_mcp.core.settings import Settings
from history_mcp.indexer.lock import IndexLock, Note
from history_mcp.indexer.syncer import Syncer
from history_mcp.indexer.workers import Workers, core_count
from history_mcp.keywords.analysis import ANALYZER_VERSION
from history_mcp.store import Store
from history_mcp.store.schema import FORMAT_VERSION

if TYPE_CHECKING:
    from history_mcp.indexer.watcher import Watcher
    from history_mcp.indexer.writer import IndexWriter

# Changes that raise no file event are checked for at each tick. The wait between ticks is a tenth of the time since the
# last question or change, within these bounds, in seconds.
_SHORTEST_TICK, _LONGEST_TICK = 0.5, 2.0
_IDLE_SECONDS = 5.0  # without a question or a change, after which memory is given back
_DEBOUNCE_SECONDS = 0.15  # events that come within this time are taken together
_RETRY_SECONDS = 2.0
_UNANNOUNCED_SECONDS = 0.5  # a catch-up that is over sooner is not worth a notice
_FIRST_BREAK_SECONDS, _USUAL_BREAK_SECONDS = 0.3, 1.0  # a long job pauses this often to store new prompts
_SCANNING_SHARE = 0.04  # of a long job's time, at most, goes to those pauses, each of which looks at every file
_LEAST_BYTES_FOR_WORKERS = 6_000_000
_LEAST_MESSAGES_FOR_WORKERS = 3000
# As many worker processes as fit in 300 MB. More parsers would only queue for the store's one writer.
_MOST_PARSERS, _MOST_INDEX_WRITERS = 6, 2
_STOP_SECONDS = 1.0
_REPAIRS_IN_A_ROW = 2


class _StoppedError(Exception):
    pass


class Indexer:
    """In its thread it calls `on_change` after indexing something, and `on_purge` when removed text must go."""

    def __init__(
        self,
        store: Store,
        syncer: Syncer,
        settings: Settings,
        on_change: Callable[[], None],
        on_purge: Callable[[], None],
    ) -> None:
        self.store, self.syncer, self._settings = store, syncer, settings
        self._on_change, self._on_purge = on_change, on_purge
        self.progress: Progress | None = None
        self.error = ""
        self.failure: HistoryError | None = None
        self._guard = threading.Lock()
        self._wake, self._stop = threading.Event(), threading.Event()
        self._thread: threading.Thread | None = None
        self.watching = False
        self._wanted = self._done = 0  # how many scans of every file were requested, and how many are done
        self._failed_rounds = 0
        self._synced_once = False
        self._lock = IndexLock(self.folder)
        self._writer: IndexWriter | None = None
        self._watcher: Watcher | None = None
        self._workers = Workers(0)
        self._last_use, self._has_shrunk = time.monotonic(), False

    @property
    def folder(self) -> Path:
        """Where the index is. Another store, or another format of the store or the index, gets another folder."""
        return self._settings.index / f"{self.store.id}-{FORMAT_VERSION}-{ANALYZER_VERSION}"

    @property
    def is_holder(self) -> bool:
        return self._writer is not None

    @property
    def is_closed(self) -> bool:
        return self._stop.is_set()

    def holder(self) -> Note | None:
        return IndexLock(self.folder).holder()

    def watch(self) -> None:
        self.watching = True
        self.progress = self.progress or Progress("reading", 0, 0)
        self.request_scan()

    def note_use(self) -> None:
        """Note that a question came or a file changed, so that the next ticks are short."""
        self._last_use, self._has_shrunk = time.monotonic(), False

    def close(self) -> None:
        """Stop soon. Whatever is cut short is done again by the next process that takes the lock."""
        self._stop.set()
        self._wake.set()
        if thread := self._thread:
            self._workers.close()  # at once, since a server that is exiting gives us only a moment
            thread.join(_STOP_SECONDS)
            self._workers.close()
            thread.join(_STOP_SECONDS / 2)

    def has_scanned(self, wanted: int | None = None) -> bool:
        """Whether the scan with that number is over; with None, every scan that was requested."""
        return self._done >= (self._wanted if wanted is None else wanted)

    def request_scan(self) -> int:
        """Request a scan of every file, and return that scan's number. Unless watching, the thread then ends."""
        with self._guard:
            if self._stop.is_set():
                raise HistoryError("This history has been closed; open it again.")
            self._wanted += 1
            self.failure = None
            if self._thread is None:
                self._thread = threading.Thread(target=self._run, name="indexer", daemon=True)
                self._thread.start()
            self._wake.set()
            return self._wanted

    def _run(self) -> None:
        while True:
            wanted = self._wanted
            pause = self._attempt(asked=wanted > self._done)
            with self._guard:
                leaving = self._stop.is_set() or (not self.watching and wanted == self._wanted)
                if leaving:
                    self._release()
                    self._thread = None
                self._done = wanted
            if leaving:
                return
            if self._wake.wait(pause):
                self.note_use()
                self._stop.wait(_DEBOUNCE_SECONDS if self._wanted == self._done else 0)
            self._wake.clear()

    def _attempt(self, *, asked: bool) -> float:
        """Run one round, and keep any failure for `status` to show. Returns the seconds to wait before the next."""
        failure = None
        for repairs_left in range(_REPAIRS_IN_A_ROW, -1, -1):
            try:
                more = self._run_round(asked=asked)
            except _StoppedError:
                return 0
            except Exception as error:  # noqa: BLE001 - the top of this thread; the cause is shown to the user
                failure, self._synced_once = _explain(error), False
                if not (repairs_left and self._repair(error)):
                    break
            else:
                self.progress, self.error, self.failure = None, "", None
                self._publish()
                return 0 if more else self._idle_seconds()
            finally:
                self._stop_workers()
        if self._stop.is_set():
            return 0
        if self.watching and str(failure) != self.error:
            logging.getLogger(__name__).error("%s", failure)
        self.progress, self.error, self.failure = None, str(failure), failure
        self._failed_rounds += 1
        self._publish()
        self._stop.wait(_RETRY_SECONDS if self.watching else 0)
        return 0

    def _idle_seconds(self) -> float:
        """The seconds until the next tick. After a long idle time this also frees memory."""
        quiet = time.monotonic() - self._last_use
        if quiet > _IDLE_SECONDS and not self._has_shrunk:
            self._has_shrunk = True
            self._shrink()
        if self._watcher and (self._watcher.polling or self._watcher.has_file_root):
            return _SHORTEST_TICK
        return min(max(quiet / 10, _SHORTEST_TICK), _LONGEST_TICK)

    def _repair(self, error: Exception) -> bool:
        if isinstance(error, DamagedIndexError) and self._writer:
            try:
                self._writer.reset()
            except (OSError, HistoryError):
                return False
            return True
        if isinstance(error, DamagedStoreError):
            # The error may come from a worker, so this process checks the store too.
            self.store.check_integrity(set_aside=True)
            return True
        lost_folder = self._writer is not None and not self._lock.is_held()
        self._close_writer()  # the index's state in memory may be ahead of what reached the disk
        return lost_folder

    def _run_round(self, *, asked: bool) -> bool:
        """Sync the store and, with the lock, the index. True if there is more to do at once."""
        writer = self._acquire_writer()
        if writer is None:
            note = self.holder()
            if note is None or note.fingerprint == self.syncer.fingerprint():
                self._stop_watcher()
                return False
        tasks = self.store.requests.due(self._lock.folder) if writer else None
        if writer and tasks:
            writer.begin(tasks)
        thorough = bool(tasks) or not self._synced_once or (asked and not self.watching)
        paths = self._changed_paths()
        if thorough or asked:
            paths = None
        if paths is None or paths:
            reading = self.syncer.sync(paths, thorough=thorough, workers_for=self._workers_for_parsing)
            self._run_job(reading, announce=thorough)
            self._synced_once = True
        if writer is None:
            return False

        changed = self._run_job(writer.follow(self._workers_for_indexing), announce=thorough)
        if tasks and tasks.purge:
            self._on_purge()
        if tasks:
            writer.finish(tasks, self._workers)
        if changed or thorough:
            self.note_use()
            self._on_change()
        # Masking with new rules asks for a purge midway, and a process that is not watching has no next round for it.
        if thorough and self.store.requests.due(self._lock.folder):
            return self._run_round(asked=False)
        self._stop_workers()  # a merge starts its own worker, so these would only hold memory
        while (more := writer.tidy()) and not self.watching:  # a process that is not watching has no next round
            if self._stop.is_set():
                break
        return more

    def _run_job(self, steps: Iterator[Progress], *, announce: bool) -> bool:
        """Run a job to its end, showing how far it is. True if it had anything to do.

        What the person says during a long job is stored and indexed between its steps, not only at its end.
        """
        start, start_ns, worked = time.monotonic(), time.time_ns(), False
        next_break = start + _FIRST_BREAK_SECONDS
        with closing(steps):  # type: ignore[type-var]
            for progress in steps:
                worked = True
                if self._stop.is_set():
                    raise _StoppedError
                if self._writer and not self._lock.is_held():
                    raise DamagedIndexError("The index folder was deleted; it is being built again.")
                if announce or self.progress or time.monotonic() - start > _UNANNOUNCED_SECONDS:
                    self.progress = progress
                    self._publish()
                if time.monotonic() >= next_break and not 0 < progress.total <= progress.done:
                    spent = time.thread_time()
                    self.syncer.sync_recent(start_ns)
                    spent = time.thread_time() - spent
                    if self._writer:
                        self._writer.index_own_words()
                    now = time.monotonic()
                    next_break = now + max(min(now - start, _USUAL_BREAK_SECONDS), spent / _SCANNING_SHARE)
        return worked

    def _acquire_writer(self) -> "IndexWriter | None":
        folder = self.folder
        if folder != self._lock.folder or not self._lock.is_held():
            self._close_writer()
            self._lock.close()
            self._lock = IndexLock(folder)
            if not self._lock.acquire():
                return None
            self._synced_once, self.progress = False, Progress("reading", 0, 0)
            self._publish()
        if self._writer is None:
            from history_mcp.indexer.writer import IndexWriter

            self._writer = IndexWriter(self.store, folder)
            if self.watching:
                self._writer.verify()
        return self._writer

    def _changed_paths(self) -> Collection[str] | None:
        if not self.watching:
            return ()
        if self._watcher is None:
            from history_mcp.indexer.watcher import Watcher  # it brings watchdog, which most commands never need

            self._watcher = Watcher(self._wake.set, poll=self._settings.watcher == "poll")
        hints, due = self._watcher.take_hints(self.syncer.roots()), self.syncer.due()
        return None if hints is None or due is None else hints.union(due)

    def _workers_for_parsing(self, size: int) -> Workers:
        return self._start_workers(_MOST_PARSERS) if size > _LEAST_BYTES_FOR_WORKERS else self._workers

    def _workers_for_indexing(self, messages: int) -> Workers:
        is_large = messages > _LEAST_MESSAGES_FOR_WORKERS or self._workers.count
        return self._start_workers(_MOST_INDEX_WRITERS) if is_large else self._workers

    def _start_workers(self, most: int) -> Workers:
        """All cores for a first build or a catch-up at start; afterwards one, which keeps the server itself small."""
        count = min(core_count(), most) if self.progress else 1
        if count != self._workers.count:
            self._workers.close()
            self._workers = Workers(count, is_awaited=not self.watching)
        return self._workers

    def _stop_workers(self) -> None:
        if self._workers.count:
            self._workers.close()
            self._workers = Workers(0)
            self._shrink()

    def _shrink(self) -> None:
        """Give back what work has left in this process: SQLite's caches and freed memory."""
        self.store.database.shrink()
        release_free_memory()

    def _publish(self) -> None:
        self._lock.publish(Note(os.getpid(), self.syncer.fingerprint(), self.progress, self.error, self._failed_rounds))

    def _close_writer(self) -> None:
        writer, self._writer = self._writer, None
        if writer:
            writer.close()

    def _stop_watcher(self) -> None:
        watcher, self._watcher, self._synced_once = self._watcher, None, False
        if watcher:
            watcher.close()

    def _release(self) -> None:
        if self._writer:
            self._writer.close()
        self._lock.close()
        self._writer = None
        self._stop_watcher()


def _explain(error: Exception) -> HistoryError:
    if isinstance(error, HistoryError):
        return error
    if isinstance(error, OSError):
        place = f" at {error.filename}" if error.filename else ""
        cause = error.strerror or type(error).__name__
        return HistoryError(f"The index cannot be written{place} ({cause}); check free space and permissions.")
    return HistoryError(f"Indexing failed ({describe_bug(error)}); please report this as a bug.")
